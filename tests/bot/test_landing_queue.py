"""The landing queue, as people in its threads see it."""

import pytest

from agent_runtime.demo.model import Say, Write
from tests.bot.conftest import Team
from tests.support.discord_loopback import LoopbackDiscord
from tests.support.discord_world import controls
from tests.support.runtime import WORKERS

pytestmark = pytest.mark.scripted_engines

# It never ends while the branch has `hold`, and fails for `b.py` beside `rival`.
CHECK = "while test -e hold; do sleep 1; done; ! (test -e rival && test -e b.py)"


def test_a_change_shows_its_place_is_withdrawn_and_another_goes_back_to_its_worker(install):
    wallet = {**WORKERS["wallet-api"], "checks": [CHECK]}
    project = {"land": "merge", "default_worker": "wallet-api", "workers": {"wallet-api": wallet}}
    site = install(project=project)
    with LoopbackDiscord() as discord, (team := Team(site, discord)).bot:
        threads = [team.ask(f"add {n}.py", Write(f"{n}.py", "A = 1\n"), Say("Done.")) for n in "ab"]
        cards = [team.wait_for(thread, "Land this change?") for thread in threads]
        site.origin.commit({"wallet-api/hold": ""})
        statuses = []
        for card, place in zip(cards, ("1st", "2nd"), strict=True):
            discord.click(team.lee, card, "approve")
            statuses.append(discord.wait_for(card["channel_id"], f"{place} in the landing queue"))
        assert controls(statuses[0])[0]["label"] == "Withdraw"

        site.origin.commit({"wallet-api/hold": None, "wallet-api/rival": ""})
        discord.click(team.ada, statuses[0], "stop")

        team.wait_for(threads[0], "**Withdrawn**")
        failed = team.wait_for(threads[1], "It went back to `wallet-api`")
        assert "`wallet-api/b.py`" in failed["content"]
        assert [each["label"] for each in controls(failed)] == ["Files"]
