"""Plan first, through the API."""

from datetime import timedelta

import httpx
import pytest

from agent_runtime.core.schema import now
from agent_runtime.demo.model import Answer, Call, Run, Say, Write
from tests.support.api import refused
from tests.support.heard import said
from tests.support.runtime import installed
from tests.support.scripts import describes, edits, plays, reply, restart
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

STEPS = ["Raise the fee.", "Test it."]
GO = "started this plan"
CLAUDE = {"engine": "claude"}


def proposes(*paths, title="Raise the fee"):
    named = list(paths or ["wallet-api/app.py"])
    return Call("propose_plan", {"title": title, "steps": STEPS, "paths": named})


def planned(site, marker, *paths, **fields):
    """A run that waits for its plan to be started, and that plan. Its title is the marker."""
    prompt = plays(site, f"{marker}?", proposes(*paths, title=marker), Say("Here is my plan."))
    run = site.member.run(prompt, **{"plan": True} | fields)
    return run, site.member.pending(run)


def carries_out(site, title, *steps):
    site.model.on(f"from the plan.\n{title}", *steps, describes("Raise the fee"), Say("Done."))


def page_of(site, run):
    url = site.member.ok("GET", f"/v1/runs/{run['id']}/link")["url"]
    return httpx.get(url, trust_env=False).raise_for_status().text


def access(plan):
    return {each["path"]: (each["access"], each["owner"]) for each in plan["details"]["paths"]}


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """kms-api always plans, changes are reviewed, and a second person must approve them."""
    workers = {"kms-api": {"plan": True}, "web": {"writeAllowlist": ["web/**"]}}
    project = {"workers": workers, "review": True, "self_approval": False}
    with installed(tmp_path_factory.mktemp("strict"), project=project) as site:
        site.model.on("Review this change.", Answer({"verdict": "pass", "summary": "Fine."}))
        yield site


@pytest.mark.real_engines
@pytest.mark.parametrize("engine", ["codex", "claude"])
def test_the_agent_cannot_write_until_its_plan_is_started(install, engine):
    site = install(project={"workers": {"wallet-api": {"engine": engine}}})
    early = Run("echo 'FEE = 9' > app.py"), Write("early.py", "EARLY = 1\n")
    run = site.member.run(plays(site, "the fee", *early, proposes(), Say("Ready.")), plan=True)
    plan, asked = site.member.pending(run), site.model.asked("the fee")[-1]

    assert "Read-only file system" in asked.tool_outputs[0]
    assert (plan["kind"], plan["details"]["steps"]) == ("plan", STEPS)
    assert not any("describe_change" in name for name in asked.tool_names)
    assert not site.engines(), "a plan that waits is only rows"

    carries_out(site, "Raise the fee", Run("sed -i s/1/2/ app.py"))
    site.member.decide(plan).raise_for_status()
    card, working = site.member.pending(run), site.model.asked(GO)[0]

    assert "+FEE = 2" in site.member.get(f"/v1/runs/{run['id']}/diff").text
    assert [each["path"] for each in card["details"]["files"]] == ["wallet-api/app.py"]
    assert card["details"]["plan_fit"] == {"unplanned": [], "untouched": []}
    assert card["details"]["summary"] == "Done."
    assert "the fee" in working.prompts[0], "it is the session that planned"
    assert not any("propose_plan" in name for name in working.tool_names)


def test_a_reply_revises_the_plan_and_never_starts_it(site):
    first, stale = planned(site, "One step", title="Given title")
    again = proposes("wallet-api/new.py", title="Two steps")
    second = reply(site, first, plays(site, "use a new file", again, Say("Revised.")))
    revised = site.member.pending(second)

    assert (revised["details"]["title"], revised["details"]["unchanged"]) == ("Two steps", False)
    assert site.member.result(first)["outcome"] == "superseded"
    assert "nothing was done" in refused(site.member.decide(stale), 409, "settled")

    third = reply(site, first, plays(site, "go ahead", Write("app.py", "FEE = 2\n"), Say("Why?")))
    same = site.member.pending(third)
    assert (same["kind"], same["details"]["unchanged"]) == ("plan", True)
    assert (same["details"]["title"], same["details"]["summary"]) == ("Two steps", "Why?")

    carries_out(site, "Two steps", Write("new.py", "NEW = 1\n"))
    site.member.decide(same).raise_for_status()
    assert "member has already started" in refused(site.lead.decide(same), 409)
    result = site.lead.land(third)
    assert (result["title"], result["changed_files"]) == ("Given title", ["wallet-api/new.py"])

    after = reply(site, first, edits(site, "one more, with no plan"))
    card = site.member.pending(after)
    assert (card["kind"], card["details"]["plan_fit"]) == ("land", None)


