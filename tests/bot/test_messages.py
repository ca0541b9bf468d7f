import pytest

from agent_runtime.demo.model import Say
from bot.text.markup import length
from tests.support.repos import fake_secret
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines


def test_a_short_answer_costs_at_most_five_requests(team):
    team.flush(team.channel)
    before = len(team.discord.calls)
    thread, status, go_on = team.held("what is the fee?", Say("It is 1."))
    go_on.set()
    team.wait_for(thread, "It is 1.")
    team.discord.wait(lambda: status not in team.discord.posted(thread))
    assert len(team.discord.calls) - before <= 5
    assert team.discord.world.channel(thread)["name"] == "what is the fee?"


def test_the_bot_repeats_no_secret_of_a_request(team):
    secret = fake_secret("pul-", 40, "0123456789abcdef")
    thread = team.ask(f"is {secret} valid?", Say("Revoke it."))
    team.wait_for(thread, "Revoke it.")
    assert team.discord.world.channel(thread)["name"] == "is [masked] valid?"


def test_replies_continue_the_conversation_in_order_and_asides_do_not(team):
    discord = team.discord
    thread = team.ask("step one", Say("first answer"))
    team.wait_for(thread, "first answer")
    team.model.on("step two", Say("second answer"))
    team.model.on("step three", Say("third answer"))
    aside = discord.say(team.lee, thread, f"<@{team.ada}> step aside, look at this")
    discord.say(team.ada, thread, "step aside, thanks", reply_to=aside)
    discord.say(team.ada, thread, "step two")
    discord.say(team.lee, thread, "step three")
    team.wait_for(thread, "third answer")
    answers = [each["content"].split()[0] for each in team.posted(thread, " answer")]
    assert answers == ["first", "second", "third"]
    assert [run["prompt"] for run in team.runs("step ")] == ["step three", "step two", "step one"]


def test_a_refused_mention_opens_no_thread_and_is_answered_in_its_language(team):
    message = team.discord.mention(team.gus, team.channel, "수수료를 올려 줘")
    (refusal,) = team.discord.wait(lambda: team.replies_to(message))
    assert "역할이 없습니다" in refusal["content"]
    assert message["id"] not in team.discord.world.channels


def test_a_channel_of_no_project_and_an_empty_mention_get_a_hint(team):
    elsewhere = team.discord.add_channel("random")
    team.discord.mention(team.ada, elsewhere, "hello")
    team.wait_for(elsewhere, "No project lists")
    team.discord.mention(team.ada, team.channel)
    team.wait_for(team.channel, "Tell me what you need")


def test_other_bots_and_other_threads_are_not_heard(team):
    discord = team.discord
    robot = discord.add_member("robot", discord.world.members[team.lee]["roles"], bot=True)
    chatter = discord.add_thread(team.ada, team.channel, "lunch")
    discord.mention(robot, chatter, "unheard loop")
    discord.say(team.ada, chatter, "unheard chatter")
    discord.say(team.ada, chatter, "unheard file", files=[("menu.zip", b"PK\x03\x04\x00")])
    team.flush(chatter)
    assert len(discord.posted(chatter)) == 1
    assert team.runs("unheard") == []


def test_an_empty_message_with_message_txt_is_its_text(team):
    paste = "긴 붙여넣기 " * 600
    team.model.on("긴 붙여넣기", Say("Read the paste."))
    message = team.discord.mention(team.ada, team.channel, files=[("message.txt", paste.encode())])
    team.wait_for(message["id"], "Read the paste.")
    assert [run["prompt"].strip() for run in team.runs("긴 붙여넣기")] == [paste.strip()]


def test_a_mention_in_a_reply_brings_the_other_message_along(team):
    alerts = team.discord.add_member("alerts", bot=True)
    alert = team.discord.say(alerts, team.channel, embeds=[{"title": "KeyError: 'fee'"}])
    team.model.on("why this alert?", Say("A missing key."))
    message = team.discord.mention(team.ada, team.channel, "why this alert?", reply_to=alert)
    team.wait_for(message["id"], "A missing key.")
    assert team.runs("why this alert?")[0]["prompt"] == "why this alert?"
    assert "KeyError: 'fee'" in team.model.asked("why this alert?")[0].prompt


