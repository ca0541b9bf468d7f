"""A busy provider and a usage limit, as people meet them in Discord."""

import threading
from datetime import UTC, datetime, timedelta

import pytest

from agent_runtime.demo.model import Hold, Say, Throttle, UsageLimit


def test_a_limit_shows_its_reset_and_offers_both_ways_on(team):
    reset = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=3)
    stamp = f"<t:{reset.timestamp():.0f}:R>"
    thread = team.ask("near the limit", UsageLimit(reset))
    card = team.wait_for(thread, "usage limit was reached")
    assert f"It resets {stamp}" in card["content"]

    team.discord.click(team.ada, card, "resume_at_reset")
    team.discord.wait_for(thread, f"**Starts {stamp}**")

    team.model.on("near the limit", lambda asked: Say(f"Answered by {asked.model}."))
    team.discord.click(team.ada, card, "resume_on_other")
    team.wait_for(thread, "This thread now uses claude")
    team.wait_for(thread, "Answered by claude")


@pytest.mark.real_engines
def test_the_status_shows_a_wait_for_the_provider(team):
    seen = threading.Event()
    steps = iter([Throttle(0.1)])
    thread = team.ask("while it is busy", lambda _: next(steps, Hold(seen)), Say("Got through."))

    status = team.discord.wait_for(thread, "Waiting for the model's provider")
    seen.set()

    assert "**Working**" in status["content"]
    team.wait_for(thread, "Got through.")
