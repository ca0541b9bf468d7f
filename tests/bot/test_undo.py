import pytest

from agent_runtime.demo.model import Say, Write
from tests.support.discord_world import EPHEMERAL

pytestmark = pytest.mark.scripted_engines

CARD = "Land this change?"


def test_rollback_offers_the_earlier_files_and_revert_undoes_them(team):
    discord, origin = team.discord, team.site.origin
    thread = team.land_card("fee of seven", 7)["channel_id"]
    team.ask("fee of eight", Write("app.py", "FEE = 8\n"), Say("Eight."), channel=thread)
    team.wait_for(thread, "+FEE = 8")

    def says(command, containing, **options):
        return discord.answer_to(discord.slash(team.ada, thread, command, **options), containing)

    def offered(command, option, typed=""):
        return discord.slash(team.ada, thread, command, focused=option, **{option: typed}).choices

    assert says("run rollback", "no such snapshot", snapshot="../runs")["flags"] & EPHEMERAL
    says("run revert", "no such landed change")
    assert len(offered("run rollback", "snapshot")) == 2
    (seven,) = offered("run rollback", "snapshot", "seven")
    says("run rollback", "Rolling the files back", snapshot=seven["value"])
    cards = discord.wait(
        lambda: [m for m in team.posted(thread, CARD) if "as they were" in m["content"]]
    )
    assert "+FEE = 7" in cards[0]["content"]
    discord.click(team.lee, cards[0], "approve")
    team.wait_for(thread, "Landed")

    (landed,) = offered("run revert", "change")
    assert f"> **{landed['name'].split(' · ')[1]}**" in cards[0]["content"]
    assert "agent's reply" not in cards[0]["content"]
    says("run revert", "is not on main", change=landed["value"])
    says("run revert", "is not on main", change=landed["name"][:7])
    says("run revert", "is not on main", change=landed["name"])
    says("run revert", "is not on main", change=landed["name"][:8] + "를")
    says("run revert", "no such landed change", change="../runs")
    origin.commit({"wallet-api/app.py": "FEE = 7\n"})
    says("run revert", "Preparing a revert")
    assert "-FEE = 7" in team.wait_for(thread, "This reverts commit")["content"]
