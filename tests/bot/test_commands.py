import re

import httpx
import pytest

from agent_runtime.demo.model import Ask, Run, Say, Write
from tests.support.discord_world import EPHEMERAL, controls
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines


def says(team, channel, command, **options):
    asked = team.discord.slash(team.ada, channel, command, **options)
    return team.discord.answer_to(asked)


def test_every_command_and_option_is_described_in_korean(team):
    def walk(command):
        yield command
        for option in command.get("options") or []:
            yield from walk(option)

    slash = [part for top in team.discord.commands if top["type"] == 1 for part in walk(top)]
    assert {"code", "ask", "status", "help", "run", "thread", "team"} <= {c["name"] for c in slash}
    assert all(part["description_localizations"]["ko"] for part in slash)
    shown = says(team, team.channel, "help", locale="ko")["content"]
    assert "`/run` 이 스레드의 작업\n-# diff · queue" in shown
    assert all(part["name"] in shown for part in slash if part["type"] in (1, 2))


def test_ask_opens_a_thread_for_a_read_only_run(team):
    team.model.on("where are keys?", Say("In kms-api."))
    request = says(team, team.channel, "ask", question="where are keys?", file=("a.log", b"no key"))
    team.wait_for(request["id"], "In kms-api.")
    team.discord.wait(lambda: request["content"] == "> where are keys?")
    (run,) = team.runs("where are keys?")
    assert (run["kind"], [file["name"] for file in run["attachments"]]) == ("chat", ["a.log"])


def test_a_refused_command_leaves_nothing_in_the_channel(team):
    before = team.discord.posted(team.channel)
    asked = team.discord.slash(team.gus, team.channel, "code", task="let me in")
    assert team.discord.answer_to(asked, "None of your roles")["flags"] & EPHEMERAL
    assert team.discord.posted(team.channel) == before


def test_with_several_workers_a_menu_asks_which(team):
    discord = team.discord
    offered = discord.slash(
        team.ada, team.open_channel, "code", task="", worker="bal", focused="worker"
    )
    assert [choice["value"] for choice in offered.choices] == ["wallet-api"]
    team.model.on("pick for me", Say("Picked."))
    thread = says(team, team.open_channel, "code", task="pick for me")["id"]
    question = team.wait_for(thread, "Which worker")
    assert controls(question)[0]["options"][0]["description"] == "Balances"
    discord.answer_to(discord.click(team.ada, question, "pick", "7"), "nothing was done")
    discord.click(team.ada, question, "pick", "1")
    assert "`kms-api`" in team.wait_for(thread, "Picked.")["content"]
    discord.wait(lambda: not question["components"])


def test_an_agents_question_can_be_answered_in_a_form(team):
    thread = team.ask("ask me first", Ask("Round how?", ["Up", "Down"]), Say("Understood."))
    question = team.wait_for(thread, "Round how?")
    team.discord.submit(team.ada, team.discord.click(team.ada, question, "write"), "Half even")
    team.wait_for(thread, "Understood.")
    team.discord.wait(lambda: "↳ Half even" in question["content"])
    assert "Half even" in team.model.requests[-1].text


def test_the_message_menu_sends_any_message(team):
    team.model.on("the build is red", Say("Looking."))
    message = team.discord.say(team.lee, team.channel, "the build is red")
    sent = team.discord.message_menu(team.ada, message, "Send to the agent")
    team.wait_for(team.discord.answer_to(sent)["id"], "Looking.")
    assert team.runs("the build is red")[0]["requester"]["name"] == "ada"


def test_a_run_can_be_steered_listed_stopped_and_resumed(team):
    discord = team.discord
    thread, status, go_on = team.held("take your time", Say("Resumed and done."))
    eventually(lambda: any("take your time" in each.prompt for each in team.model.requests))
    discord.answer_to(discord.slash(team.ada, thread, "run steer", text="mind the cents"), "> mind")
    discord.say(team.ada, thread, "and then this")
    eventually(lambda: team.runs("and then this"))
    queue = says(team, thread, "run queue")["content"].splitlines()
    assert ["Working" in queue[0], "and then this" in queue[2]] == [True, True]
    assert "Queued** 1" in says(team, thread, "status")["content"]
    assert says(team, thread, "run stop", everything=True)["content"] == "Stopping 2 runs."
    discord.wait(
        lambda: len(team.posted(thread, "Stopped")) == 2 and status not in discord.posted(thread)
    )
    assert "Nothing is running" in says(team, thread, "run stop")["content"]
    go_on.set()
    discord.click(team.ada, team.posted(thread, "Stopped")[-1], "resume")
    team.wait_for(thread, "Resumed and done.")


