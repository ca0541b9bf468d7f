import shutil

import pytest

from agent_runtime.demo.model import Say
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines


def test_a_bot_that_was_down_delivers_what_it_owes_and_reads_what_it_missed(team):
    discord = team.discord
    thread, status, go_on = team.held("outlive the bot", Say("Finished alone."))
    refused = discord.mention(team.gus, discord.add_thread(team.gus, team.channel, "mine"), "me?")
    discord.wait(lambda: team.replies_to(refused))
    team.bot.kill()
    go_on.set()
    team.site.lead.result(team.runs("outlive the bot")[0])
    missed = team.ask("missed mention", Say("Caught up."))
    post = discord.add_post(team.ada, team.forum, "Missed post", "look", mention=True)
    discord.say(team.ada, thread, "order: missed")
    discord.forget_nonces()
    slow = discord.inject("GET", f"/channels/{thread}/messages", 503, times=2)
    team.bot.start()
    discord.say(team.ada, thread, "order: live")
    team.wait_for(missed, "Caught up.")
    team.wait_for(post, "scripted model")
    discord.wait(lambda: len(team.posted(thread, "scripted model")) == 2)
    assert slow.hits == 2
    assert [run["prompt"] for run in team.runs("order:")] == ["order: live", "order: missed"]
    assert len(team.posted(thread, "Finished alone.")) == 1
    discord.wait(lambda: status not in discord.posted(thread))
    assert len(team.replies_to(refused)) == 1


def test_a_mention_in_a_new_thread_outlives_a_crash_after_later_requests_in_its_channel(team):
    discord, ada = team.discord, team.ada

    def cursor(place):
        places = team.site.bot.items("/v1/discord/places")
        return next(int(each["cursor"] or 0) for each in places if each["id"] == place)

    eventually(lambda: cursor(team.channel) and cursor(team.forum))
    threads = [
        discord.add_thread(ada, team.channel, "ours"),
        discord.add_post(ada, team.forum, "Ours", "just us"),
    ]
    team.bot.kill()
    for thread in threads:
        team.ask("overtaken mention", Say("Not skipped."), channel=thread)
    discord.mention(team.gus, team.channel, "refused in between")
    discord.mention(ada, team.channel, "overtaking mention")
    unread = [discord.inject("GET", f"/channels/{thread}/messages", None) for thread in threads]
    team.bot.start()
    discord.wait(lambda: all(fault.hits for fault in unread))
    discord.slash(ada, team.channel, "ask", question="overtaking command")
    discord.add_post(ada, team.forum, "Later", "overtaking post", mention=True)
    eventually(lambda: len(team.runs("overtaking")) == 3)
    team.bot.kill()
    team.bot.start()
    for thread in threads:
        team.wait_for(thread, "Not skipped.")
    live = discord.mention(team.gus, team.channel, "and me?")
    eventually(lambda: cursor(team.channel) == int(live["id"]))
    eventually(lambda: cursor(team.forum) > int(threads[1]))
    assert (len(team.runs("overtaken")), len(team.runs("overtaking"))) == (2, 3)


def test_a_bot_killed_between_send_and_ack_sends_each_piece_once(team):
    discord = team.discord
    answer = "\n".join(f"line {n} " + "x" * 90 for n in range(50))
    stuck = discord.inject(
        "POST", "/channels/*/messages", None, succeeds=True, containing="line 25"
    )
    thread = team.ask("three pieces", Say(answer))
    discord.wait(lambda: stuck.hits)
    team.bot.kill()
    discord.forget_nonces()
    for n in range(150):
        discord.say(discord.add_member(f"robot{n}", bot=True), thread, "hours of chatter")
    team.bot.start()
    team.wait_for(thread, "line 49")
    assert [len(team.posted(thread, f"line {n} ")) for n in (0, 25, 49)] == [1, 1, 1]


def test_a_replayed_message_is_one_run_also_across_a_restart(team):
    team.model.on("say it once", Say("Once."))
    message = team.discord.mention(team.ada, team.channel, "say it once")
    team.discord.replay(message)
    team.wait_for(message["id"], "Once.")
    team.bot.kill()
    team.bot.start()
    team.discord.replay(message)
    team.flush(team.channel)
    assert len(team.runs("say it once")) == 1
    assert team.replies_to(message) == []


def test_nothing_is_lost_when_the_gateway_drops(team):
    for resumable in (True, False):
        identifies = team.discord.identifies
        team.discord.drop_gateway(resumable=resumable)
        team.wait_for(team.ask(f"in a gap {resumable}", Say("Heard.")), "Heard.")
        assert team.discord.identifies == identifies + (not resumable)


def test_a_card_and_an_open_modal_outlive_both_processes(team):
    landing, denied = team.land_card("fee of three", 3), team.land_card("fee of four", 4)
    form = team.discord.click(team.lee, denied, "deny")
    team.bot.kill()
    team.site.kill()
    team.bot.start(wait=False)
    identifies = team.discord.identifies
    team.site.start()
    team.discord.wait(lambda: team.discord.identifies > identifies)
    team.discord.click(team.lee, landing, "approve")
    team.discord.submit(team.lee, form, "Too high")
    team.wait_for(landing["channel_id"], "Landed")
    team.wait_for(denied["channel_id"], "Denied by lee: Too high")


def test_when_the_runtime_dies_the_thread_is_told_and_can_resume(team):
    discord = team.discord
    thread, status, go_on = team.held("survive a crash", Say("Second wind."))
    team.site.kill()
    discord.answer_to(discord.click(team.ada, status, "stop"), "runtime is not answering")
    waiting = team.ask("asked in the dark", Say("Kept for you."))
    team.wait_for(team.channel, "as soon as it is back")
    team.site.start()
    go_on.set()
    discord.click(team.ada, team.wait_for(thread, "The runtime stopped during"), "resume")
    team.wait_for(thread, "Second wind.")
    team.wait_for(waiting, "Kept for you.")


@pytest.mark.real_engines
def test_a_session_that_cannot_be_resumed_is_replaced_and_announced_once(team):
    thread = team.ask("remember the walrus", Say("Noted."))
    team.wait_for(thread, "Noted.")
    team.site.stop()
    rollouts = team.site.find("sessions")
    assert rollouts
    for folder in rollouts:
        shutil.rmtree(folder)
    team.site.start()
    team.model.on("which animal?", Say("From the summary."))
    team.discord.say(team.ada, thread, "which animal?")
    team.wait_for(thread, "From the summary.")
    assert len(team.posted(thread, "fresh session")) == 1
    assert "walrus" in team.model.requests[-1].text


def test_a_command_in_a_thread_does_not_hide_a_reply_that_was_missed(team):
    discord, thread = team.discord, team.ask("a thread to come back to", Say("Here."))
    team.wait_for(thread, "Here.")
    team.bot.kill()
    team.model.on("reply before the command", Say("Still heard."))
    discord.say(team.ada, thread, "reply before the command")
    unread = discord.inject("GET", f"/channels/{thread}/messages", None)
    team.bot.start()
    discord.wait(lambda: unread.hits)
    discord.slash(team.ada, thread, "ask", question="command before catching up")
    eventually(lambda: team.runs("command before catching up"))
    team.bot.kill()
    team.bot.start()

    discord.wait_for(thread, "Still heard.", timeout=30)
