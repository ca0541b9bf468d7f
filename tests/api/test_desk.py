"""What the editor's panel needs of the API."""

import pytest

from agent_runtime.demo.model import Ask, Say, Write
from tests.support.runtime import CHANNEL, LEAD_ROLE, MEMBER_ROLE
from tests.support.scripts import edits, plays, reply

pytestmark = pytest.mark.scripted_engines

SITE = {
    "config": {"engines": {"codex": {"models": ["gpt-5.4"]}}},
    "project": {"self_approval": False, "workers": {"kms-api": {"effort": "minimal"}}},
}


def inbox(client):
    return client.ok("GET", "/v1/inbox")


def history(client, run):
    return client.ok("GET", f"/v1/conversations/{run['conversation_id']}/history")


@pytest.mark.both_databases
def test_each_person_gets_what_waits_for_them_and_what_they_may_do(site):
    run = site.lead.run(edits(site, "lead's own"))
    card = site.lead.pending(run)
    external = site.member.ok("POST", "/v1/approvals", {"project": "payments", "title": "Ship?"})
    asking = site.member.run(plays(site, "unsure", Ask("Which?"), Say("Thanks.")))

    assert [(each["id"], each["conversation_id"]) for each in inbox(site.admin)["cards"]] == [
        (card["id"], run["conversation_id"]),
        (external["id"], None),
    ]
    assert [each["id"] for each in inbox(site.lead)["cards"]] == [external["id"]]
    assert [each["run_id"] for each in inbox(site.member)["questions"]] == [asking["id"]]
    assert inbox(site.member)["cards"] == inbox(site.lead)["questions"] == []
    assert inbox(site.outsider) == {
        "caller": {"id": "token:outsider", "name": "outsider"},
        "cards": [],
        "questions": [],
    }
    for client, actions, why in (
        (site.admin, ["approve", "deny", "request-changes"], None),
        (site.lead, ["deny", "request-changes"], "refusal.self_approval"),
        (site.member, ["request-changes"], "refusal.not_an_approver"),
    ):
        (shown,) = history(client, run)["items"][0]["cards"]
        assert (shown["actions"], (shown["cannot_approve"] or {}).get("code")) == (actions, why)

    site.admin.decide(card, "deny").raise_for_status()
    site.admin.decide(external, "deny").raise_for_status()
    site.member.ok("POST", f"/v1/runs/{asking['id']}/cancel")
    site.lead.result(run)
    (ended,) = history(site.admin, run)["items"]
    assert (ended["cards"][0]["actions"], ended["next_steps"]["actions"]) == ([], ["reopen"])
    assert inbox(site.admin)["cards"] == inbox(site.member)["questions"] == []
    path = f"/v1/conversations/{run['conversation_id']}/history"
    assert site.outsider.get(path).status_code == 404


def test_comments_on_lines_become_one_request_and_a_bad_one_leaves_the_card(site):
    content = f"FEE = 2\n# form\x0cfeed\nRATE = 3 {'x' * 300}\n"
    card = site.member.pending(site.member.start(edits(site, "to comment on", content=content)))
    path, file = f"/v1/approvals/{card['id']}/request-changes", "wallet-api/app.py"

    for wrong, cause in (
        ({"line": 9}, "app.py:9, but that file has lines 1 to 4"),
        ({"line": 2, "end_line": 1}, "app.py:2-1"),
        ({"path": "README.md"}, "does not touch README.md"),
        ({"side": "previous"}, "no earlier revision"),
        ({"text": " "}, "text"),
    ):
        comment = {"path": file, "line": 1, "text": "Why?"} | wrong
        refused = site.member.post(path, json={"comments": [comment]})
        assert (refused.status_code, cause in refused.json()["detail"]) == (422, True), refused.text
    assert site.member.post(path, json={}).json()["code"] == "empty_prompt"

    comments = [
        {"path": file, "side": "before", "line": 1, "text": "원래 값은 왜 1이었나요?"},
        {"path": file, "line": 3, "text": "Name the unit."},
    ]
    text = plays(site, "Two things.", Write("app.py", "FEE = 3\n"), Say("Done."))
    run = site.member.wait(site.member.ok("POST", path, {"text": text, "comments": comments}))

    assert run["prompt"] == (
        f"Two things.\n\n{file}:3\n> RATE = 3 …\nName the unit.\n\n"
        f"{file}:1 (before the change)\n> FEE = 1\n원래 값은 왜 1이었나요?"
    )
    assert run["prompt"] in site.model.asked(text)[0].prompts[-1]
    site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")


@pytest.mark.real_engines
def test_a_request_brings_its_model_and_a_selection(site):
    (codex, _) = site.member.ok("GET", "/v1/projects/payments")["engines"]
    assert (codex["models"], codex["efforts"][-1]) == (["gpt-5.5", "gpt-5.4"], "minimal")
    picked = {"relation": "selected", "about": "wallet-api/app.py:1", "text": "FEE = 1"}

    run = site.member.run(
        plays(site, "explain this", Say("A fee.")),
        kind="chat",
        choice={"model": "gpt-5.4", "effort": "low"},
        context={"messages": [picked]},
    )

    (asked,) = site.model.asked("explain this")
    assert (asked.body["model"], asked.body["reasoning"]["effort"]) == ("gpt-5.4", "low")
    assert 'may differ" about="wallet-api/app.py:1">\nFEE = 1\n' in asked.prompts[-1]
    assert history(site.member, run)["items"][0]["selections"] == ["wallet-api/app.py:1"]
    reply(site, run, plays(site, "and as configured", Say("Yes.")), choice={})
    assert site.model.asked("and as configured")[-1].body["model"] == "gpt-5.5"


@pytest.mark.both_databases
def test_a_discord_thread_hears_of_a_request_from_elsewhere_and_becomes_the_most_recent(site):
    origin = {"channel_id": CHANNEL, "thread_id": "444444444444444444"}
    ada = site.person("555555555555555555", MEMBER_ROLE, LEAD_ROLE)
    began = ada.run(plays(site, "in Discord", Say("Hello.")), kind="chat", discord=origin)
    other = site.member.run(plays(site, "apart", Say("Hi.")), kind="chat")

    went_on = reply(site, began, plays(site, "from my desk", Say("Going on.")))

    recent = site.member.items("/v1/conversations", recent=True, limit=2)
    assert [each["id"] for each in recent] == [began["conversation_id"], other["conversation_id"]]
    assert [each["run"]["id"] for each in history(site.member, began)["items"]] == [
        went_on["id"],
        began["id"],
    ]
    notices = []
    while taken := site.bot.ok("POST", "/v1/deliveries/take")["items"]:
        notices += [each["payload"] for each in taken if each["kind"] == "notice"]
    assert notices == [{"code": "asked", "name": "member", "quote": "from my desk"}]
