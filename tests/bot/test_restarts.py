"""What people see of questions, pauses, and a project that has left the config."""

import pytest

from agent_runtime.demo.model import Ask, Hang, Say
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines


def test_a_reply_with_a_file_answers_the_question_and_brings_the_file(team):
    thread = team.ask("which log", Ask("Which log?"), Say("I wait for it."))
    team.discord.wait_for(thread, "also counts as the answer")
    team.model.on("disk is full", Say("The disk was full."))

    team.discord.say(team.lee, thread, "This one", files=[("a.log", b"disk is full\n")])

    team.wait_for(thread, "The disk was full.")
    assert any("This one" in "".join(each.tool_outputs) for each in team.model.asked("which log"))


def test_a_thread_whose_project_is_gone_shows_the_pause_and_says_why(team):
    site, discord = team.site, team.discord
    thread = team.ask("long work", Hang())
    eventually(lambda: team.model.asked("long work"))
    project = site.config["projects"]["payments"]

    site.configure({"projects": {"payments": None, "pay": project}})
    site.admin.ok("POST", "/v1/reload")

    discord.wait_for(thread, "**Paused**")
    message = discord.say(team.ada, thread, "are you there?")
    (answer,) = discord.wait(lambda: team.replies_to(message))
    assert "The project payments is not in the config" in answer["content"]
    assert (
        "`formerly`" in discord.answer_to(discord.slash(team.ada, thread, "run queue"))["content"]
    )

    team.model.on("long work", Say("Back again."))
    site.configure({"projects": {"pay": {"formerly": ["payments"]}}})
    site.admin.ok("POST", "/v1/reload")
    team.wait_for(thread, "Back again.")
