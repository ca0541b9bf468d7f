"""`simdeong demo --browser`, in a real Chromium."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import sync_playwright

from agent_runtime.demo.sample import RAISE_LIMIT
from tests.support.repos import git
from tests.support.waiting import eventually

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture
def demo(tmp_path):
    command = [sys.executable, "-m", "agent_runtime", "demo", "--browser"]
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=env, **pipes) as process:
        yield process
        process.terminate()


def insist(act, outcome):
    """The simulator refuses an action on a page that the bot has just changed."""

    def tried():
        with suppress(PlaywrightTimeout):
            act()
        with suppress(PlaywrightTimeout):
            outcome.first.wait_for(timeout=3000)
        return outcome.count()

    eventually(tried, 90)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.slow
def test_a_click_lands_the_change_and_ctrl_c_leaves_nothing(demo, tmp_path):
    said = ""
    while "Ctrl-C" not in said:
        said += (line := demo.stdout.readline())
        assert line, said
    url, repository = re.search(r"(http://\S+).*git -C (\S+)", said, re.DOTALL).groups()

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_default_timeout(90_000)
        page.goto(url)
        thread = page.locator("#channel-message-list")
        thread.get_by_text("This Discord is simulated").wait_for()
        assert "simulated" in page.locator("#channel-name").inner_text()
        approve = thread.get_by_role("button", name="Approve")
        approve.wait_for()
        insist(lambda: approve.click(timeout=3000), thread.get_by_text("Landed", exact=True))
        commit = git(repository, "log", "--all", "--format=%H", "--grep=Approved-by: you").strip()
        assert commit
        assert commit[:8] in thread.inner_text()

        (composer := page.locator("#channel-composer-input")).fill(RAISE_LIMIT)
        # The box is empty once the message is taken, and then Enter sends nothing.
        insist(lambda: composer.press("Enter"), thread.get_by_text("kms-api/policy.py", exact=True))
        thread.get_by_text("Blocked.", exact=True).wait_for()

    started = psutil.Process(demo.pid).children(recursive=True)
    demo.send_signal(signal.SIGINT)
    assert (demo.stdout.read().strip(), demo.wait()) == ("", 0)
    assert not psutil.wait_procs(started, timeout=30)[1]
    assert not list(tmp_path.glob("simdeong-demo-*"))


def test_a_missing_extra_is_named():
    hidden = (
        "import sys; sys.modules['simcord'] = None; import agent_runtime.cli.main as m; m.main()"
    )
    command = [sys.executable, "-c", hidden, "demo", "--browser"]
    done = subprocess.run(command, capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (2, "")
    assert "`preview` extra" in done.stderr
