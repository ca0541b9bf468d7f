import pytest

from agent_runtime.demo.model import Run, Say, Write
from tests.support.discord_world import EPHEMERAL, controls
from tests.support.runtime import LEAD_ROLE

pytestmark = pytest.mark.scripted_engines


def card_for(team, title):
    return team.external(title), team.wait_for(team.channel, title)


def buttons(message):
    return [control["custom_id"] for control in controls(message) if "custom_id" in control]


def test_approving_the_second_of_two_leaves_the_first_pending(team):
    first, first_card = card_for(team, "Deploy one")
    second, second_card = card_for(team, "Deploy two")
    assert buttons(second_card) == [f"approve:{second['id']}", f"deny:{second['id']}"]
    team.discord.click(team.lee, second_card, "approve")
    team.discord.wait(lambda: f"Approved by <@{team.lee}>" in second_card["content"])
    assert (team.state_of(first), team.state_of(second)) == ("pending", "approved")
    assert (len(buttons(first_card)), len(buttons(second_card))) == (2, 0)
    pings = [target for at, target in team.discord.world.pings if at == second_card["id"]]
    assert pings == [LEAD_ROLE]


def test_clicks_on_a_card_that_was_settled_elsewhere_change_nothing(team):
    approval, card = card_for(team, "Deploy three")
    stale = dict(card)
    team.site.lead.decide(approval, "deny", reason="Not on a Friday").raise_for_status()
    for _ in range(5):
        team.discord.answer_to(team.discord.click(team.lee, stale, "approve"), "already denied")
    team.discord.wait(lambda: not buttons(card))
    assert "Not on a Friday" in card["content"]
    assert len(team.site.lead.ok("GET", f"/v1/approvals/{approval['id']}")["votes"]) == 1


def test_a_non_approver_is_refused_in_private_and_the_card_still_works(team):
    approval, card = card_for(team, "Deploy four")
    refusal = team.discord.answer_to(team.discord.click(team.ada, card, "approve", locale="ko"))
    assert refusal["flags"] & EPHEMERAL
    assert "승인 권한" in refusal["content"]
    team.discord.click(team.lee, card, "approve")
    team.discord.wait(lambda: not buttons(card))
    assert team.state_of(approval) == "approved"


@pytest.mark.parametrize("custom_id", ["approve:apr_unknown", "approve:../../runs", "launch:1"])
def test_a_button_that_names_nothing_does_nothing_and_says_so(team, custom_id):
    _, card = card_for(team, f"Deploy {custom_id}")
    odd = card | {
        "components": [{"type": 1, "components": [{"type": 2, "style": 1, "custom_id": custom_id}]}]
    }
    team.discord.answer_to(team.discord.click(team.lee, odd, custom_id), "nothing was done")


def test_a_deleted_card_can_be_decided_from_the_list(team):
    approval, card = card_for(team, "Deploy five")
    team.discord.delete(card)
    listing = team.discord.answer_to(team.discord.slash(team.lee, team.channel, "team approvals"))
    opened = team.discord.click(team.lee, listing, "approval", approval["id"])
    copy = team.discord.answer_to(opened, "Deploy five")
    team.discord.click(team.lee, copy, "approve")
    team.discord.wait(lambda: "Approved" in copy["content"])
    assert team.state_of(approval) == "approved"


@pytest.mark.parametrize(
    ("status", "succeeds"), [(429, False), (503, False), (503, True), (500, True)]
)
def test_a_card_appears_once_through_discords_faults(team, status, succeeds):
    title = f"Deploy through {status} {succeeds}"
    path = "/channels/*/messages"
    fault = team.discord.inject("POST", path, status, succeeds=succeeds, containing=title)
    team.external(title)
    card_for(team, f"After {status} {succeeds}")
    assert (fault.hits, len(team.posted(team.channel, title))) == (1, 1)


def test_an_edit_that_discord_caps_is_tried_again(team):
    approval, card = card_for(team, "Deploy six")
    capped = team.discord.inject("PATCH", f"/channels/*/messages/{card['id']}", 400, code=30046)
    team.site.lead.decide(approval).raise_for_status()
    team.discord.wait(lambda: not buttons(card))
    assert capped.hits == 1


def test_a_long_command_is_cut_and_attached_and_a_denial_reaches_the_agent(team):
    command = "git push --force origin main # " + "x" * 4969
    thread = team.ask("force it", Run(command), Say("I was not allowed."))
    card = team.wait_for(thread, "Run this command?")
    assert "**Cut.**" in card["content"]
    assert command in team.discord.files(card)["command.txt"].decode()
    team.discord.submit(team.lee, team.discord.click(team.lee, card, "deny"), "Never on main")
    team.wait_for(thread, "I was not allowed.")
    team.discord.wait(lambda: "Never on main" in card["content"])
    assert "command.txt" in team.discord.files(card)
    assert "Never on main" in team.model.requests[-1].text


def test_a_land_card_works_without_the_right_to_attach_files(team):
    team.discord.world.denied.add((team.channel, "attach_files"))
    card = team.land_card("raise it quietly", 7)
    assert "+FEE = 7" in card["content"]
    team.wait_for(card["channel_id"], "Attach Files permission")


def test_a_change_that_fails_its_checks_lands_only_through_a_card_that_says_so(team):
    thread = team.ask("overcharge", Write("app.py", "FEE = 999\n"), Say("Raised."))
    team.discord.click(team.ada, team.wait_for(thread, "did not pass"), "override")
    card = team.wait_for(thread, "although it did not pass")
    assert "**fails with this change**" in card["content"]


def test_a_blocked_change_names_the_path(team):
    thread = team.ask("edit the readme", Write("../README.md", "Mine\n"), Say("Edited."))
    assert "`README.md`" in team.wait_for(thread, "Blocked")["content"]


def test_a_proposal_is_handed_to_its_owner_with_one_click(team):
    thread = team.ask(
        "rotate sooner", Write("../kms-api/keys.py", "ROTATION_DAYS = 30\n"), Say("Proposed.")
    )
    result = team.wait_for(thread, "For `kms-api`")
    team.discord.click(team.ada, result, "offer")
    card = team.wait_for(thread, "Land this change?")
    assert "+ROTATION_DAYS = 30" in card["content"]
    team.discord.wait(lambda: not controls(result))


def test_a_proposal_starts_from_a_card_that_stays_pending(team):
    edits = Write("app.py", "FEE = 41\n"), Write("../kms-api/keys.py", "ROTATION_DAYS = 41\n")
    thread = team.ask("change both", *edits, Say("Changed one."))
    card = team.wait_for(thread, "Land this change?")
    team.discord.click(team.ada, card, "offer")

    team.discord.wait(lambda: len(team.posted(thread, "Land this change?")) == 2)
    handed = team.posted(thread, "Land this change?")[1]["content"]
    assert ("↳ `kms-api`" in handed, "+ROTATION_DAYS = 41" in handed) == (True, True)
    team.discord.click(team.lee, card, "approve")
    assert "Update wallet-api/app.py" in team.wait_for(thread, "**Landed**")["content"]


def test_extra_paths_ask_for_a_scope_approval(team):
    asked = team.discord.slash(
        team.ada, team.channel, "code", task="widen", extra_paths="README.md, contracts/**"
    )
    card = team.wait_for(team.discord.answer_to(asked)["id"], "Allow changes")
    assert "```\nREADME.md\ncontracts/**\n```" in card["content"]