def test_a_long_answer_arrives_in_balanced_pieces_and_pings_nobody(team):
    answer = f"@everyone <@{team.lee}>\n```py\n" + "print('수수료 🎉')\n" * 132 + "```\n끝"
    thread = team.ask("print a lot", Say(answer))
    team.wait_for(thread, "끝")
    pieces = team.posted(thread, "```py")
    assert len(pieces) == 2
    assert all(length(p["content"]) <= 2000 and p["content"].count("```") == 2 for p in pieces)
    assert sum(piece["content"].count("🎉") for piece in pieces) == 132
    assert not [ping for ping in team.discord.world.pings if ping[1] in ("everyone", team.lee)]


def test_thread_creation_that_succeeds_but_answers_500_gives_one_thread_and_one_run(team):
    fault = team.discord.inject("POST", "/channels/*/messages/*/threads", 500, succeeds=True)
    thread = team.ask("flaky thread", Say("Only once."))
    team.wait_for(thread, "Only once.")
    assert (fault.hits, len(team.runs("flaky thread"))) == (1, 1)
    assert len(team.posted(thread, "Only once.")) == 1


def test_a_thread_that_could_not_be_opened_is_opened_by_its_first_delivery(team):
    team.discord.inject("POST", "/channels/*/messages/*/threads", 503)
    team.wait_for(team.ask("late thread", Say("Here after all.")), "Here after all.")


def test_a_forum_post_is_the_thread_and_its_title_is_part_of_the_request(team):
    post = team.discord.add_post(team.ada, team.forum, "Fees round wrongly", "why?", mention=True)
    eventually(lambda: team.runs("Fees round wrongly"))
    team.wait_for(post, "scripted model")
    assert team.runs("Fees round wrongly")[0]["prompt"] == "Fees round wrongly\n\nwhy?"


def test_an_archived_thread_is_reopened(team):
    thread, status, go_on = team.held("slow archive", Say("Back again."))
    team.discord.archive(thread)
    go_on.set()
    team.wait_for(thread, "Back again.")
    team.discord.wait(lambda: status not in team.discord.posted(thread))


def test_the_answer_for_a_locked_thread_goes_to_its_channel(team):
    thread, _, go_on = team.held("slow lock", Say("Outside the lock."))
    team.discord.archive(thread, locked=True)
    go_on.set()
    team.wait_for(team.channel, "Outside the lock.")


def test_a_locked_private_thread_spills_nothing_and_shows_as_stuck(team):
    private = team.discord.add_thread(team.ada, team.channel, "incident", private=True)
    _, _, go_on = team.held("slow secret", Say("For few eyes."), channel=private)
    team.discord.archive(private, locked=True)
    go_on.set()
    eventually(lambda: team.site.lead.ok("GET", "/v1/status")["stuck_deliveries"])
    assert team.posted(team.channel, "For few eyes.") == []
    team.discord.answer_to(team.discord.slash(team.ada, team.channel, "status"), "Thread is locked")


def test_a_deleted_thread_is_opened_again_for_the_result(team):
    thread, _, go_on = team.held("slow delete", Say("Still delivered."))
    team.discord.delete_thread(thread)
    go_on.set()
    team.wait_for(thread, "Still delivered.")


def test_a_deleted_status_message_stays_deleted_once_the_run_is_over(team):
    thread, status, _ = team.held("slow tidy", Say("Tidy."))
    team.discord.delete(status)
    team.discord.slash(team.ada, thread, "run stop")
    team.wait_for(thread, "Stopped")
    team.discord.say(team.ada, thread, "carry on")
    team.wait_for(thread, "scripted model")
    reference = status["content"].split()[-1]
    assert team.discord.posted(thread, reference) == []


def test_without_the_right_to_open_threads_the_answer_comes_in_the_channel(team):
    team.discord.world.denied.add((team.channel, "create_public_threads"))
    team.ask("no threads here", Say("In the open."))
    team.wait_for(team.channel, "In the open.")
