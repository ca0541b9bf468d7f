"""An agent asks for a host, and people decide on a card."""

import pytest

from agent_runtime.demo.model import Call, Run, Say, Write
from tests.bot.conftest import SITE, Team
from tests.support.discord_loopback import LoopbackDiscord
from tests.support.runtime import installed, merged
from tests.support.web import web_server

FETCH = "curl -sfp http://packages.test/left-pad"
ASK = Call("request_host", {"hosts": ["Packages.test"], "reason": "To add left-pad."})


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    checks = {"project": {"workers": {"wallet-api": {"checks": [FETCH]}}}}
    with (
        web_server() as proxy,
        installed(
            tmp_path_factory.mktemp("site"),
            env={"HTTPS_PROXY": proxy.url, "NO_PROXY": "127.0.0.1"},
            **merged(SITE, checks),
        ) as site,
        LoopbackDiscord() as discord,
        (team := Team(site, discord)).bot,
    ):
        yield team


def outputs(team, prompt):
    return team.model.asked(prompt)[-1].tool_outputs


@pytest.mark.real_engines
def test_an_approved_host_is_open_to_that_runs_commands_and_checks_alone(team):
    steps = Run(FETCH), ASK, Run(FETCH), Write("app.py", "FEE = 2\n"), Say("Added.")
    thread = team.ask("add left-pad", *steps)
    card = team.wait_for(thread, "To add left-pad.")
    assert "packages.test" in card["content"]
    team.discord.answer_to(team.discord.click(team.ada, card, "approve"))
    team.discord.click(team.lee, card, "approve")
    team.wait_for(thread, "Land this change?")

    refused, _, served, _ = outputs(team, "add left-pad")
    assert "refused the connection to packages.test. If the task needs it, call" in refused
    assert "served /left-pad" in served
    (run,) = team.runs("add left-pad")
    assert team.site.lead.pending(run)["details"]["verdict"] == "pass"
    transcript = team.site.lead.get(f"/v1/runs/{run['id']}/transcript").text
    assert '"host", "text": "Simdeong refused the connection to packages.test."' in transcript
    assert "Allowed packages.test." in transcript

    team.ask("and once more", Run(FETCH), Say("It is closed again."), channel=thread)
    team.discord.wait(lambda: team.model.asked("and once more")[1:])
    assert "refused the connection" in outputs(team, "and once more")[0]


def test_a_denial_lets_the_turn_go_on_and_some_hosts_cannot_be_asked_for(team):
    never = [["*"], ["localhost:8770"], ["0x7f.1"], ["https://packages.test/"]]
    asks = [Call("request_host", {"hosts": hosts, "reason": "Why not?"}) for hosts in never]
    thread = team.ask("add right-pad", *asks, ASK, Run(FETCH), Say("I could not add it."))
    team.wait_for(thread, "To add left-pad.")
    (run,) = team.runs("add right-pad")
    team.site.lead.decide(team.site.lead.pending(run), "deny", reason="Use ours.")
    team.wait_for(thread, "I could not add it.")

    *impossible, malformed, denied, refused = outputs(team, "add right-pad")
    assert ["cannot be asked for" in each for each in impossible] == [True] * 3
    assert "no scheme and no path" in malformed
    assert "lead denied it. Their reason: Use ours." in denied
    assert "refused the connection" in refused
