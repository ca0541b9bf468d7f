"""Pins, hand-offs, callbacks, schedules and search, as people use them in Discord."""

import re

import pytest

from agent_runtime.demo.model import Say
from tests.support.runtime import MEMBER_ROLE

pytestmark = pytest.mark.scripted_engines


def says(team, channel, command, user=None, **options):
    asked = team.discord.slash(user or team.ada, channel, command, **options)
    return team.discord.answer_to(asked)


def thread_after(team, prompt, answer):
    thread = team.ask(prompt, Say(answer))
    team.discord.wait_for(thread, answer)
    return thread


def test_a_request_from_elsewhere_is_quoted_in_its_thread_and_answered_there(team):
    thread = thread_after(team, "begun in Discord", "Go on.")
    (began,) = team.site.member.items("/v1/conversations", recent=True, limit=1)
    team.model.on("from a desk", Say("Heard you."))

    team.site.member.run("from a desk\n# @everyone", kind="chat", conversation_id=began["id"])

    told = team.discord.wait_for(thread, "asked from outside Discord")["content"]
    assert told.splitlines()[:2] == ["💬 **member** asked from outside Discord:", "> from a desk"]
    assert told.splitlines()[2].startswith("> \\# @")
    assert "@everyone" not in told
    team.discord.wait_for(thread, "Heard you.")


def test_pins_are_added_listed_and_removed(team):
    thread = thread_after(team, "about pins", "Go on.")
    assert "Nothing is pinned" in says(team, thread, "thread pin")["content"]
    says(team, thread, "thread pin", fact="금액은 *정수*")
    both = says(team, thread, "thread pin", fact="No floats")["content"]
    assert "1. 금액은 \\*정수\\*" in both
    assert "2. No floats" in both

    (offer,) = team.discord.slash(
        team.ada, thread, "thread pin", remove="no", focused="remove"
    ).choices
    assert "No floats" not in says(team, thread, "thread pin", remove=offer["value"])["content"]
    assert "no such pin" in says(team, thread, "thread pin", remove="2")["content"]
    assert "Nothing is pinned" in says(team, thread, "thread pin", remove="1")["content"]


def test_a_handoff_is_one_line_in_the_thread_and_so_is_a_callback(team):
    thread = thread_after(team, "a long talk", "Indeed.")
    team.model.on("Write a hand-off summary", Say("We talked."))
    assert "will sum up" in says(team, thread, "thread handoff")["content"]
    team.discord.wait_for(thread, "A fresh codex session took over")
    assert "session is new" in says(team, thread, "thread handoff")["content"]

    team.model.on("from the pipeline", Say("The build is green."))
    callback = {"conversation_id": team.runs("a long talk")[0]["conversation_id"]}
    team.site.member.start("from the pipeline", kind="chat", callback=callback)
    assert "> The build is green." in team.discord.wait_for(thread, "**succeeded**")["content"]


def test_a_schedule_shows_its_result_in_a_new_thread(team):
    team.model.on("아침 보고", Say("특이 사항 없습니다."))
    thread = says(team, team.channel, "schedule add", task="아침 보고", at="3초 뒤", kind="chat")[
        "id"
    ]
    team.discord.wait_for(thread, "예약했습니다")
    team.discord.wait_for(thread, "특이 사항 없습니다.")
    assert [run["requester"]["id"] for run in team.runs("아침 보고")] == [f"discord:{team.ada}"]


def test_a_schedule_says_which_time_it_understood(team):
    asked = {"task": "신년 점검", "at": "2099년 1월 2일 오후 6시", "kind": "chat"}
    thread = says(team, team.channel, "schedule add", **asked)["id"]
    told = team.discord.wait_for(thread, "예약했습니다")["content"]
    assert "`Asia/Seoul` 기준 **2099-01-02 (금) 18:00**" in told
    assert "<t:4071027600:f>" in told

    vague = team.discord.slash(team.ada, thread, "schedule add", locale="ko", task="x", at="9시")
    team.discord.answer_to(vague, "`오전 9시`인지 `오후 9시`인지")


def test_a_creator_who_lost_the_role_or_left_is_refused_in_the_thread(team):
    discord, threads = team.discord, []
    demoted, gone = (discord.add_member(name, [MEMBER_ROLE]) for name in ("dee", "gil"))
    for person in (demoted, gone):
        # The roll call fails until the change has been made, however slow this machine is.
        outage = discord.inject("GET", f"/guilds/*/members/{person}", 503, times=1000)
        threads.append(says(team, team.channel, "schedule add", person, task="late", at="3s")["id"])
        discord.wait_for(threads[-1], "Scheduled")
        discord.world.members[person]["roles"] = []
        if person == gone:
            del discord.world.members[person]
        discord.faults.remove(outage)

    assert "None of your roles" in discord.wait_for(threads[0], "did not run")["content"]
    assert "gil is no longer in" in discord.wait_for(threads[1], "did not run")["content"]
    assert [run for run in team.runs("late") if run["prompt"] == "late"] == []


def test_a_firing_waits_while_discord_refuses_the_bot(team):
    team.model.on("locked out", Say("Ran after all."))
    team.discord.inject("GET", f"/guilds/*/members/{team.ada}", 403, times=2)
    thread = says(team, team.channel, "schedule add", task="locked out", at="3s", kind="chat")["id"]
    team.discord.wait_for(thread, "Ran after all.")


def test_schedules_are_listed_paused_and_deleted(team):
    here = team.open_channel
    bad = team.discord.slash(team.ada, here, "schedule add", task="x", cron="daily")
    team.discord.answer_to(bad, "expected minute")
    thread = says(team, here, "schedule add", task="leap", cron="0 9 29 2 *", topic="leap")["id"]
    name = re.search(r"sch_\w+", team.discord.wait_for(thread, "Scheduled")["content"])[0]

    offered = team.discord.slash(
        team.ada, here, "schedule pause", schedule="le", focused="schedule"
    )
    assert [choice["value"] for choice in offered.choices] == [name]
    says(team, here, "schedule pause", schedule=name)
    assert "`0 9 29 2 *` `UTC` · **paused**" in says(team, here, "schedule list")["content"]
    assert "next on <t:" in says(team, here, "schedule resume", schedule=name)["content"]
    says(team, here, "schedule delete", schedule=name)
    assert "no schedules" in says(team, here, "schedule list")["content"]


def test_search_links_to_the_thread_and_keeps_text_as_text(team):
    thread = thread_after(team, "정산은 언제 @everyone *돌아요*?", "매일 새벽입니다.")
    hit = says(team, team.channel, "search", query="정산이 새벽")["content"]
    assert f"<#{thread}>" in hit
    assert "@\u200beveryone \\*돌아요\\*? → 매일 새벽입니다." in hit
    assert "Nothing matches" in says(team, team.open_channel, "search", query="정산")["content"]
    assert "새벽" not in says(team, team.channel, "search", team.gus, query="정산")["content"]