def test_the_stop_button_stops_the_run_for_members_only(team):
    thread, status, _ = team.held("never ending", Say("Unreached."))
    team.discord.answer_to(team.discord.click(team.gus, status, "stop"), "nothing was done")
    team.discord.click(team.ada, status, "stop")
    team.wait_for(thread, "Stopped by ada")


def test_a_thread_shows_its_diff_changes_its_model_and_forks(team):
    thread = team.land_card("make it nine", 9)["channel_id"]
    diff = says(team, thread, "run diff")
    assert "+FEE = 9" in diff["content"]
    assert b"+FEE = 9" in team.discord.files(diff)["change.diff"]
    assert "`high`" in says(team, thread, "thread model", effort="high")["content"]
    assert "project's engine" in says(team, thread, "thread model", effort="default")["content"]
    fork = says(team, thread, "thread fork", title="Another way")["content"].split("#")[1][:-2]
    team.wait_for(fork, "context and files")
    team.discord.say(team.ada, fork, "go on in the fork")
    assert "+FEE = 9" in team.wait_for(fork, "Land this change?")["content"]


def test_a_fork_in_a_forum_is_one_new_post_even_if_discord_answers_500(team):
    post = team.discord.add_post(team.ada, team.forum, "Slow sync", "any idea?", mention=True)
    team.wait_for(post, "scripted model")
    team.discord.inject("POST", f"/channels/{team.forum}/threads", 500, succeeds=True)
    fork = says(team, post, "thread fork")["content"].split("#")[1][:-2]
    team.wait_for(fork, "context and files")
    threads = team.discord.world.active_threads()
    (made,) = (each for each in threads if each["name"] == "Fork of Slow sync")
    assert (made["id"], made["parent_id"]) == (fork, team.forum)


def test_usage_is_a_table_by_person_with_todays_budget(team):
    team.wait_for(team.ask("spend a little", Say("Spent.")), "Spent.")
    text = says(team, team.channel, "team usage", days=1)["content"]
    assert re.search(r"^ada +\d+ +[\d.k]+ +\S+ +\d+%$", text, re.MULTILINE), text
    assert re.search(r"You today: [\d.k]+ of 1.0B tokens", text)


def test_documents_are_attached_with_a_preview_and_a_large_one_is_linked(team):
    big = Run("yes 1,2,3 | head -n 1800000 > rows.csv")
    team.model.on("write it up", Write("메모 1.md", "# Notes"), big, Say("Written."))
    asked = says(
        team, team.channel, "write", task="write it up", topic="notes", paths="메모 1.md, rows.csv"
    )
    result = team.wait_for(asked["id"], "Written.")
    assert team.discord.files(result) == {"메모 1.md": b"# Notes\n"}
    assert "```md\n# Notes\n```" in result["content"]
    (url,) = re.findall(r"\[Download\]\((.+?)\)", result["content"])
    assert len(httpx.get(url, trust_env=False).content) == 3 + 10_800_000  # With its BOM.


def test_thread_commands_say_where_they_work(team):
    assert "Use this in a thread" in says(team, team.channel, "run diff")["content"]


def test_the_project_lists_its_workers_and_their_scopes(team):
    lunch = team.discord.add_thread(team.ada, team.channel, "lunch")
    text = says(team, lunch, "team project")["content"]
    assert "May change `wallet-api/**`" in text
    assert "May propose `kms-api/**`" in text


def test_a_turn_can_be_steered_while_its_command_waits_for_approval(team):
    discord = team.discord
    team.model.on("spare the branch", Say("I will leave it."))
    thread = team.ask("push it over", Run("git push --force"), Say("Not pushed."))
    card = team.wait_for(thread, "Run this command?")

    steered = discord.slash(team.ada, thread, "run steer", text="spare the branch")
    discord.answer_to(steered, "> spare the branch")
    discord.submit(team.lee, discord.click(team.lee, card, "deny"), "")
    team.wait_for(thread, "I will leave it.")
