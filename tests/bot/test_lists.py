"""The lists of what is going on, an approval's reminder, and forums that require tags."""

import re

import pytest
from sqlalchemy import text

from agent_runtime.demo.model import Say, Write
from tests.support.databases import plain_engine
from tests.support.discord_world import MANAGE_THREADS, controls
from tests.support.runtime import LEAD_ROLE
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

HIDDEN = "In a thread that you cannot read"


def says(team, user, command, channel=None, **options):
    asked = team.discord.slash(user, channel or team.channel, command, **options)
    return team.discord.answer_to(asked)


def link(team, *ids):
    return "/".join(["https://discord.com/channels", team.discord.world.guild_id, *ids])


def test_the_lists_name_task_and_person_and_keep_a_private_threads_words_in_it(team):
    discord, lists = team.discord, ("status", "team approvals", "schedule list")
    public = team.land_card("raise the *fee*", 3)["channel_id"]
    private = discord.add_thread(team.ada, team.channel, "merger talks", private=True)
    team.ask("merger fee", Write("app.py", "FEE = 4\n"), Say("Merger fee set."), channel=private)
    card = team.wait_for(private, "Land this change?")
    for thread, task in ((public, "leap day"), (private, "merger report")):
        says(team, team.ada, "schedule add", thread, task=task, cron="0 9 29 2 *", kind="chat")
        team.wait_for(thread, "Scheduled")
    for thread in (public, private):
        discord.archive(thread)

    status, approvals, schedules = (says(team, team.lee, each) for each in lists)
    assert f"[raise the \\*fee\\*]({link(team, public)})\n-# <@{team.ada}>" in status["content"]
    assert f"[leap day]({link(team, public)})" in schedules["content"]
    for shown in (status, approvals, schedules):
        assert (link(team, public) in shown["content"], HIDDEN in shown["content"]) == (True, True)
        assert "merger" not in str(shown).lower()
    offered = discord.slash(
        team.lee, team.channel, "schedule pause", schedule="", focused="schedule"
    )
    assert [HIDDEN in each["name"] for each in offered.choices] == [True, False]
    paused = says(team, team.lee, "schedule pause", schedule=offered.choices[0]["value"])
    assert "merger" not in paused["content"]
    secret = controls(card)[0]["custom_id"].partition(":")[2]
    discord.answer_to(discord.click(team.lee, approvals, "approval:", secret), "cannot read")

    moderators = discord.add_role("moderator", permissions=MANAGE_THREADS)
    for reader in (team.ada, discord.add_member("mo", [LEAD_ROLE, moderators])):
        assert all(link(team, private) in says(team, reader, each)["content"] for each in lists)

    discord.hide(team.channel, team.lee)
    elsewhere = discord.add_post(team.lee, team.forum, "Elsewhere", "hello")
    assert says(team, team.lee, "status", elsewhere)["content"].count(HIDDEN) == 2
    discord.hide(team.channel)


def test_search_finds_a_private_threads_words_only_for_those_in_it(team):
    private = team.discord.add_thread(team.ada, team.channel, "pay", private=True)
    team.wait_for(team.ask("bonus pool?", Say("Ninety thousand."), channel=private), "Ninety")
    team.wait_for(team.ask("bonus day?", Say("In March.")), "In March.")

    inside, outside = (says(team, each, "search", query="bonus") for each in (team.ada, team.lee))
    assert ("Ninety" in inside["content"], "In March" in inside["content"]) == (True, True)
    assert (private in outside["content"], "In March" in outside["content"]) == (False, True)
    assert "Nothing matches" in says(team, team.lee, "search", query="ninety")["content"]


def test_fifty_approvals_come_in_pages_with_the_most_urgent_first(team):
    for number in range(50):
        title = f"#{number} " + "*긴 제목* https://example.com/a " * 5
        body = {"project": "open", "title": title, "expires_in": 90_000 - 60 * number}
        team.site.member.ok("POST", "/v1/approvals", body)

    listing, seen = says(team, team.lee, "team approvals", team.open_channel), []
    for page in range(1, 10):
        team.discord.wait(lambda page=page: f"Page {page} of 9" in listing["content"])
        seen += map(int, re.findall(r"#(\d+) ", listing["content"]))
        if page < 9:
            team.discord.click(team.lee, listing, f"approvals-page:{page}")
    assert seen == list(range(49, -1, -1))
    assert [each.get("label") for each in controls(listing)] == [None, "◀ Previous"]


def test_a_forum_that_requires_tags_takes_a_fork_and_a_card_with_its_reminder(team):
    discord, site = team.discord, team.site
    tags = discord.set_tags(team.forum, "Staff", "Bug", "Idea", "Agent", moderated=["Staff"])
    post = discord.add_post(
        team.ada, team.forum, "Slow", "why?", mention=True, tags=[tags["Staff"], tags["Idea"]]
    )
    team.wait_for(post, "scripted model")

    def fork():
        made = re.search(r"<#(\d+)>", says(team, team.ada, "thread fork", post)["content"])
        return discord.world.channel(made[1])["applied_tags"]

    def card_of(title):
        approval = team.external(title)
        threads = discord.world.active_threads
        found = discord.wait(lambda: [t for t in threads() if discord.posted(t["id"], title)])
        return approval, found[0]

    def restart(**project):
        site.stop()
        site.configure({"projects": {"payments": project}})
        site.start()

    assert fork() == [tags["Idea"]]
    restart(channels=[team.forum, team.channel])
    approval, thread = card_of("Deploy one")
    assert thread["applied_tags"] == [tags["Bug"]]

    # Its reminder falls due while the runtime is down.
    eventually(lambda: delivered(site, thread["id"]))
    with plain_engine(site.database_url).begin() as conn:
        conn.execute(text("UPDATE approvals SET remind_at = 0 WHERE id = :id"), approval)
    restart(forum_tag="agent")
    reminder = discord.wait_for(thread["id"], "unless it is decided")
    assert link(team, thread["id"], thread["id"]) in reminder["content"]
    site.lead.decide(approval).raise_for_status()
    discord.wait(lambda: "Approved" in reminder["content"])
    assert [who for message, who in discord.world.pings if message == reminder["id"]] == [LEAD_ROLE]
    assert len(discord.posted(thread["id"])) == 2

    assert card_of("Deploy two")[1]["applied_tags"] == [tags["Agent"]]
    assert fork() == [tags["Agent"], tags["Idea"]]
    discord.set_tags(team.forum, "Staff", moderated=["Staff"])
    assert "has none that I may apply" in says(team, team.ada, "thread fork", post)["content"]


def delivered(site, message_id):
    with plain_engine(site.database_url).connect() as conn:
        query = text("SELECT count(*) FROM deliveries WHERE message_id = :id")
        return conn.scalar(query, {"id": message_id})
