"""From a message to its answer, beside Codex on its own."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from codex_cli_bin import bundled_codex_path

from agent_runtime.core.config import EngineConfig
from agent_runtime.core.view import View
from agent_runtime.demo.model import Say
from agent_runtime.engines import codex_settings
from agent_runtime.engines.codex import THREAD_OPTIONS
from agent_runtime.engines.codex_home import CodexHome
from agent_runtime.engines.codex_rpc import ARGUMENTS
from agent_runtime.engines.sandbox import Sandbox
from benchmarks.rows import Row, Samples, at_most, megabytes
from benchmarks.team import team
from tests.support.waiting import eventually

ROUNDS = 25
_REPLY, _MENTION = "Reply in a thread", "New mention"
_COLD, _COLD_ROUNDS = "New mention with no spare", 7
_IDLE_ROUNDS, _IDLE_SECONDS, _TYPING_SECONDS = 15, 3, 2
_TYPED = f"Reply after idle, typed for {_TYPING_SECONDS} s"
_UNTYPED = "Reply after idle, with no typing"
_COMPARED = (
    (_REPLY, "tuned warm turn", 1.5),
    (_REPLY, "bare warm turn", None),
    (_REPLY, "`codex exec`", 0.5),
    (_MENTION, "`codex exec`", 0.8),
    (_COLD, "`codex exec`", None),
    (_REPLY, "tuned `codex exec`", None),
    (_MENTION, "tuned `codex exec`", None),
)
SETTLE_SECONDS = 0.3
_NO_OTHER_TRAFFIC = (
    *("model", "model_provider", "model_providers", "web_search"),
    *("check_for_update_on_startup", "analytics", "feedback"),
)


class BareCodex:
    """No Simdeong, and none of its sandbox. If `tuned`, it is set up as Simdeong sets it up."""

    def __init__(self, folder: Path, model_url: str, *, tuned: bool) -> None:
        self._folder, self._thread_options = folder, THREAD_OPTIONS if tuned else {}
        folder.mkdir()
        engine = EngineConfig(base_url=model_url)
        settings = codex_settings.settings(engine, Sandbox(False), View((), str(folder)), "")
        settings["model"] = "gpt-5.5"
        if tuned:
            CodexHome(folder).configure(settings)
        else:
            settings = {key: settings[key] for key in _NO_OTHER_TRAFFIC}
            settings["features"] = dict.fromkeys(("apps", "plugins", "remote_plugin"), False)
            (folder / "config.toml").write_text("\n".join(codex_settings.assignments(settings)))
        self._env = {"HOME": str(folder), "CODEX_HOME": str(folder), "PATH": "/usr/bin:/bin"}

    def exec(self, text: str) -> None:
        command = [bundled_codex_path(), "exec", "--skip-git-repo-check", text]
        quiet: dict[str, Any] = {"stdin": subprocess.DEVNULL, "capture_output": True}
        subprocess.run(command, cwd=self._folder, env=self._env, check=True, **quiet)

    def __enter__(self) -> "BareCodex":
        pipes: dict[str, Any] = {"stdin": -1, "stdout": -1, "stderr": subprocess.DEVNULL}
        self._server = subprocess.Popen([bundled_codex_path(), *ARGUMENTS], env=self._env, **pipes)
        client = {"name": "benchmark", "version": "0"}
        self._call("initialize", {"clientInfo": client, "capabilities": {"experimentalApi": True}})
        options = {"cwd": str(self._folder), **self._thread_options}
        self._thread = self._call("thread/start", options)["result"]["thread"]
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
    headline, *others = _while_warm()
    yield from (headline, *_after_idle(), *others)


def _after_idle() -> Iterator[Row]:
    """Before each reply, the thread's engine has stopped and its checkout has been released."""
    samples, name = Samples(), "tuned `codex exec`"
    with team(idle_engine_seconds=_IDLE_SECONDS) as ours:
        site, discord = ours.site, ours.discord
        baseline = BareCodex(site.folder / "exec-tuned", site.model.url, tuned=True)
        baseline.exec("hello")
        threads = {work: ours.mention("hello") for work in (_UNTYPED, _TYPED)}
        for thread in threads.values():
            ours.answer(thread, "scripted model")

        def at_rest() -> bool:
            states = (site.data / "runtime/checkouts").glob("*/state.json")
            held = {json.loads(state.read_bytes())["key"] for state in states}
            return not site.engines() and held.isdisjoint(conversations)

        conversations = [each["id"] for each in site.admin.items("/v1/conversations")]
        for number in range(_IDLE_ROUNDS):
            asked, said = f"question {number}.", f"answer {number}."
            site.model.on(asked, Say(said))
            eventually(at_rest)
            time.sleep(SETTLE_SECONDS)
            with samples.timed(name):
                baseline.exec(asked)
            for work, thread in threads.items():
                time.sleep(SETTLE_SECONDS)
                if work == _TYPED:
                    discord.start_typing(ours.person, thread)
                    time.sleep(_TYPING_SECONDS)
                with samples.timed(work):
                    discord.say(ours.person, thread, asked)
                    ours.answer(thread, said)
    for work in (_TYPED, _UNTYPED):
        yield at_most(f"{work} / {name}", samples.median(work), samples.median(name), 1.2)


def _while_warm() -> Iterator[Row]:
    samples = Samples()
    with team() as ours, ExitStack() as stack:
        site, discord = ours.site, ours.discord

        def codex(name: str, *, tuned: bool) -> BareCodex:
            return BareCodex(site.folder / name, site.model.url, tuned=tuned)

        baselines = {
            "bare warm turn": stack.enter_context(codex("warm", tuned=False)).turn,
            "tuned warm turn": stack.enter_context(codex("warm-tuned", tuned=True)).turn,
            "`codex exec`": codex("exec", tuned=False).exec,
            "tuned `codex exec`": codex("exec-tuned", tuned=True).exec,
        }
        thread = ours.mention("hello")
        ours.answer(thread, "scripted model")
        for work in baselines.values():
            work("hello")

        def reply(asked: str) -> None:
            discord.say(ours.person, thread, asked)
            ours.answer(thread, said)

        def mention(asked: str) -> None:
            ours.answer(ours.mention(asked), said)

        for number in range(ROUNDS):
            asked, said = f"question {number}.", f"answer {number}."
            site.model.on(asked, Say(said))
            eventually(lambda n=number: site.log.read_text().count("spare ready") > n)
            for name, work in {**baselines, _REPLY: reply, _MENTION: mention}.items():
                time.sleep(SETTLE_SECONDS)
                before = len(discord.calls)
                with samples.timed(name):
                    work(asked)
            time.sleep(SETTLE_SECONDS)
            samples["requests"].append(len(discord.calls) - before)
        for _ in range(_COLD_ROUNDS):
            mention(asked)  # It takes the spare, and the next is not made for half a second.
            with samples.timed(_COLD):
                mention(asked)
            time.sleep(2)
        memory = megabytes(site.process.pid, ours.bot.process.pid)

    for work, baseline, limit in _COMPARED:
        yield at_most(f"{work} / {baseline}", samples.median(work), samples.median(baseline), limit)
    requests = max(samples["requests"])
    yield Row("Discord requests for a short answer", f"{requests:g}", "≤ 5", requests <= 5)
    yield Row("Bot and runtime, idle after these", f"{memory:.0f} MB", "≤ 200 MB", memory <= 200)
