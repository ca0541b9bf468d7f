"""The agent hears what a person in the thread would."""

import pytest

from agent_runtime.demo.model import Ask, Say
from tests.support.heard import said, tags
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def prompt_after(team, marker, send):
    """The prompt that `send` leads to, once its answer is in."""
    team.model.on(marker, Say(f"Heard {marker[::-1]}"))
    thread = send()
    team.wait_for(thread if isinstance(thread, str) else thread["channel_id"], marker[::-1])
    return team.model.asked(marker)[0].prompt


def reads_of(team, thread):
    calls = team.discord.calls
    return sum(c.method == "GET" and c.path == f"/channels/{thread}/messages" for c in calls)


def test_a_post_is_heard_from_its_start_and_then_only_what_is_new(team):
    discord, ada, lee = team.discord, team.ada, team.lee
    post = discord.add_post(lee, team.forum, "Refund is off by one", "It rounds down")
    files = [("trace.log", b"KeyError: krw\n"), ("clip.bin", bytes(range(256)))]
    discord.say(team.gus, post, f"<@{lee}> see <#{team.channel}>, `<@{lee}>`\0", files=files)
    first = prompt_after(team, "fix it", lambda: discord.mention(ada, post, f"fix it, <@{lee}>?"))

    assert said(first) == [
        ("lee", "It rounds down"),
        ("gus", f"@lee see #payments, `<@{lee}>`"),
        ("ada", "fix it, @lee?"),
    ]
    title, member, outsider, _ = tags(first)
    assert title["title"] == "Refund is off by one"
    assert (member["who"], outsider["who"]) == (
        "a member of the project",
        "not a member of the project",
    )
    assert outsider["files_not_shown"] == "clip.bin"
    assert outsider["files"] in first.partition("Attached:")[2]
    assert team.runs("fix it")[0]["prompt"] == "fix it, @lee?"

    answer, reads = team.posted(post, "Heard")[0], reads_of(team, post)
    plain = prompt_after(team, "and USD", lambda: discord.say(lee, post, "and USD"))
    assert (said(plain), reads_of(team, post)) == ([("lee", "and USD")], reads)

    discord.say(lee, post, f"<@{ada}> before the restart")
    team.bot.kill()
    discord.say(ada, post, f"<@{lee}> my key is {TOKEN}")
    team.bot.start()
    later = prompt_after(team, "with B", lambda: discord.say(ada, post, "with B", reply_to=answer))
    assert said(later) == [
        ("lee", "@ada before the restart"),
        ("ada", "@lee my key is [masked]"),
        ("Simdeong", "Heard ti xif"),
        ("ada", "with B"),
    ]


def test_a_command_hears_a_thread_and_the_message_that_opened_it(team):
    discord = team.discord
    opening = discord.say(team.lee, team.channel, "Should we drop the cache?")
    with discord.changed:
        thread = discord.world.add_thread(team.channel, "Cache", team.lee, opening["id"])
    discord.say(team.ada, thread, "It hides stale fees")

    def ask():
        discord.slash(team.ada, thread, "ask", question=f"is <@{team.gus}> right")
        return thread

    assert said(prompt_after(team, "is @gus right", ask)) == [
        ("lee", "Should we drop the cache?"),
        ("ada", "It hides stale fees"),
        ("ada", "is @gus right"),
    ]


def test_a_thread_that_discord_will_not_show_does_not_stop_the_request(team):
    thread = team.discord.add_thread(team.lee, team.channel, "Unreadable")
    team.discord.say(team.lee, thread, "missed at first")
    team.discord.inject("GET", f"/channels/{thread}/messages", 403)
    first = prompt_after(team, "try one", lambda: team.discord.mention(team.ada, thread, "try one"))
    assert "earlier messages could not be read" in first
    second = prompt_after(team, "try two", lambda: team.discord.say(team.ada, thread, "try two"))
    assert ("lee", "missed at first") in said(second)
    assert "try one" not in second


def test_links_are_followed_only_into_places_that_are_no_more_private(team):
    discord = team.discord
    general, staff = discord.add_channel("general"), discord.add_channel("staff")
    discord.hide(staff, team.gus)
    private = discord.add_thread(team.ada, team.channel, "incident", private=True)
    places = {general: "for anyone", staff: "not for gus", private: "for few"}
    links = [discord.link(discord.say(team.lee, place, text)) for place, text in places.items()]
    text = f"see these {' '.join(links)}"
    thread = discord.mention(team.ada, team.channel, text)["id"]

    team.wait_for(thread, "Linked messages that the agent does not get: 2")
    prompt = eventually(lambda: team.model.asked("see these"))[0].prompt
    assert said(prompt) == [("lee", "for anyone"), ("ada", text)]
    assert "not shown: 2" in prompt


