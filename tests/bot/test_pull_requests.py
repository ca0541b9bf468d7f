"""A web change, from the screenshots on its card to the button for its pull request."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agent_runtime.demo.model import Say, Write
from tests.bot.conftest import Team
from tests.support.discord_loopback import LoopbackDiscord
from tests.support.discord_world import controls
from tests.support.runtime import installed

PULL = "https://github.example/acme/payments/pull/7"
PUBLIC_URL = "https://simdeong.example"
PREVIEW = {"command": "python3 -m http.server $PORT", "port": 5173, "step_seconds": 60}


class GitHub(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer([])

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self._answer({"html_url": PULL})

    def _answer(self, value):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


@pytest.fixture(scope="module")
def running_team(tmp_path_factory):
    with HTTPServer(("127.0.0.1", 0), GitHub) as github, LoopbackDiscord() as discord:
        threading.Thread(target=github.serve_forever, daemon=True).start()
        api_url = f"http://127.0.0.1:{github.server_port}"
        project = {
            "land": "pull_request",
            "github": {"repository": "acme/payments", "api_url": api_url},
            "default_worker": "wallet-api",
            "workers": {"wallet-api": {"preview": PREVIEW}},
        }
        settings = {"config": {"public_url": PUBLIC_URL}, "env": {"GITHUB_TOKEN": "dummy"}}
        with installed(tmp_path_factory.mktemp("site"), project=project, **settings) as site:
            team = Team(site, discord)
            with team.bot:
                yield team
        github.shutdown()


def links(message):
    return {each["label"]: each["url"] for each in controls(message) if "url" in each}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_card_has_the_screenshot_and_the_result_opens_the_pull_request(team):
    page = "<link rel=icon href='data:,'><h1>Cart</h1>\n"
    thread = team.ask("add a cart page", Write("index.html", page), Say("Added."))
    card = team.discord.wait_for(thread, "Land this change?", timeout=150)
    files = team.discord.files(card)

    assert "as a pull request to `main`" in card["content"]
    assert b"+<link" in files.pop("change.diff")
    assert [data[:4] for data in files.values()] == [b"\x89PNG"]

    team.discord.click(team.lee, card, "approve")
    assert links(team.wait_for(thread, "**Pull request opened**"))["Pull request"] == PULL


def test_the_project_links_to_its_runs(team):
    shown = team.discord.answer_to(team.discord.slash(team.lee, team.channel, "team project"))

    assert links(shown)["All runs"].startswith(f"{PUBLIC_URL}/project/")
