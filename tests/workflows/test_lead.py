"""The lead reads, and hands work on with no more rights than the person it serves."""

import threading

import pytest

from agent_runtime.demo.model import Call, Hold, Run, Say, Write
from agent_runtime.workflows.lead import MOST_CHILDREN
from tests.support.runtime import WORKERS
from tests.support.scripts import edits, plays
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

SITE = {
    "config": {
        "projects": {
            "cautious": {"repo": "origin.git", "auto_delegate": False, "workers": WORKERS},
            "direct": {"repo": "origin.git", "default_worker": "kms-api", "workers": WORKERS},
            "mixed": {
                "repo": "origin.git",
                "lead": {"model": "gpt-5.5", "effort": "low"},
                "workers": WORKERS | {"wallet-api": WORKERS["wallet-api"] | {"engine": "claude"}},
            },
        }
    }
}


def mention(site, prompt, **fields):
    return site.member.run(prompt, kind=None, **fields)


def delegate(worker, task):
    return Call("delegate", {"worker": worker, "task": task})


def children(site, run, kind="code"):
    return site.member.items("/v1/runs", parent_id=run["id"], kind=kind)


@pytest.mark.both_databases
@pytest.mark.real_engines
def test_tasks_run_side_by_side_and_report_back(site):
    both_started = threading.Event()
    for name in ("wallet", "kms"):
        site.model.on(f"{name} part", Hold(both_started), Write("part.py", "x = 1"), Say("Made."))
    site.model.on("Result of", Say("One part has landed."))
    tasks = delegate("wallet-api", "wallet part"), delegate("kms-api", "kms part")
    lead = mention(site, plays(site, "split this", Run("echo x > README.md"), *tasks))

    assert (lead["kind"], lead["result"]["changed_files"]) == ("chat", [])
    eventually(lambda: site.model.asked("wallet part") and site.model.asked("kms part"))
    both_started.set()
    kms, wallet = children(site, lead)
    assert wallet["requester"] == lead["requester"]
    assert wallet["scope"]["writeAllowlist"] == ["wallet-api/**"]

    commit = site.lead.land(wallet)["commit"]
    (report,) = children(site, lead, "chat")
    assert site.member.result(report)["summary"] == "One part has landed."
    assert commit in site.model.asked("Result of")[-1].prompt
    assert site.member.pending(kms)


def test_the_lead_cannot_invent_a_worker_or_a_scope(site):
    wider = Call("delegate", {"worker": "kms-api", "task": "wider", "writeAllowlist": ["**"]})
    lead = mention(site, plays(site, "overreach", delegate("root", "all"), wider))

    assert "not one of" in site.model.asked("overreach")[-1].tool_outputs[0]
    assert [run["scope"]["writeAllowlist"] for run in children(site, lead)] == [["kms-api/**"]]


def test_a_question_in_the_leads_thread_cannot_start_work(site):
    lead = mention(site, "hello")
    prompt = plays(site, "only asking", delegate("kms-api", "sneak"))
    asked = site.member.run(prompt, kind="chat", conversation_id=lead["conversation_id"])

    assert children(site, asked) == []
    assert "only answers" in site.model.asked("only asking")[-1].tool_outputs[0]


@pytest.mark.both_databases
def test_without_auto_delegate_a_person_starts_the_task(site):
    task = delegate("wallet-api", edits(site, "offered task"))
    lead = mention(site, plays(site, "be cautious", task), project="cautious")
    assert children(site, lead) == []

    started = site.lead.ok("POST", f"/v1/offers/{lead['result']['offers'][0]['id']}/accept")

    assert started["requester"]["name"] == "lead"
    assert site.lead.pending(started)["kind"] == "land"


def test_a_default_worker_takes_mentions_and_otherwise_code_needs_a_name(site):
    assert mention(site, "straight to it", project="direct")["worker"] == "kms-api"

    refused = site.member.post(
        "/v1/runs", json={"project": "payments", "kind": "code", "prompt": "x"}
    )
    assert (refused.status_code, refused.json()["workers"]) == (422, ["wallet-api", "kms-api"])


@pytest.mark.real_engines
def test_a_codex_lead_delegates_to_a_claude_worker(site):
    task = delegate("wallet-api", edits(site, "for claude", "/srv/ws/wallet-api/by_claude.py"))
    (child,) = children(site, mention(site, plays(site, "mix engines", task), project="mixed"))

    assert site.lead.land(child)["changed_files"] == ["wallet-api/by_claude.py"]
    assert site.model.asked("for claude")[0].model.startswith("claude")
    assert site.model.asked("mix engines")[0].body["reasoning"]["effort"] == "low"


@pytest.mark.both_databases
def test_a_lead_that_keeps_delegating_is_stopped(site):
    site.model.on("endless errand", Say("Nothing to do."))
    again = delegate("kms-api", "endless errand")
    site.model.on("Its request: endless errand", again)
    lead = mention(site, plays(site, "never satisfied", again))

    eventually(lambda: "One request may start" in site.model.requests[-1].text, 200)
    assert len(children(site, lead)) == MOST_CHILDREN


@pytest.mark.both_databases
def test_a_lead_that_hears_back_cannot_act_for_a_revoked_token(site):
    task = delegate("wallet-api", edits(site, "before the revocation"))
    site.model.on("Its request: before the revocation", delegate("kms-api", "after it"))
    lead = site.caller("leaver", "member").run(plays(site, "on my way out", task), kind=None)
    (child,) = children(site, lead)
    site.admin.ok("DELETE", "/v1/tokens/leaver")
    site.lead.land(child)

    site.member.result(children(site, lead, "chat")[0])
    assert "has been revoked" in site.model.asked("Its request: before")[-1].tool_outputs[0]
    assert len(children(site, lead)) == 1
