"""From a message to its answer, beside Codex on its own."""

import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from codex_cli_bin import bundled_codex_path

from agent_runtime.core.config import EngineConfig
from agent_runtime.core.view import View
from agent_runtime.demo.model import Say
from agent_runtime.engines import codex_settings
from agent_runtime.engines.codex_rpc import ARGUMENTS
from agent_runtime.engines.sandbox import Sandbox
from benchmarks.rows import Row, Samples, at_most, megabytes
from benchmarks.team import team
from tests.support.waiting import eventually

ROUNDS = 15
_SETTLE_SECONDS = 0.3
_NO_OTHER_TRAFFIC = (
    *("model_provider", "model_providers", "web_search"),
    *("check_for_update_on_startup", "analytics", "feedback"),
)


class BareCodex:
    """No Simdeong, and none of its sandbox. If `tuned`, it has Simdeong's faster settings."""

    def __init__(self, folder: Path, model_url: str, *, tuned: bool = True) -> None:
        self._folder = folder
        folder.mkdir()
        engine = EngineConfig(base_url=model_url)
        settings = codex_settings.settings(engine, Sandbox(False), View((), str(folder)), "")
        if not tuned:
            settings = {key: settings[key] for key in _NO_OTHER_TRAFFIC}
            settings["features"] = dict.fromkeys(("apps", "plugins", "remote_plugin"), False)
        lines = codex_settings.assignments({**settings, "model": "gpt-5.5"})
        (folder / "config.toml").write_text("\n".join(lines))
        self._env = {"HOME": str(folder), "CODEX_HOME": str(folder), "PATH": "/usr/bin:/bin"}

    def exec(self, text: str) -> None:
        command = [bundled_codex_path(), "exec", "--skip-git-repo-check", text]
        quiet: dict[str, Any] = {"stdin": subprocess.DEVNULL, "capture_output": True}
        subprocess.run(command, cwd=self._folder, env=self._env, check=True, **quiet)

    def __enter__(self) -> "BareCodex":
        pipes: dict[str, Any] = {"stdin": -1, "stdout": -1, "stderr": subprocess.DEVNULL}
        self._server = subprocess.Popen([bundled_codex_path(), *ARGUMENTS], env=self._env, **pipes)
        self._call("initialize", {"clientInfo": {"name": "benchmark", "version": "0"}})
        self._thread = self._call("thread/start", {"cwd": str(self._folder)})["result"]["thread"]
        return self

    def __exit__(self, *_: object) -> None:
        self._server.kill()
        self._server.communicate()

    def turn(self, text: str) -> None:
        words = {"threadId": self._thread["id"], "input": [{"type": "text", "text": text}]}
        ended = self._call("turn/start", words, until="turn/completed")
        assert ended["params"]["turn"]["status"] == "completed", ended

    def _call(self, method: str, params: Any, until: str | None = None) -> Any:
        self._server.stdin.write(json.dumps({"id": 1, "method": method, "params": params}).encode())
        self._server.stdin.write(b"\n")
        self._server.stdin.flush()
        return next(m for m in map(json.loads, self._server.stdout) if m.get("method") == until)


def measure() -> Iterator[Row]:
    samples = Samples()
    with team() as ours:
        site, discord = ours.site, ours.discord
        spawned = BareCodex(site.folder / "exec", site.model.url, tuned=False)
        tuned = BareCodex(site.folder / "tuned", site.model.url)
        with BareCodex(site.folder / "warm", site.model.url) as warm:
            thread = ours.mention("hello")
            ours.answer(thread, "scripted model")
            warm.turn("hello")
            spawned.exec("hello")
            tuned.exec("hello")

            def reply() -> None:
                discord.say(ours.person, thread, asked)
                ours.answer(thread, said)

            for number in range(ROUNDS):
                asked, said = f"question {number}.", f"answer {number}."
                site.model.on(asked, Say(said))
                eventually(lambda n=number: site.log.read_text().count("spare ready") > n)
                for name, work in {
                    "warm": lambda asked=asked: warm.turn(asked),
                    "reply": reply,
                    "exec": lambda asked=asked: spawned.exec(asked),
                    "tuned": lambda asked=asked: tuned.exec(asked),
                    "mention": lambda a=asked, s=said: ours.answer(ours.mention(a), s),
                }.items():
                    time.sleep(_SETTLE_SECONDS)
                    before = len(discord.calls)
                    with samples.timed(name):
                        work()
                time.sleep(_SETTLE_SECONDS)
                samples["requests"].append(len(discord.calls) - before)
        memory = megabytes(site.process.pid, ours.bot.process.pid)

    median, requests = samples.median, max(samples["requests"])
    yield at_most("Reply in a thread / bare warm turn", median("reply"), median("warm"), 1.5)
    yield at_most("Reply in a thread / `codex exec`", median("reply"), median("exec"), 0.5)
    yield at_most("New mention / `codex exec`", median("mention"), median("exec"), 0.8)
    yield at_most("Reply in a thread / tuned `codex exec`", median("reply"), median("tuned"), None)
    yield at_most("New mention / tuned `codex exec`", median("mention"), median("tuned"), None)
    yield Row("Discord requests for a short answer", f"{requests:g}", "≤ 5", requests <= 5)
    yield Row("Bot and runtime, idle after these", f"{memory:.0f} MB", "≤ 200 MB", memory <= 200)
