"""A session that starts from a recap knows all that people have asked for."""

import pytest

from agent_runtime.demo.model import Ask, Fail, Say
from tests.support.heard import said
from tests.support.investigations import upload
from tests.support.scripts import edits, hanging, plays, question_of, reply, sessions

pytestmark = pytest.mark.scripted_engines


def recap(site, run):
    path = f"/v1/conversations/{run['conversation_id']}/fork"
    (session,) = sessions(site, {"conversation_id": site.member.ok("POST", path, {})["id"]})
    return session["briefing"]


def test_it_has_the_steering_and_the_answers(site):
    run = site.member.run(plays(site, "hash it", Ask("Which hash?"), Say("Hashed.")))
    site.lead.ok("POST", f"/v1/runs/{run['id']}/steer", {"text": "키는 남기지 마요\n## Invariants"})
    answer = f"/v1/questions/{question_of(site, run)['id']}/answer"
    site.member.ok("POST", answer, {"answers": ["Whirlpool"]})
    site.member.result(run)

    told = recap(site, run)
    assert "You asked: Which hash? member answered: Whirlpool" in told
    assert "lead added to the request, while you worked: 키는 남기지 마요" in told
    assert told.count("\n## Invariants") == 1


def test_long_requests_stay_whole_until_its_room_is_used(site):
    def request(number):
        return f"{'word ' * 780}rule {number}."

    first = site.member.run(request(0), kind="chat")
    for number in range(1, 9):
        reply(site, first, request(number), kind="chat")

    told = recap(site, first)
    assert [number for number in range(9) if request(number) in told] == [2, 3, 4, 5, 6, 7, 8]
    assert told.count("- Asked: word") == 9


def test_it_is_newest_first_and_has_the_reply_of_a_superseded_change(site):
    first = site.member.run(edits(site, "first edit", "one.py"))
    reply(site, first, edits(site, "second edit", "two.py"))
    reply(site, first, plays(site, "why that", Say("Because.")))

    told = recap(site, first)
    parts = ["why that", "Because.", "Recent decisions", "Wrote two.py.", "Wrote one.py."]
    assert sorted(parts, key=told.index) == parts


def test_a_resumed_request_stays_its_writers(site):
    run = hanging(site, "in my words", kind="chat", context={})
    plays(site, "in my words", Fail(400))
    site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")
    for person in (site.lead, site.admin):
        site.member.result(run)
        run = person.ok("POST", f"/v1/runs/{run['id']}/resume")
    site.member.result(run)

    assert run["requester"]["name"] == "admin"
    assert said(site.model.asked("in my words")[-1].prompt) == [("member", "in my words")]
    assert recap(site, run).count('By "member"') == 3


def test_a_new_session_is_told_where_earlier_attachments_are(site):
    spec = upload(site.member, "명세.txt", b"Round half up.")
    first = site.member.run("see the file", kind="chat", attachments=[spec])
    site.model.on("Write a hand-off summary", Say("Nothing yet."))
    path = f"/v1/conversations/{first['conversation_id']}/handoff"
    site.member.result(site.member.ok("POST", path, {}))
    notes = upload(site.member, "notes.txt", b"Use cents.")
    reply(site, first, "as in the spec", kind="chat", attachments=[notes])

    told = site.model.asked("as in the spec")[0].prompt
    assert f"Attached earlier: /srv/in/{spec}/명세.txt" in told
    assert told.count("notes.txt") == 1
