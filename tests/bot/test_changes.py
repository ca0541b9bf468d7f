"""Several people take a change from its card to the repository, through Discord alone."""

import pytest

from agent_runtime.demo.model import Run, Say, Write
from tests.support.discord_world import EPHEMERAL, controls
from tests.support.repos import fake_secret, git
from tests.support.scripts import describes

pytestmark = pytest.mark.scripted_engines

CARD = "Land this change?"


def options(message, verb):
    menu = next(each for each in controls(message) if each["custom_id"].startswith(verb))
    return {option["label"]: option["value"] for option in menu["options"]}


def opened(team, message, verb, *values):
    """Ada's private answer to a click."""
    answer = team.discord.answer_to(team.discord.click(team.ada, message, verb, *values))
    assert answer["flags"] & EPHEMERAL
    return answer


def test_the_words_are_edited_in_a_form_and_the_commit_says_what_the_new_card_did(team):
    steps = Write("round.py", "HALF = 1\n"), describes("Draft", "Half up. Fixes #41"), Say("OK?")
    thread = team.ask("hey, round it", *steps)
    old = team.wait_for(thread, CARD)
    for shown in ("> **Draft**", "Acts on issues: Fixes #41", "not in the commit\n> OK?"):
        assert shown in old["content"]

    form = team.discord.click(team.lee, old, "edit")
    assert [box["value"] for box in controls(form.modal)] == ["Draft", "Half up. Fixes #41"]
    assert "votes start again" in str(form.modal)
    team.discord.answer_to(team.discord.submit(team.lee, form, "x", fake_secret()), "leave it out")
    same = team.discord.submit(team.lee, form, "Draft", "Half up. Fixes #41")
    team.discord.answer_to(same, "votes stand")
    team.discord.submit(team.lee, form, "수수료 반올림", "")

    new = team.wait_for(thread, f"reworded by <@{team.lee}>")
    team.discord.wait(lambda: "lee edited its title" in old["content"])
    assert "Fixes" not in new["content"]
    team.discord.click(team.lee, new, "approve")
    assert "\n**수수료 반올림**\n" in team.wait_for(thread, "**Landed**")["content"]
    commit = team.runs("hey, round it")[0]["result"]["commit"]
    assert git(team.site.origin.path, "log", "-1", "--format=%s", commit) == "수수료 반올림"


def test_a_question_leaves_the_card_and_request_changes_brings_the_next_revision(team):
    old = team.land_card("set the fee to five", 5)
    thread = old["channel_id"]
    team.model.on("is it safe", Say("Quite safe."))
    team.discord.say(team.lee, thread, "is it safe")
    answer = team.wait_for(thread, "Quite safe.")
    assert (answer["content"].startswith("Quite safe.\n-# "), controls(answer)) == (True, [])

    team.model.on("make it six", Write("app.py", "FEE = 6\n"), Say("Six."))
    refused = team.discord.click(team.gus, old, "changes")
    assert team.discord.answer_to(refused)["flags"] & EPHEMERAL
    form = team.discord.click(team.lee, old, "changes")
    assert "authors" in str(form.modal)
    team.discord.submit(team.lee, form, "make it six")

    team.wait_for(thread, f"<@{team.lee}> asked for changes:\n> make it six")
    new = team.wait_for(thread, "**Revision 2** · 1 file changed since the last")
    assert f"asked by <@{team.ada}>, <@{team.lee}>" in new["content"]
    assert "lee reviewed your change" in team.model.asked("make it six")[0].prompt
    team.discord.wait(lambda: "went back to the worker" in old["content"])
    diff = opened(team, opened(team, new, "since"), "since-file", "0.0")
    assert "-FEE = 5\n+FEE = 6" in diff["content"]


def test_every_file_can_be_read_in_private_messages(team):
    script = "git mv app.py main.py; for n in $(seq 10 24); do seq $n 40 > f$n.txt; done"
    steps = Run(script), describes("Add many", "\n".join(f"Point {n}" for n in range(99)))
    card = team.wait_for(team.ask("add many", *steps, Say("Added.")), CARD)
    assert "`wallet-api/app.py` → `wallet-api/main.py`" in card["content"]
    assert "change.diff" in team.discord.files(card)
    assert "Point 98" in opened(team, card, "text")["content"]

    listing = opened(team, card, "files")
    team.discord.click(team.ada, listing, "files", options(listing, "files")["Page 2 of 2"])
    team.discord.wait(lambda: "f24.txt" in listing["content"])
    diff = opened(team, listing, "file:", options(listing, "file:")["f24.txt"])

    assert "+24\n+25" in diff["content"]
    for never_offered in ("99.0", "0.7", "-1.0", "x"):
        assert "nothing was done" in opened(team, listing, "file:", never_offered)["content"]
    outsider = team.discord.answer_to(team.discord.click(team.gus, card, "files"))
    assert "f10.txt" not in outsider["content"]


def test_a_change_that_failed_its_checks_shows_its_files_and_its_patch(team):
    thread = team.ask("charge a lot", Write("app.py", "FEE = 999\n"), Say("Raised."))
    result = team.wait_for(thread, "did not pass")
    assert "`wallet-api/app.py` +1 −1" in result["content"]
    assert b"+FEE = 999" in team.discord.files(result)["change.diff"]
    assert "+FEE = 999" in opened(team, opened(team, result, "files"), "file:", "0.0")["content"]

    team.discord.click(team.ada, result, "override")
    assert "↳" not in team.wait_for(thread, "although it did not pass")["content"]


def test_a_denial_is_put_up_again_and_stays_on_the_card(team):
    card = team.land_card("set the fee to eight", 8)
    team.discord.submit(team.lee, team.discord.click(team.lee, card, "deny"), "Wrong thread")
    team.discord.click(team.lee, team.wait_for(card["channel_id"], "**Denied.**"), "reopen")
    again = team.wait_for(card["channel_id"], "**Denied before**")
    assert f"<@{team.lee}>. Still in it: `wallet-api/app.py`\n> Wrong thread" in again["content"]


def test_an_approver_waives_each_suspect_in_front_of_everyone(team):
    one, two = fake_secret(), fake_secret("glpat-", 24)
    thread = team.ask("add samples", Write("samples.py", f"A = '{one}'\nB = '{two}'\n"), Say("."))
    blocked = team.wait_for(thread, "Blocked")
    assert one not in str(blocked)

    first, second = (options(blocked, "waive")[f"wallet-api/samples.py:{line}"] for line in (1, 2))

    def choose(person, suspect):
        return team.discord.click(person, blocked, "waive", suspect)

    assert team.discord.answer_to(choose(team.ada, first), "🔒")["flags"] & EPHEMERAL
    team.discord.submit(team.lee, choose(team.lee, first), "A sample")
    half = team.wait_for(thread, "1 more still blocks")
    assert half["content"].startswith(f"🔑 <@{team.lee}> **waived**")
    team.discord.wait(lambda: list(options(blocked, "waive").values()) == [second])
    team.discord.answer_to(choose(team.lee, first), "already waived")
    team.discord.submit(team.lee, choose(team.lee, second), "A sample")

    team.wait_for(thread, "None remains. The change goes on")
    assert team.wait_for(thread, CARD)["content"].count("**waived**") == 2


def test_code_takes_a_title(team):
    team.model.on("with a title", Write("titled.py", "A = 1\n"), Say("Done."))
    asked = team.discord.slash(team.ada, team.channel, "code", task="with a title", title="Add A")
    assert "> **Add A**" in team.wait_for(team.discord.answer_to(asked)["id"], CARD)["content"]
