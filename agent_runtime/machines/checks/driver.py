"""Walks a preview's flows in Chromium. It runs in the browser's sandbox, as a script.

    driver.py BROWSER FOLDER

It reads FOLDER/plan.json, and leaves there `walks.json` and a screenshot for each walk.
"""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, ConsoleMessage, Error, Page, Request, sync_playwright

Json = dict[str, Any]

_FLAGS = ["--disable-gpu", "--disable-quic"]
# With no network a browser calls itself offline, and many apps then stop fetching.
_ONLINE = "Object.defineProperty(Navigator.prototype, 'onLine', {get: () => true})"
_CLICKABLE = (
    ":is(a[href], button, summary, [role=button], input[type=submit]):visible:not(:disabled)"
)
_MOST_NOTES, _NOTE_LENGTH = 20, 500
_QUIET_MS, _SETTLE_ROUNDS = 150, 14


class Walk:
    """One page in its own browser context, and the problems seen on it."""

    def __init__(self, page: Page, plan: Json) -> None:
        self.page, self._plan = page, plan
        self._origin = f"http://localhost:{plan['port']}"
        self._loading: set[Request] = set()
        self.problems: list[str] = []
        self.refused: list[str] = []
        page.set_default_timeout(plan["step_seconds"] * 1000)
        page.add_init_script(_ONLINE)
        page.on("pageerror", lambda error: self.note(f"Page error: {error.message}"))
        page.on("console", self._console)
        page.on("request", lambda request: self._loading.add(request))
        page.on("requestfinished", lambda request: self._loading.discard(request))
        page.on("requestfailed", self._failed)
        page.on("response", lambda response: self._answered(response.request, response.status))
        page.on("dialog", lambda dialog: dialog.accept())

    def follow(self, flow: Json) -> None:
        for step in ({"goto": flow["path"]}, *flow["steps"]):
            try:
                self._take(step)
            except Error as error:
                what = " ".join(f"{action} {target}" for action, target in step.items())
                self.problems.append(f"Step failed: {what}: {error.message.splitlines()[0]}")
                return

    def explore(self) -> None:
        """Clicks each clickable element on a freshly loaded page, breadth first."""
        paths = list(dict.fromkeys(flow["path"] for flow in self._plan["flows"]))
        left = self._plan["explore"]
        for path in paths:
            self.follow({"path": path, "steps": []})
            for index in range(min(left, self.page.locator(_CLICKABLE).count())):
                left -= 1
                with suppress(Error):  # A covered or removed element is not a page error.
                    self._take({"goto": path})
                    self._take({"click": f"{_CLICKABLE} >> nth={index}"})
                reached = self.page.url.removeprefix(self._origin)
                if left and reached.startswith("/") and reached not in paths:
                    paths.append(reached)
            if not left:
                return

    def note(self, text: str, notes: list[str] | None = None) -> None:
        notes = self.problems if notes is None else notes
        ignored = any(part in text for part in self._plan["ignore"])
        text = text.replace(self._origin, "")[:_NOTE_LENGTH].encode(errors="replace").decode()
        if not ignored and text not in notes and len(notes) < _MOST_NOTES:
            notes.append(text)

    def _take(self, step: Json) -> None:
        match step:
            case {"goto": path}:
                self.page.goto(self._origin + path)
            case {"click": selector}:
                self.page.locator(selector).first.click()
            case {"fill": selector, "value": value}:
                self.page.locator(selector).first.fill(value)
            case {"press": key}:
                self.page.keyboard.press(key)
            case {"expect": selector}:
                self.page.locator(f"{selector} >> visible=true").first.wait_for()
        # A step's requests may fail a moment later. A stream never ends, so the wait is bounded.
        for _ in range(_SETTLE_ROUNDS):
            quiet = not self._loading
            self.page.wait_for_timeout(_QUIET_MS)
            if quiet and not self._loading:
                break

    def _console(self, message: ConsoleMessage) -> None:
        # Chromium also logs failed requests. Those are noted elsewhere, with their URL.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.note(f"Console error: {message.text}")

    def _failed(self, request: Request) -> None:
        self._loading.discard(request)
        if not request.url.startswith(f"{self._origin}/"):
            self.note(request.url, self.refused)
        elif request.failure != "net::ERR_ABORTED":
            self.note(f"Request failed: {request.method} {request.url}: {request.failure}")

    def _answered(self, request: Request, status: int) -> None:
        if status >= 400 and not request.url.endswith("/favicon.ico"):
            self.note(f"Request failed: {request.method} {request.url}: HTTP {status}")


def _walk(browser: Browser, plan: Json, go: Callable[[Walk], None], screenshot: Path) -> Json:
    with browser.new_context(accept_downloads=False) as context:
        walk = Walk(context.new_page(), plan)
        try:
            go(walk)
            walk.page.screenshot(path=screenshot)
        except Error as error:
            walk.note(f"The page stopped answering: {error.message.splitlines()[0]}")
        return {"problems": list(walk.problems), "refused": list(walk.refused)}


def _main(executable: str, folder: Path) -> None:
    plan = json.loads((folder / "plan.json").read_bytes())
    ways: list[Callable[[Walk], None]] = [partial(Walk.follow, flow=f) for f in plan["flows"]]
    if plan["explore"]:
        ways.append(Walk.explore)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=_FLAGS)
        (folder / "launched").touch()
        walks = [_walk(browser, plan, go, folder / f"{n}.png") for n, go in enumerate(ways)]
    (folder / "walks.json").write_text(json.dumps(walks))


if __name__ == "__main__":
    _main(sys.argv[1], Path(sys.argv[2]))
