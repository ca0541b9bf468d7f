"""Tokens, and what each of them sees."""

import hashlib
from datetime import timedelta

import pytest

from agent_runtime.core.schema import now
from agent_runtime.demo.model import Say, Write
from agent_runtime.tokens.store import tokens
from tests.support.api import TWO_PROJECTS, ask, listening, park, refused, through
from tests.support.databases import plain_engine
from tests.support.runtime import CHANNEL, LEAD_ROLE, MEMBER_ROLE, Client

pytestmark = [pytest.mark.both_databases, pytest.mark.scripted_engines]

SITE = {"config": TWO_PROJECTS}


@pytest.fixture(scope="module")
def ids(site):
    """One of each kind of record, in `payments`."""
    site.model.on("raise the fee", Write("app.py", "FEE = 2\n"), Say("Raised."))
    site.model.on("write notes", Write("notes.md", "# Notes\n"), Say("Written."))
    asking = park(site)
    callback = {"conversation_id": asking["conversation_id"]}
    writing = site.member.start("write notes", kind="write", topic="notes", paths=["notes.md"])
    run = site.member.start("raise the fee", callback=callback)
    assert site.member.result(writing)["outcome"] == "succeeded"
    return {
        "run": run["id"],
        "writing": writing["id"],
        "conversation": run["conversation_id"],
        "approval": site.member.pending(run)["id"],
        "question": site.member.items("/v1/questions", run_id=asking["id"])[0]["id"],
    }


def test_lists_hold_only_the_callers_projects(site, ids):
    ask(site.outsider, project="ledger")
    for name in ("runs", "approvals", "questions", "conversations", "audit", "projects"):
        key = "name" if name == "projects" else "project"

        assert {each[key] for each in site.member.items(f"/v1/{name}")} == {"payments"}
        assert {each[key] for each in site.outsider.items(f"/v1/{name}")} <= {"ledger"}
        assert site.outsider.items(f"/v1/{name}", project="payments") == []
    assert site.outsider.items("/v1/runs", conversation_id=ids["conversation"]) == []
    assert site.member.ok("GET", "/v1/status")["runs"]["awaiting_approval"] == 1
    assert set(site.outsider.ok("GET", "/v1/status")["runs"].values()) == {0}


@pytest.mark.parametrize(
    "path",
    [
        "runs/{run}",
        "runs/{run}/diff",
        "runs/{run}/transcript",
        "runs/{run}/receipt",
        "runs/{writing}/artifacts/notes.md",
        "runs/{writing}/artifacts.zip",
        "runs/{writing}/artifact-link",
        "approvals/{approval}",
        "questions/{question}",
        "conversations/{conversation}",
    ],
)
def test_another_projects_record_looks_like_a_wrong_id(site, ids, path):
    real, wrong = f"/v1/{path.format(**ids)}", f"/v1/{path.format(**dict.fromkeys(ids, 'x'))}"

    assert site.member.get(real).raise_for_status().content
    assert refused(site.outsider.get(real), 404) == refused(site.outsider.get(wrong), 404)


def test_an_outsider_can_change_nothing(site, ids):
    attempts = [
        ("runs", {"project": "payments", "prompt": "x"}, 403),
        ("runs", {"conversation_id": ids["conversation"], "prompt": "x"}, 404),
        ("runs/{run}/cancel", None, 404),
        ("runs/{run}/resume", None, 404),
        ("runs/{run}/steer", {"text": "x"}, 404),
        ("approvals", {"project": "payments", "title": "x"}, 403),
        ("approvals/{approval}/decision", {"decision": "deny"}, 403),
        ("conversations/{conversation}/fork", None, 404),
        ("conversations/{conversation}/handoff", None, 404),
        ("conversations/{conversation}/pins", {"text": "x"}, 404),
    ]
    for path, body, status in attempts:
        refused(site.outsider.post(f"/v1/{path.format(**ids)}", json=body), status)
    answer = {"answers": ["kms-api"]}

    assert site.outsider.post(
        f"/v1/questions/{ids['question']}/answer", json=answer
    ).is_client_error
    assert site.member.ok("GET", f"/v1/runs/{ids['run']}")["state"] == "awaiting_approval"


def test_the_stream_holds_only_the_callers_projects(site, ids):
    with listening(site.outsider, after=0) as events:
        ask(site.member)
        seen = through(events, ask(site.outsider, project="ledger"))

    assert {event["project"] for event in seen} == {"ledger"}


def test_only_the_bots_token_speaks_for_a_discord_user(site):
    claim = {"X-Discord-User": "42", "X-Discord-Roles": LEAD_ROLE}
    origin = {"prompt": "x", "discord": {"channel_id": CHANNEL, "thread_id": "7"}}

    refused(site.admin.get("/v1/runs", headers=claim), 403)
    refused(site.admin.post("/v1/runs", json=origin), 403)
    refused(site.admin.post("/v1/deliveries/take"), 403)
    refused(site.person("42", LEAD_ROLE).post("/v1/deliveries/take"), 403)
    assert ask(site.person("42", MEMBER_ROLE))["requester"]["id"] == "discord:42"
    assert site.person("43").items("/v1/projects") == []


def test_the_bot_as_itself_can_neither_start_nor_approve(site):
    refused(site.bot.post("/v1/runs", json={"project": "payments", "prompt": "x"}), 403)
    refused(site.bot.decide(ask(site.member)), 403, "not_an_approver")


def test_a_token_named_bot_is_not_the_bot(site):
    with Client(site.url, site._issue("bot", ["member"])) as namesake:
        refused(namesake.post("/v1/deliveries/take"), 403)


def test_only_a_tokens_hash_is_kept_or_shown(site):
    secret = site.member.token
    with plain_engine(site.database_url).connect() as conn:
        row = conn.execute(tokens.select().filter_by(name="member")).one()
    shown = site.admin.get("/v1/tokens").text + site.admin.get("/v1/audit").text

    assert row.hash == hashlib.sha256(secret.encode()).hexdigest()
    assert row.id in shown
    assert secret not in f"{row} {shown}"
    assert row.hash not in shown


def test_an_admin_lists_and_revokes_tokens(site):
    leaving = site.caller("leaving", "member")
    (token,) = [each for each in site.admin.items("/v1/tokens") if each["name"] == "leaving"]
    refused(leaving.get("/v1/tokens"), 403, "not_an_admin")
    refused(site.lead.delete(f"/v1/tokens/{token['id']}"), 403, "not_an_admin")

    site.admin.ok("DELETE", f"/v1/tokens/{token['id']}")

    assert "revoked" in refused(leaving.get("/v1/runs"), 401)
    refused(site.admin.delete(f"/v1/tokens/{token['id']}"), 404)
    revoked, issued = site.admin.items("/v1/audit", subject=token["id"])
    assert (revoked["action"], revoked["actor"]["name"]) == ("token.revoked", "admin")
    assert issued["details"]["roles"] == ["member"]
    assert site.lead.items("/v1/audit", subject=token["id"]) == []


def test_a_token_works_until_it_expires(site):
    client = site.caller("passing", "member")

    def get_with_expiry(hours):
        with plain_engine(site.database_url).begin() as conn:
            expiry = {"expires_at": now() + timedelta(hours=hours)}
            conn.execute(tokens.update().filter_by(name="passing"), expiry)
        return client.get("/v1/runs")

    assert get_with_expiry(1).status_code == 200
    assert "expired" in refused(get_with_expiry(-1), 401)
