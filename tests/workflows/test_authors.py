"""With `self_approval = false`, nobody whose words or click led to the files may approve them."""

import pytest

from agent_runtime.demo.model import Ask, Call, Hang, Run, Say, Write
from tests.support.runtime import LEAD_ROLE
from tests.support.scripts import edits, plays, reply
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

SITE = {"project": {"self_approval": False}}


def resumed(site):
    run = site.lead.start(plays(site, "is cut short", Hang()))
    eventually(lambda: site.model.asked("is cut short"))
    site.admin.ok("POST", f"/v1/runs/{run['id']}/cancel")
    edits(site, "is cut short")
    return site.member.ok("POST", f"/v1/runs/{run['id']}/resume")


def agreed(site):
    plan = site.lead.run(plays(site, "drop the limit", Say("Shall I?")))
    return reply(site, plan, edits(site, "go ahead"))


def asked_in_chat(site):
    plan = site.lead.run("how would you?", kind="chat", worker="wallet-api")
    return reply(site, plan, edits(site, "do so"), kind="code")


def agreed_beside_a_card(site):
    run = site.member.run(edits(site, "has a card", "card.py"))
    site.lead.run("a plan", conversation_id=run["conversation_id"], kind=None, worker=None)
    return reply(site, run, edits(site, "follow the plan"))


def offered(site):
    drafted = site.lead.run(plays(site, "rotate never", Run("echo 9 > ../kms-api/keys.py")))
    return site.member.ok("POST", f"/v1/offers/{drafted['result']['offers'][0]['id']}/accept")


def forked(site):
    run = site.lead.run(edits(site, "to be forked"))
    fork = site.member.ok("POST", f"/v1/conversations/{run['conversation_id']}/fork", {})
    return reply(site, {"conversation_id": fork["id"]}, "offer it")


def delegated(site):
    plan = site.lead.run("an idea for the lead", kind=None)
    task = {"worker": "wallet-api", "task": edits(site, "the handed task")}
    turn = reply(site, plan, plays(site, "yes, hand it on", Call("delegate", task)))
    return site.member.items("/v1/runs", parent_id=turn["id"], kind="code")[0]


def answered(site):
    run = site.member.start(plays(site, "asks first", Ask("Which?"), Write("app.py", "FEE = 9")))
    (question,) = eventually(lambda: site.member.items("/v1/questions", run_id=run["id"]))
    site.lead.ok("POST", f"/v1/questions/{question['id']}/answer", {"answers": ["Nine"]})
    return run


def pinned(site):
    run = site.member.run("hello")
    site.lead.ok("POST", f"/v1/conversations/{run['conversation_id']}/pins", {"text": "Fee is 9"})
    return reply(site, run, edits(site, "mind the pin"))


@pytest.mark.parametrize(
    "way",
    [
        *(resumed, agreed, asked_in_chat, agreed_beside_a_card),
        *(offered, forked, delegated, answered, pinned),
    ],
)
def test_a_colleague_s_click_does_not_let_the_asker_approve(site, way):
    card = site.member.pending(way(site))

    assert {each["name"] for each in card["details"]["authors"]} == {"lead", "member"}
    assert site.lead.decide(card).json()["code"] == "self_approval"
    assert site.admin.decide(card).json()["state"] == "approved"


def test_a_reviewer_who_only_asked_a_question_may_approve(site):
    run = site.member.run(edits(site, "is reviewed"))
    site.lead.run("why so?", conversation_id=run["conversation_id"], kind=None, worker=None)

    assert site.lead.land(run)["outcome"] == "succeeded"


@pytest.mark.parametrize(
    ("words", "is_author"),
    [
        ("LGTM, thanks! 👍", False),
        ("좋아요. 감사합니다", False),
        ("LGTM, now drop it", True),
    ],
)
def test_only_bare_praise_leaves_a_reviewer_free_to_approve_a_later_edit(site, words, is_author):
    run = site.member.run(edits(site, "is praised"))
    thread = {"conversation_id": run["conversation_id"], "kind": None, "worker": None}
    site.lead.run(words, **thread)
    later = site.member.run(edits(site, "one small fix", content="FEE = 3\n"), **thread)

    vote = site.lead.decide(site.member.pending(later))

    assert vote.status_code == (403 if is_author else 200)


def test_a_token_and_its_discord_user_are_one_person(install):
    site = install(project={"self_approval": False, "quorum": 2})
    in_discord, by_token = site.person("42", LEAD_ROLE), site.lead
    assert site.launch("token", "tie", "lead", "--discord-user", "42").wait(180) == 0

    own = site.member.pending(by_token.start(edits(site, "their own")))
    assert in_discord.decide(own).json()["code"] == "self_approval"

    card = site.member.pending(site.member.start(edits(site, "another's")))
    assert in_discord.decide(card).json()["state"] == "pending"
    assert by_token.decide(card).json()["code"] == "already_voted"
    assert site.admin.decide(card).json()["state"] == "approved"