def test_prose_is_no_plan_and_a_discarded_plan_does_not_return(site):
    run = site.member.run(plays(site, "in prose", Say("Plan: 1. edit app.py")), plan=True)
    assert (run["result"]["outcome"], run["result"]["code"]) == ("succeeded", "no_plan")

    second = reply(site, run, plays(site, "put it on a card", proposes(), Say("Here.")))
    plan = site.member.pending(second)
    refused(site.outsider.decide(plan), 403)
    site.member.decide(plan, "deny", reason="Too risky").raise_for_status()
    result = site.member.result(second)
    assert (result["outcome"], result["code"], result["reopenable"]) == ("denied", "plan", False)

    third = reply(site, run, edits(site, "just do it"))
    assert (third["result"]["code"], third["result"]["changed_files"]) == ("no_plan", [])
    assert "Too risky" in site.model.asked("just do it")[0].prompt

    fourth = reply(site, run, edits(site, "without a plan"), plan=False)
    assert site.member.pending(fourth)["kind"] == "land"


def test_starting_grants_no_path_and_leads_on_for_those_outside(strict):
    paths = "wallet-api", "kms-api/keys.py", "web/new.js", "README.md", ".git/config"
    run, plan = planned(strict, "Wide", *paths, extra_paths=["docs/"])

    assert access(plan) == {
        "wallet-api/": ("write", None),
        "kms-api/keys.py": ("propose", "kms-api"),
        "web/new.js": ("owned", "web"),
        "README.md": ("approval", None),
        ".git/config": ("never", None),
    }
    assert all(words in page_of(strict, run) for words in ("<li>Test it.", "Never allowed"))
    (offer,) = plan["details"]["offers"]
    assert (offer["worker"], offer["paths"]) == ("web", ["web/new.js"])

    dropped, narrower = planned(strict, "Dropped", "web/new.js")
    strict.member.decide(narrower, "deny").raise_for_status()
    assert strict.member.result(dropped)["offers"] == []

    carries_out(strict, "Wide", Write("../README.md", "New\n"))
    strict.member.decide(plan).raise_for_status()
    scope = strict.member.pending(run)
    assert (scope["kind"], scope["details"]["paths"]) == ("scope", ["docs/", "README.md"])
    assert strict.member.wait(run)["scope"]["granted"] == []
    refused(strict.member.decide(scope), 403)

    strict.lead.decide(scope).raise_for_status()
    card = strict.member.pending(run)["details"]
    assert card["plan_fit"] == {"unplanned": [], "untouched": ["wallet-api/"]}
    assert card["offers"] == [offer]


def test_a_request_for_changes_takes_a_context_but_no_tokens_word_on_discord(strict):
    _, plan = planned(strict, "Discussed")
    path, prompt = f"/v1/approvals/{plan['id']}/request-changes", plays(strict, "as Theo says")
    origin = {"channel_id": "1", "thread_id": "2"}
    refused(strict.member.post(path, json={"text": prompt, "discord": origin}), 403)

    context = {"messages": [{"author": {"name": "theo"}, "text": "Round once."}]}
    strict.member.wait(strict.member.ok("POST", path, {"text": prompt, "context": context}))
    assert said(strict.model.asked(prompt)[0].prompt)[0] == ("theo", "Round once.")


