"""Joint changes and workers' approvers, with the real bot."""

import pytest

from agent_runtime.demo.model import Run, Say, Write
from tests.bot.conftest import Team
from tests.support.discord_loopback import LoopbackDiscord
from tests.support.discord_world import controls
from tests.support.runtime import LEAD_ROLE, installed
from tests.support.scripts import describes

pytestmark = pytest.mark.scripted_engines

KEYS_ROLE = "666666666666666666"


@pytest.fixture(scope="module")
def running_team(tmp_path_factory):
    config = {"roles": {"keys": {"discord_roles": [KEYS_ROLE], "can": ["approve"]}}}
    workers = {"kms-api": {"approvers": ["keys"], "checks": ["true"]}}
    settings = {"config": config, "project": {"workers": workers, "default_worker": "wallet-api"}}
    with installed(tmp_path_factory.mktemp("site"), **settings) as site, LoopbackDiscord() as fake:
        team = Team(site, fake)
        fake.add_role("keys", KEYS_ROLE)
        team.kim = fake.add_member("kim", [KEYS_ROLE])
        with team.bot:
            yield team


def test_a_form_makes_one_card_that_an_owner_from_outside_the_project_completes(team):
    discord = team.discord
    for second, why in (("kms-api", "named twice"), ("nobody", "has no worker")):
        asked = discord.slash(team.ada, team.channel, "joint", first="kms-api", second=second)
        discord.answer_to(asked, why)
    form = discord.slash(team.ada, team.channel, "joint", first="kms-api", second="wallet-api")
    refused = discord.submit(team.ada, form, "All of it", "a long task", " ")
    assert "a long task" in discord.answer_to(refused, "What you wrote")["content"]

    team.model.on("sign more", Write("limit.py", "MOST = 5\n"), describes("Raise it"), Say("Did."))
    team.model.on("send more", Write("app.py", "FEE = 5\n"), Say("So did I."))
    form = discord.slash(team.ada, team.channel, "joint", first="kms-api", second="wallet-api")
    sent = discord.submit(team.ada, form, "Raise the limit", "sign more", "send more")
    thread = discord.answer_to(sent, "Raise the limit")["id"]

    card = team.wait_for(thread, "Land this joint change?")
    assert card["content"].index("**kms-api**") < card["content"].index("**wallet-api**")
    assert [to for at, to in discord.world.pings if at == card["id"]] == [KEYS_ROLE, LEAD_ROLE]
    discord.click(team.lee, card, "approve")
    discord.wait(lambda: LEAD_ROLE not in card["content"])
    assert "⏳ needs approval from `keys`" in card["content"]

    listed = discord.answer_to(discord.slash(team.kim, team.channel, "team approvals"), "waiting")
    assert "approvers of `kms-api` · **waits for you**" in listed["content"]
    (choice,) = controls(listed)[0]["options"]
    copy = discord.answer_to(discord.click(team.kim, listed, "approval", choice["value"]), "joint")
    discord.answer_to(discord.click(team.kim, copy, "files"), "kms-api/limit.py")
    discord.click(team.kim, copy, "approve")
    assert "`kms-api` 1 file · `wallet-api` 1 file" in team.wait_for(thread, "Landed")["content"]


def test_a_click_adds_a_proposal_to_its_change(team):
    both = Run("echo 1 > cap.py; echo 1 > ../kms-api/cap.py")
    thread = team.ask("cap it", both, describes("Cap it"), Say("Capped."))
    first = team.wait_for(thread, "Land this change?")
    team.model.on("proposes edits to", Say("They are right."))

    team.discord.click(team.ada, first, "join")

    card = team.wait_for(thread, "Land this joint change?")
    assert f"<@{team.ada}> added `kms-api` to this change" in card["content"]
    assert "left out" not in card["content"]
    team.discord.wait(lambda: "Closed" in first["content"])
    told = [each["content"] for each in team.posted(thread, "this change")]
    assert {text.count("joins this change") + text.count("to this change") for text in told} == {1}
