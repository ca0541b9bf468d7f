"""Buttons that go on from an ending, as people meet them in Discord. A used one is gone."""

import pytest

from agent_runtime.demo.model import Run, Say, Write
from tests.support.discord_world import controls

pytestmark = pytest.mark.scripted_engines


def verbs(message):
    return [
        each["custom_id"].partition(":")[0] for each in controls(message) if "custom_id" in each
    ]


def test_a_blocked_run_gives_its_reason_and_its_buttons_go_as_they_are_used(team):
    discord, edits = team.discord, "echo 'B = 2' > wallet-api/b.py; echo 'K = 7' > kms-api/k.py"
    team.model.on("The diff guard refuses", Say("The key has to change with it."))
    team.model.on("both halves", Run(edits), Say("Changed both."))
    asked = discord.slash(
        team.ada, team.open_channel, "code", task="both halves", worker="wallet-api"
    )
    thread = discord.answer_to(asked)["id"]
    card = team.wait_for(thread, "Blocked")
    assert "> The key has to change with it." in card["content"]
    assert ("+K = 7" in card["content"], "git diff" in card["content"]) == (True, False)
    assert verbs(card) == ["land_in_scope", "request_paths", "edits", "join", "offer", "files"]
    assert "+K = 7" in discord.answer_to(discord.click(team.ada, card, "edits"))["content"]

    discord.click(team.ada, card, "land_in_scope")
    part = team.wait_for(thread, "Land this change?")
    # It has no button to join if it was drawn while that work was under way.
    discord.wait(lambda: set(verbs(card)) - {"join"} == {"edits", "offer", "files"})
    assert ("+B = 2" in part["content"], {"join", "offer"} <= {*verbs(part)}) == (True, True)
    assert "These paths were blocked and left out: `kms-api/k.py`" in part["content"]

    # Through the API, while the bot is down.
    team.bot.kill()
    team.model.on("proposes edits to", Say("Fine."))
    (offer,) = team.runs("both halves")[-1]["result"]["offers"]
    team.site.lead.ok("POST", f"/v1/offers/{offer['id']}/accept")
    team.bot.start()
    discord.wait(lambda: verbs(card) == ["files"] and "offer" not in verbs(part))
    assert "handed it to `kms-api`" in card["content"]
    assert len(team.posted(thread, "Blocked")) == 1


def test_one_way_on_takes_its_siblings_along_and_leaves_no_status_behind(team):
    thread, status, go_on = team.held("too much", Write("app.py", "FEE = 999\n"), Say("Raised."))
    go_on.set()
    card = team.wait_for(thread, "did not pass")
    team.discord.wait(lambda: status not in team.discord.posted(thread))
    assert verbs(card) == ["resume", "override", "files"]

    team.site.member.ok("POST", f"/v1/runs/{team.runs('too much')[0]['id']}/override")
    team.discord.wait(lambda: verbs(card) == ["files"])
    assert "asked to land it anyway" in card["content"]


def test_a_command_that_nobody_decided_says_that_it_was_not_run(team):
    thread = team.ask("force it", Run("git push --force origin main"), Say("Unreached."))
    card = team.wait_for(thread, "Run this command?")
    team.discord.slash(team.ada, thread, "run stop")
    team.discord.wait(lambda: "The command was not run." in card["content"])
    assert verbs(card) == []


def test_nobody_types_into_a_form_that_would_be_refused(team):
    card = team.land_card("a form", 3)
    for person, verb in [(team.ada, "deny"), (team.gus, "changes"), (team.gus, "edit")]:
        clicked = team.discord.click(person, card, verb)
        assert team.discord.answer_to(clicked)["content"]
        assert clicked.modal is None
