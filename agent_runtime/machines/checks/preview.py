"""Starts a worker's web preview, and runs its flows in a browser.

Server and browser each have a sandbox with no network. `relay.py` forwards the port between them.
"""

import asyncio
import importlib.util
import shlex
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from agent_runtime.core.config import Config
from agent_runtime.core.config.preview import Preview
from agent_runtime.core.errors import ConfigError, MissingExtra, SimdeongError
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.core.sentences.recognizing import recognized
from agent_runtime.core.view import Mount, View
from agent_runtime.engines.container import Container
from agent_runtime.engines.process import Process
from agent_runtime.engines.proxy import Traffic
from agent_runtime.engines.sandbox import PYTHON
from agent_runtime.engines.services import ServiceFailed, start_services
from agent_runtime.machines.checks.check_results import CheckResult, not_started, skipped
from agent_runtime.machines.checks.clean_checkout import CleanCheckout
from agent_runtime.machines.host import Host
from agent_runtime.runs.results import Finding

_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_RELAY, _DRIVER = (
    Mount(Path(__file__).with_name(name), f"/srv/preview/{name}")
    for name in ("relay.py", "driver.py")
)
_LINK, _RESULTS, _LIBRARIES = "/srv/preview/link", "/srv/preview/results", "/srv/preview/libraries"
# Distributions start Chromium from a script that reads these.
_BROWSER_SETTINGS = (Path("/etc/chromium.d"), Path("/etc/chromium"))
_MOST_BYTES = 8 * 2**20


class _Walk(BaseModel):
    problems: list[str]
    refused: list[str]


def names(preview: Preview | None) -> list[str]:
    """The names under which the preview's flows are listed among the checks."""
    if preview is None:
        return []
    flows = [f"preview: {flow.name}" for flow in preview.flows]
    return [*flows, "preview exploration"] if preview.explore else flows


def require_tools(config: Config) -> None:
    """Raises if this machine cannot run previews: no sandbox, browser or Playwright."""
    if config.sandbox == "off":
        raise ConfigError(say("run_error.preview.no_sandbox"))
    find_browser(config)
    _libraries()


def find_browser(config: Config) -> Path:
    wanted = (config.browser,) if config.browser else _BROWSERS
    if found := next(filter(None, map(shutil.which, wanted)), None):
        return Path(found).resolve()
    raise ConfigError(say("run_error.preview.no_browser", browser=wanted[0]))


async def walk(
    host: Host, clean: CleanCheckout, preview: Preview, progress: Callable[[Sentence], None]
) -> list[CheckResult]:
    try:
        return await _serve_and_walk(host, clean, preview, progress)
    except ServiceFailed as error:
        return [not_started(name, error.message) for name in names(preview)]
    except SimdeongError as error:
        return [skipped(name, error.message) for name in names(preview)]


async def _serve_and_walk(
    host: Host, clean: CleanCheckout, preview: Preview, progress: Callable[[Sentence], None]
) -> list[CheckResult]:
    sandbox = host.sandbox
    require_tools(host.config)
    browser = find_browser(host.config)
    async with host.scratch() as link, host.scratch() as folder:
        browsing = _browser_view(browser, link, folder)
        view = await clean.for_command()
        # No network, even if the worker has it: the host's network includes the runtime's port.
        serving = replace(
            view,
            mounts=(*view.mounts, _RELAY, Mount(link, _LINK, writable=True)),
            network=False,
            hosts=(),
        )
        port = f"PORT={view.env.get('PORT', preview.port)}"
        serve = _relayed("offer", preview, "env", port, "bash", "-c", preview.command)
        async with Container(sandbox, serving, Traffic()) as container:
            await start_services(container)
            server = await container.spawn(serve, piped=True)
            if not await _listens(server, preview.start_seconds):
                await container.close()
                why = f"{server.output}\n{say('output.no_preview', port=preview.port)}"
                return [CheckResult(name, None, why, started=False) for name in names(preview)]
            progress(say("progress.preview"))
            (folder / "plan.json").write_text(preview.model_dump_json(exclude_none=True), "utf-8")
            drive = _relayed("reach", preview, PYTHON[0], _DRIVER.target, str(browser), _RESULTS)
            seconds = host.config.limits.check_seconds
            done = await sandbox.run(browsing, shlex.join(drive), timeout=seconds)
        hits = [*server.limits_hit, *done.limits_hit]
        if not (folder / "launched").exists():
            raise ConfigError(
                say(
                    "run_error.preview.browser_failed",
                    browser=str(browser),
                    output=done.output[-1500:],
                )
            )
        if done.exit_code != 0:
            ending = say("output.flows_cut").en
            why = "\n".join((done.output, *server.limits_hit, ending))
            return [CheckResult(name, done.exit_code, why) for name in names(preview)]
        return _read_results(preview, folder, hits)


def _libraries() -> Path:
    # Playwright is imported only in the browser's sandbox, so the runtime's process stays small.
    if not (spec := importlib.util.find_spec("playwright")) or not spec.origin:
        raise MissingExtra(say("run_error.missing_extra.preview"), "browser")
    return Path(spec.origin).parents[1]


def _browser_view(browser: Path, link: Path, folder: Path) -> View:
    shown = [browser.parent, *(path for path in _BROWSER_SETTINGS if path.is_dir())]
    mounts = (
        *(Mount(path, str(path)) for path in shown),
        Mount(_libraries(), _LIBRARIES),
        *(_RELAY, _DRIVER, Mount(link, _LINK), Mount(folder, _RESULTS, writable=True)),
    )
    return View(mounts, _RESULTS, {"PYTHONPATH": _LIBRARIES})


def _relayed(role: str, preview: Preview, *command: str) -> tuple[str, ...]:
    return (*PYTHON, _RELAY.target, role, str(preview.port), f"{_LINK}/port", *command)


async def _listens(server: Process, seconds: float) -> bool:
    assert server.stdout
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            return bool(await server.stdout.read(100))
    return False


def _read_results(preview: Preview, folder: Path, limits_hit: list[str]) -> list[CheckResult]:
    walks = TypeAdapter(list[_Walk]).validate_json(_read(folder / "walks.json") or b"")
    results = []
    for index, (name, walked) in enumerate(zip(names(preview), walks, strict=True)):
        refused = [say("output.not_the_preview", url=url).en for url in walked.refused]
        notes = [*refused, *dict.fromkeys(limits_hit)]
        findings = (
            *(Finding.of("blocker", recognized(text, "driver")) for text in walked.problems),
            *(Finding.of("note", recognized(text, "output")) for text in notes),
        )
        output, image = "\n".join(notes + walked.problems), _read(folder / f"{index}.png")
        code = 1 if walked.problems else 0
        results.append(CheckResult(name, code, output, findings=findings, screenshot=image))
    return results


def _read(path: Path) -> bytes | None:
    """Reads a file that the browser wrote. It ran untrusted code, so no symlink is followed."""
    plain = not path.is_symlink() and path.is_file() and path.stat().st_size <= _MOST_BYTES
    return path.read_bytes() if plain else None