def test_a_forwarded_alert_comes_with_its_comment_and_notes_go_to_the_thread(team):
    discord = team.discord
    robot, alerts = discord.add_member("monitor", bot=True), discord.add_channel("alerts")
    button = {"type": 2, "style": 5, "label": "Open", "url": "https://status.example/1"}
    section = {"type": 9, "components": [{"type": 10, "content": "p99 9s"}], "accessory": button}
    box = {"type": 17, "components": [{"type": 10, "content": "Checkout is down"}, section]}
    discord.forward(team.ada, team.channel, discord.say_in_components(robot, alerts, [box]))
    files = [("env.txt", f"key={TOKEN}\n".encode())]
    thread = discord.mention(team.ada, team.channel, "whence", files=files)["id"]

    team.wait_for(thread, "env.txt")
    assert team.posted(team.channel, "env.txt") == []
    assert said(eventually(lambda: team.model.asked("whence"))[0].prompt) == [
        ("unknown", "Checkout is down\np99 9s\nOpen: https://status.example/1"),
        ("ada", "whence"),
    ]

    team.wait_for(thread, "scripted model")
    embeds, log = [{"title": "Error rate"}], [("app.log", b"pool exhausted\n")]
    alert = discord.say(robot, alerts, embeds=embeds, files=log)
    prompt = prompt_after(team, "pool exhausted", lambda: discord.forward(team.lee, thread, alert))
    assert said(prompt) == [("unknown", "Error rate"), ("lee", "")]

    discord.say(team.lee, thread, f"<@{team.ada}> here is the dump")
    dump = discord.say(robot, alerts, files=[("core.bin", bytes(range(256)))])
    forward = discord.forward(team.lee, thread, dump)
    (refusal,) = discord.wait(lambda: team.replies_to(forward))
    assert "core.bin" in refusal["content"]
    assert "goes on" not in refusal["content"]


def test_a_mention_added_by_an_edit_starts_exactly_one_run(team):
    discord, bot = team.discord, f"<@{team.discord.world.bot}>"
    message = discord.say(team.ada, team.channel, "forgot to call")
    discord.edit(message, "forgot to call, typo")
    discord.edit(message, f"{bot} forgot to call")
    discord.edit(message, f"{bot} forgot to call twice")
    team.wait_for(message["id"], "scripted model")
    team.bot.kill()
    team.bot.start()
    discord.edit(message, f"{bot} forgot to call thrice")
    team.flush(team.channel)
    assert [run["prompt"] for run in team.runs("forgot to call")] == ["forgot to call"]


def test_quick_lines_are_one_more_turn(team):
    discord = team.discord
    thread, _, go_on = team.held("line one", Say("Go on."))
    team.model.on("line four", Say("All of it."))
    discord.say(team.ada, thread, "line two")
    discord.say(team.lee, thread, f"<@{team.ada}> mind the refunds")
    discord.say(team.ada, thread, "line three", files=[("a.log", b"third file\n")])
    discord.say(team.ada, thread, "line four")
    eventually(lambda: team.runs("line four"))
    go_on.set()

    team.wait_for(thread, "All of it.")
    (turn,) = team.model.asked("line two")
    assert said(turn.prompt) == [
        ("lee", "@ada mind the refunds"),
        ("ada", "line two\nline three\nline four"),
    ]
    assert "third file" in turn.prompt


def test_only_a_message_that_is_meant_for_a_question_answers_it(team):
    discord = team.discord
    thread = team.ask("an older matter", Say("An older answer."))
    older = team.wait_for(thread, "An older answer.")
    team.model.on("round it", Ask("Round how?"), Say("Rounded."))
    discord.say(team.ada, thread, "round it")
    card = team.wait_for(thread, "Round how?")
    team.flush(thread)

    discord.say(team.ada, thread, "about that one", reply_to=older)
    discord.say(team.lee, thread, f"what do you think, <@{team.ada}>?")
    discord.forward(team.ada, thread, older)
    discord.say(team.lee, thread, f"half even, as <@{team.ada}> said", reply_to=card)

    team.wait_for(thread, "Rounded.")
    discord.wait(lambda: "↳ half even, as @ada said" in card["content"])
    assert f"Answered by <@{team.lee}>" in card["content"]
    assert team.runs("about that one")
    assert team.runs("what do you think")