def test_the_agent_is_told_which_of_its_plans_paths_were_denied(strict):
    run, plan = planned(strict, "Too wide", "wallet-api/app.py", "README.md")
    strict.member.decide(plan).raise_for_status()
    strict.lead.decide(strict.member.pending(run), "deny", reason="No.").raise_for_status()

    reply(strict, run, plays(strict, "go on without it", Say("Fine.")))
    assert "You may not change README.md." in strict.model.asked("go on without it")[0].prompt


def test_a_part_that_was_handed_over_is_not_offered_again(strict):
    run, plan = planned(strict, "Shared", "wallet-api/app.py", "web/a.js")
    strict.model.on("your part of a change", Say("Mine is done."))
    strict.member.ok("POST", f"/v1/offers/{plan['details']['offers'][0]['id']}/accept")

    wider = plays(strict, "b.js as well", proposes("web/a.js", "web/b.js"), Say("Added."))
    steps = strict.member.ok("GET", f"/v1/runs/{reply(strict, run, wider)['id']}/next-steps")
    assert [each["paths"] for each in steps["offers"]] == [["web/b.js"]]
    assert [(each["action"], each["worker"]) for each in steps["taken"]] == [("accept", "web")]


def test_refused_edits_replace_the_plans_offer_of_the_same_part(strict):
    run, plan = planned(strict, "Overreach", "wallet-api/app.py", "web/c.js")
    carries_out(strict, "Overreach", Write("../web/c.js", "c\n"))
    strict.member.decide(plan).raise_for_status()

    assert strict.member.result(run)["outcome"] == "blocked"
    (offer,) = strict.member.ok("GET", f"/v1/runs/{run['id']}/next-steps")["offers"]
    assert (offer["paths"], offer["has_edits"]) == (["web/c.js"], True)


def test_a_reply_does_not_let_the_asker_approve_their_own_paths(strict):
    prompt = plays(strict, "my own paths", proposes("README.md"), Say("Ready."))
    first = strict.lead.run(prompt, plan=True)
    second = reply(strict, first, plays(strict, "sounds right", Say("Thanks.")))
    strict.member.decide(strict.member.pending(second)).raise_for_status()

    refused(strict.lead.decide(strict.member.pending(second)), 403, "self_approval")


@pytest.mark.parametrize(
    ("path", "told"), [("app.py", "app.py is wallet-api/app.py"), ("**", "is too wide")]
)
def test_a_path_that_would_be_misjudged_goes_back_to_the_agent(site, path, told):
    prompt = plays(site, f"plan for {path}", proposes(path), lambda r: Say(r.tool_outputs[-1]))
    result = site.member.run(prompt, plan=True)["result"]

    assert result["code"] == "no_plan"
    assert told in result["summary"]


def test_a_worker_that_always_plans_does_so_for_each_new_task(strict):
    body = {"project": "payments", "kind": "code", "worker": "kms-api", "prompt": "x"}
    refused(strict.member.post("/v1/runs", json=body | {"plan": False}), 422, "plan_required")

    run, plan = planned(strict, "Keys", "kms-api/a.py", "kms-api/b.py", worker="kms-api", plan=None)
    carries_out(strict, "Keys", Write("a.py", "A = 1\n"), Write("c.py", "C = 1\n"))
    strict.lead.decide(plan).raise_for_status()
    card = strict.member.pending(run)

    fit = {"unplanned": ["kms-api/c.py"], "untouched": ["kms-api/b.py"]}
    assert card["details"]["plan_fit"] == fit
    review = strict.model.asked("Review this change.")[-1].prompt
    assert "<plan>\nKeys\n1. Raise the fee.\n2. Test it." in review
    assert "Changed, and in no plan: kms-api/c.py" in review
    refused(strict.lead.decide(card), 403, "self_approval")

    text = {"text": edits(strict, "add b too", "b.py")}
    follow_up = strict.member.ok("POST", f"/v1/approvals/{card['id']}/request-changes", text)
    card = strict.member.pending(follow_up)
    assert card["details"]["plan_fit"] == fit | {"untouched": []}
    assert all(words in page_of(strict, follow_up) for words in ("<li>Test it.", "Not in the plan"))

    here = {"conversation_id": run["conversation_id"], "worker": "kms-api", "plan": None}
    other, plan = planned(strict, "Another task", "kms-api/d.py", **here)
    assert plan["kind"] == "plan"
    strict.member.decide(plan, "deny").raise_for_status()
    assert strict.admin.land(follow_up)["commit"], "a plan leaves the card standing"

    assert reply(strict, other, edits(strict, "after landing"))["result"]["code"] == "no_plan"


