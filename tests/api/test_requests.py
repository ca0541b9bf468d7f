"""Lists, idempotency keys, questions and a bot's own approvals."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_runtime.demo.model import Say
from tests.support.api import TWO_PROJECTS, ask, park, refused
from tests.support.runtime import CHANNEL, LEAD_ROLE, Client
from tests.support.waiting import eventually

pytestmark = [pytest.mark.both_databases, pytest.mark.scripted_engines]

SITE = {"config": TWO_PROJECTS, "project": {"self_approval": False}}
BODIES = {
    "/v1/runs": {"project": "payments", "kind": "chat", "prompt": "once"},
    "/v1/approvals": {"project": "payments", "title": "once"},
}


def ids(items):
    return [each["id"] for each in items]


def test_pages_are_newest_first_and_steady_while_records_are_added(site):
    both = site.caller("both", "member", "outsider")
    made = [ask(both, project="ledger") for _ in range(5)]
    pages = [both.ok("GET", "/v1/approvals", project="ledger", limit=2)]
    while cursor := pages[-1]["next_cursor"]:
        ask(both, project="ledger")
        pages.append(both.ok("GET", "/v1/approvals", project="ledger", limit=2, cursor=cursor))

    assert [len(page["items"]) for page in pages] == [2, 2, 1]
    assert [each for page in pages for each in ids(page["items"])] == ids(made)[::-1]


@pytest.mark.parametrize("name", ["runs", "conversations", "questions", "audit", "projects"])
def test_every_list_goes_on_from_its_cursor(site, name):
    both, path = site.caller("both", "member", "outsider"), f"/v1/{name}"
    for _ in range(2):
        park(site), ask(both)
    first = both.ok("GET", path, limit=1)
    second = both.items(path, limit=1, cursor=first["next_cursor"])

    assert first["items"] + second == both.items(path)[:2]
    for query in ("limit=0", "limit=201", "cursor=-1", "cursor=" + "9" * 19):
        assert refused(both.get(f"{path}?{query}"), 422).startswith(query.partition("=")[0])


def test_filters_narrow_a_list(site):
    member = site.member
    stopped, waiting = park(site), park(site)
    member.ok("POST", f"/v1/runs/{stopped['id']}/cancel")
    denied, pending = ask(member), ask(member)
    site.lead.decide(denied, "deny").raise_for_status()

    assert ids(member.items("/v1/runs", state="finished", limit=1)) == [stopped["id"]]
    assert member.items("/v1/runs", conversation_id=waiting["conversation_id"]) == [waiting]
    assert member.items("/v1/runs", kind="write") == member.items("/v1/runs", worker="x") == []
    assert ids(member.items("/v1/approvals", state="denied", limit=1)) == [denied["id"]]
    assert member.items("/v1/approvals", state="pending", kind="external", limit=1) == [pending]
    assert member.items("/v1/approvals", kind="land") == []
    assert member.items("/v1/questions", state="closed")[0]["run_id"] == stopped["id"]
    assert {e["subject"] for e in member.items("/v1/audit", subject=denied["id"])} == {denied["id"]}
    assert refused(member.get("/v1/runs?state=done"), 422).startswith("state: ")


def keyed(client, path, key, **changes):
    return client.post(path, json=BODIES[path] | changes, headers={"Idempotency-Key": key})


@pytest.mark.parametrize("path", BODIES)
def test_a_key_makes_one_record_however_many_race(site, path):
    before = ids(site.member.items(path, limit=200))
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: keyed(site.member, path, f"race {path}"), range(8)))
    answers.append(keyed(site.member, path, f"race {path}"))

    (made,) = {answer.raise_for_status().json()["id"] for answer in answers}
    assert ids(site.member.items(path, limit=200)) == [made, *before]


@pytest.mark.parametrize("path", BODIES)
def test_a_key_belongs_to_one_body_and_one_caller(site, path):
    key, other = f"key {path}", {"prompt" if path == "/v1/runs" else "title": "twice"}
    first = keyed(site.member, path, key).json()

    refused(keyed(site.member, path, key, **other), 409, "key_reused")
    assert keyed(site.lead, path, key).json()["id"] != first["id"]
    assert keyed(site.member, path, key.upper()).json()["id"] != first["id"]


def test_a_refused_request_does_not_use_up_its_key(site):
    refused(keyed(site.member, "/v1/runs", "second try", worker="nobody"), 422)

    assert keyed(site.member, "/v1/runs", "second try").status_code == 201


def test_a_repeat_shows_nothing_to_a_caller_who_has_left_the_project(site):
    keyed(site.member, "/v1/runs", "left").raise_for_status()
    with Client(site.url, site._issue("member", ["outsider"])) as replaced:
        refused(keyed(replaced, "/v1/runs", "left"), 404)


def test_an_answer_picks_the_worker_and_the_run_goes_on(site):
    site.model.on("who does this", Say("Nothing to change."))
    run = park(site, "who does this")
    (question,) = site.member.items("/v1/questions", run_id=run["id"])
    path = f"/v1/questions/{question['id']}/answer"

    refused(site.member.post(path, json={"answers": ["nobody"]}), 422)
    site.member.ok("POST", path, {"answers": ["kms-api"]})

    assert site.member.wait(run)["scope"]["writeAllowlist"] == ["kms-api/**"]
    refused(site.member.post(path, json={"answers": ["kms-api"]}), 409, "settled")


def test_an_external_approval_is_shown_in_the_channel_and_its_answer_wakes_the_asker(site):
    approval = ask(site.admin, "1.4.2 배포할까요?", details=f"With {site.env['MODEL_KEY']}")

    def shown():
        taken = site.bot.ok("POST", "/v1/deliveries/take", wait=5)["items"]
        return [each for each in taken if each["payload"].get("approval_id") == approval["id"]]

    (parcel,) = eventually(shown)
    assert (parcel["place"]["channel_id"], parcel["run"]) == (CHANNEL, None)
    assert parcel["approval"]["details"]["title"] == "1.4.2 배포할까요?"
    assert site.env["MODEL_KEY"] not in str(parcel)

    path = f"/v1/approvals/{approval['id']}"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(site.admin.ok, "GET", path, wait=100)
        assert site.admin.ok("GET", path, wait=0.05)["state"] == "pending"
        refused(site.member.decide(approval), 403, "not_an_approver")
        refused(site.admin.decide(approval), 403, "self_approval")
        site.person("42", LEAD_ROLE).decide(approval, reason="좋아요").raise_for_status()
        settled = waiting.result()

    assert settled["state"] == "approved"
    assert [(v["voter"]["id"], v["reason"]) for v in settled["votes"]] == [("discord:42", "좋아요")]
    refused(site.lead.decide(approval, "deny"), 409, "settled")


def test_an_external_approval_that_nobody_answers_expires(site):
    approval = ask(site.member, expires_in=0.1)

    assert site.member.ok("GET", f"/v1/approvals/{approval['id']}", wait=100)["state"] == "expired"
    refused(site.lead.decide(approval), 409, "settled")


def test_a_bot_cannot_raise_any_other_kind(site):
    forged = {"project": "payments", "title": "x", "kind": "land"}

    assert refused(site.member.post("/v1/approvals", json=forged), 422).startswith("kind: ")


def test_an_empty_filter_is_no_filter(site):
    made = ask(site.member)
    blank = dict.fromkeys(["project", "run_id", "state", "kind", "cursor", "limit"], "")
    for name in ("approvals", "runs", "conversations", "questions", "audit", "schedules"):
        path = f"/v1/{name}"
        assert site.member.items(path, **blank) == site.member.items(path)
    assert made["id"] in ids(site.member.items("/v1/approvals", run_id="", state="pending"))
    assert made["id"] not in ids(site.member.items("/v1/approvals", run_id="", state="denied"))
