"""Typing in a thread starts its engine ahead of the message."""

from agent_runtime.demo.model import Say
from tests.support.waiting import eventually


def test_typing_starts_the_threads_engine_and_shows_nothing(team):
    site, discord = team.site, team.discord
    thread = team.ask("what is the fee?", Say("It is 1."))
    answer = team.wait_for(thread, "It is 1.")
    site.admin.ok("POST", "/v1/reload")  # It stops idle engines.
    own_thread = discord.add_thread(team.ada, team.channel, "lunch")

    for person, place in ((team.gus, thread), (team.ada, own_thread), (team.ada, team.channel)):
        discord.start_typing(person, place)
    team.flush(team.channel)
    assert not site.engines()

    discord.start_typing(team.ada, thread)
    eventually(lambda: "warmed up" in site.log.read_text())
    assert site.engines()
    assert (discord.posted(thread)[-1], discord.posted(own_thread)) == (answer, [])

    team.model.on("and in euros?", Say("About 1 euro."))
    discord.say(team.ada, thread, "and in euros?")
    team.wait_for(thread, "About 1 euro.")
    assert "what is the fee?" in team.model.asked("and in euros?")[0].prompts[0]