def test_a_schedule_does_not_run_under_an_earlier_plan(strict):
    run, plan = planned(strict, "Nightly", "kms-api/keys.py", worker="kms-api", plan=None)
    carries_out(strict, "Nightly")
    strict.member.decide(plan).raise_for_status()
    assert strict.member.result(run)["changed_files"] == []

    at = (now() + timedelta(seconds=2)).isoformat()
    body = {"conversation_id": run["conversation_id"], "prompt": edits(strict, "nightly"), "at": at}
    path = f"/v1/schedules/{strict.member.ok('POST', '/v1/schedules', body)['id']}"
    fired = eventually(lambda: strict.member.ok("GET", path)["last_run_id"])
    assert strict.member.wait({"id": fired})["result"]["code"] == "no_plan"


def test_an_offer_to_such_a_worker_is_planned_with_its_edits_in_sight(strict):
    source = strict.member.run(edits(strict, "propose it", "../kms-api/new.py", "NEW = 7\n"))
    (offer,) = source["result"]["offers"]
    strict.model.on("propose it", Run("cat new.py"), proposes("kms-api/new.py"), Say("Sound."))
    run = strict.member.ok("POST", f"/v1/offers/{offer['id']}/accept")
    plan = strict.member.pending(run)

    assert (plan["kind"], plan["details"]["takes_replies"]) == ("plan", False)
    assert "NEW = 7" in strict.model.asked("propose it")[-1].tool_outputs[0]

    text = {"text": plays(strict, "rename it", proposes("kms-api/new.py", title="Adopt"))}
    revised = strict.member.ok("POST", f"/v1/approvals/{plan['id']}/request-changes", text)
    carries_out(strict, "Adopt")
    strict.member.decide(strict.member.pending(revised)).raise_for_status()
    assert strict.lead.land(revised)["changed_files"] == ["kms-api/new.py"]


@pytest.mark.both_databases
def test_a_plan_survives_a_restart_and_returns_after_it_expires(site):
    run, plan = planned(site, "Patient")
    site.stop()
    site.configure({"limits": {"land_approval_seconds": 0.2}})
    restart(site, quorum=2)
    late = site.member.start(plays(site, "too late", proposes(title="Late"), Say("Ok.")), plan=True)
    result = site.member.result(late)
    assert (result["outcome"], result["code"], result["resumable"]) == ("expired", "plan", True)

    site.stop()
    site.configure({"limits": {"land_approval_seconds": None}})
    site.start()
    carries_out(site, "Patient", Write("app.py", "FEE = 2\n"))
    site.member.decide(plan).raise_for_status()
    assert site.member.pending(run)["kind"] == "land"

    site.model.on("too late", Say("It still holds."))
    again = site.member.pending(site.member.ok("POST", f"/v1/runs/{late['id']}/resume"))
    assert (again["kind"], again["details"]["title"]) == ("plan", "Late")
    assert site.member.decide(again).json()["state"] == "approved", "it takes no quorum"


@pytest.mark.real_engines
def test_without_a_sandbox_what_is_written_while_planning_is_dropped(install):
    site = install(config={"sandbox": "off"}, project={"workers": {"wallet-api": CLAUDE}})
    early = Run("echo 'EARLY = 1' > early.py; cat early.py")
    run = site.member.run(plays(site, "unconfined", early, proposes(), Say("Ready.")), plan=True)
    assert "EARLY = 1" in site.model.asked("unconfined")[-1].tool_outputs[0]

    carries_out(site, "Raise the fee", Run("sed -i s/1/2/ app.py"))
    site.member.decide(site.member.pending(run)).raise_for_status()
    assert site.lead.land(run)["changed_files"] == ["wallet-api/app.py"]
