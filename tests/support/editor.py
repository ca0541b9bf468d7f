"""A real code-server on loopback with the built extension, and a person's hands on it."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.runtime import free_port
from tests.support.waiting import eventually

CODE_SERVER = os.environ.get("SIMDEONG_TEST_CODE_SERVER")
VSIX = Path(__file__).parents[2] / "dist/simdeong.vsix"
needs_code_server = pytest.mark.skipif(
    not (CODE_SERVER and VSIX.exists()),
    reason="needs code-server and the extension: `make vsix && .ci/code-server make test-all`",
)

_SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.reduceMotion": "on",
    "workbench.editor.useModal": "off",
    "comments.openView": "never",
    "editor.cursorBlinking": "solid",
    "chat.disableAIFeatures": True,
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    # Or the machine's certificates would take the place of NODE_EXTRA_CA_CERTS.
    "http.systemCertificates": False,
    "remote.autoForwardPorts": False,
    "telemetry.telemetryLevel": "off",
}


@contextmanager
def code_server(folder, env=()):
    """Gives its address. It has no gallery of extensions, and asks no other host for anything."""
    port, data = free_port(), folder / "data"
    (data / "User").mkdir(parents=True)
    (data / "User/settings.json").write_text(json.dumps(_SETTINGS))
    env = {
        "PATH": f"{Path(CODE_SERVER).parent}:{os.environ['PATH']}",
        "HOME": str(folder),
        "EXTENSIONS_GALLERY": "{}",
        **dict(env),
    }
    program = [CODE_SERVER, "--user-data-dir", data, "--extensions-dir", folder / "extensions"]
    subprocess.run([*program, "--install-extension", VSIX], env=env, check=True, timeout=120)
    quiet = ["--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"]
    serve = [*program, *quiet, "--auth", "none", "--bind-addr", f"127.0.0.1:{port}"]
    url = f"http://127.0.0.1:{port}"

    def answers():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/healthz", trust_env=False).is_success

    with subprocess.Popen(serve, env=env, start_new_session=True) as process:
        try:
            eventually(answers)
            yield url
        finally:
            os.killpg(process.pid, signal.SIGKILL)


class Editor:
    def __init__(self, page, home):
        """`home` is the folder that `code_server` was given."""
        self.page, self.home = page, home
        self.icon = page.locator(".activitybar .action-item", has=page.get_by_label("Simdeong"))
        self.panel = page.frame_locator("iframe.webview[src*=simdeong]").frame_locator(
            "#active-frame"
        )
        self.inbox = page.get_by_role("tree", name="Waiting for me")
        self.toasts = page.locator(".notifications-toasts")
        self.prompt = page.locator(".quick-input-widget")
        self.editors = page.locator(".part.editor")
        self.box = self.panel.locator("textarea")

    def open(self, url, folder):
        self.page.goto(f"{url}/?folder={folder}")
        self.icon.click()

    def widen(self, width):
        """Drags the side bar's edge."""
        bar = self.page.locator(".part.sidebar").bounding_box()
        self.page.mouse.move(bar["x"] + bar["width"], 300)
        self.page.mouse.down()
        self.page.mouse.move(bar["x"] + width, 300)
        self.page.mouse.up()

    @contextmanager
    def settings(self, changes):
        self._save_settings(_SETTINGS | changes)
        try:
            yield
        finally:
            self._save_settings(_SETTINGS)

    def _save_settings(self, settings):
        self.command("Open User Settings (JSON)")
        self.editors.locator(".view-line").filter(has_text="startupEditor").click()
        self.page.keyboard.press("Control+a")
        self.page.keyboard.insert_text(json.dumps(settings))
        self.page.keyboard.press("Control+s")

    def button(self, name):
        return self.panel.get_by_role("button", name=name, exact=True).last

    def menu(self, name):
        return self.panel.get_by_label(name, exact=True)

    def fill_in(self, asked, text):
        """Answers one of the editor's input boxes, once that asks this."""
        expect(self.prompt).to_contain_text(asked)
        self.prompt.locator("input[type=text], input[type=password]").fill(text)
        self.page.keyboard.press("Enter")

    def pick(self, text):
        self.prompt.get_by_role("option").filter(has_text=text).first.click()

    def command(self, name):
        self.go_to(f">{name}", name)

    def go_to(self, typed, entry):
        self.page.locator(".command-center-quick-pick").click()
        # The box fills itself in when its first list comes.
        expect(self.prompt.get_by_role("option").first).to_be_visible()
        self.prompt.get_by_role("textbox").fill(typed)
        self.pick(entry)

    def sign_in(self, address, token):
        self.button("Sign in").click()
        self.fill_in("The runtime's address", address)
        self.fill_in("Your token", token)

    def say(self, text):
        self.box.fill(text)
        self.box.press("Enter")
        expect(self.box).to_have_value("")

    def comment(self, line, text):
        """On the right side of the open diff, at the line that has these words."""
        row = self.editors.locator(".modified .view-line").filter(has_text=line)
        row.hover()
        plus = self.editors.locator(".modified .comment-range-glyph.line-hover").bounding_box()
        self.page.mouse.click(plus["x"] + 2, plus["y"] + 8)
        self._write_comment(text)

    def answer_finding(self, text):
        self.editors.locator(".review-widget").filter(has_text="Reviewer").locator(
            ".review-thread-reply-button"
        ).click()
        self._write_comment(text)

    def _write_comment(self, text):
        focused = self.page.locator(".monaco-editor.focused")
        form = self.editors.locator(".comment-form-container").filter(has=focused)
        expect(form).to_be_visible()
        self.page.keyboard.insert_text(text)
        form.get_by_role("button", name="Add to the Request").click()
        expect(self.editors.locator(".review-comment").filter(has_text=text)).to_be_visible()
