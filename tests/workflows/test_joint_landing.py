"""A joint change in the landing queue, after it has landed, and under a changing config."""

import pytest

from agent_runtime.demo.model import Answer, Call, Hang, Run, Say, Write
from tests.support.api import refused
from tests.support.joint import TEAM, by_worker, client, contract, joint, shares, warnings, who_got
from tests.support.repos import fake_secret, git
from tests.support.runtime import merged
from tests.support.scripts import describes, plays, question_of, reply
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

WORKERS = merged(TEAM, {"client": {"checks": ["! grep -rq broken ."], "dependsOn": None}})
SITE = {"project": {"workers": WORKERS, "land": "merge", "auto_delegate": False}}


def tasks(site, name, *more):
    """A file named so for each of two workers."""
    first = plays(site, f"{name} one", Write(f"contracts/{name}", "ours\n"))
    second = plays(site, f"{name} two", Write(name, "ours\n"), describes(f"Add {name}"), *more)
    return {"contracts": first, "client": second}


def pair(site, name, *more):
    return joint(site, **tasks(site, name, *more))


def halves(name):
    return {"contracts": [f"contracts/{name}"], "client": [f"wallet-api/{name}"]}


@pytest.fixture
def reconfigure(site):
    def reload(**project):
        site.configure({"projects": {"payments": project}})
        site.admin.ok("POST", "/v1/reload")

    yield reload
    reload(workers=WORKERS, review=False)


def test_a_conflict_goes_to_the_files_owner_and_a_revert_undoes_every_part(site):
    run = pair(site, "clash")
    site.member.pending(run)
    site.origin.commit({"wallet-api/clash": "theirs\n"})
    plays(site, "Resolve the conflict", Write("clash", "both\n"))

    mending = {"id": site.lead.land(run)["successor"]}
    assert shares(site.member.pending(mending)) == halves("clash")
    assert who_got(site, "Resolve the conflict") == ["client"]
    assert "contracts/clash" not in git(site.origin.path, "ls-tree", "-r", "main")
    assert site.lead.land(mending)["commit"] == site.origin.head()

    revert = site.member.ok("POST", f"/v1/runs/{mending['id']}/revert")
    assert shares(site.member.pending(revert)) == halves("clash")
    site.lead.land(revert)
    assert "contracts/clash" not in git(site.origin.path, "ls-tree", "-r", "main")
    assert site.origin.read("wallet-api/clash") == "theirs"

    reply(site, run, "plan the next", kind="code", plan=True)
    alone = reply(site, run, "and then?")
    assert (alone["parts"], who_got(site, "and then?")) == ([], ["contracts"])


def test_the_queue_runs_a_later_parts_checks_on_the_moved_branch(site, reconfigure):
    reconfigure(workers={"client": {"checks": ["! test -e queued -a -e rival"]}})
    run = pair(site, "queued")
    site.member.pending(run)
    head = site.origin.commit({"wallet-api/rival": "x\n"})
    plays(site, "Make the change pass", Run("mv queued moved"))

    result = site.lead.land(run)

    assert (result["code"], site.origin.head()) == ("checks_failed", head)
    assert ("client" in result["summary"], result["returned_to"]) == (True, ["client"])
    card = site.member.pending({"id": result["successor"]})
    assert shares(card) == halves("queued") | {"client": ["wallet-api/moved"]}
    assert who_got(site, "Make the change pass") == ["client"]


def test_an_override_and_a_waiver_keep_the_whole(site):
    failing = pair(site, "overridden", Write("overridden", "broken\n"))
    assert site.member.result(failing)["code"] == "evaluation_failed"
    anyway = site.member.ok("POST", f"/v1/runs/{failing['id']}/override")
    assert shares(site.member.pending(anyway)) == halves("overridden")

    first = contract(site, "has a sample", Write("contracts/key", f"A = '{fake_secret()}'\n"))
    run = joint(site, contracts=first, client=client(site, "after the waiver"))
    (suspect,) = site.member.result(run)["suspects"]
    assert not site.model.asked("after the waiver")
    going_on = site.lead.ok("POST", f"/v1/suspects/{suspect['id']}/waive", {})["run"]
    assert shares(site.member.pending(going_on))["client"] == ["wallet-api/app.py"]


def test_after_a_block_a_question_starts_no_part_and_landing_the_rest_does(site):
    first = contract(site, "is blocked", Write("README.md", "stray\n"))
    run = joint(site, contracts=first, client=client(site, "still owed"))
    assert site.member.result(run)["outcome"] == "blocked"

    assert reply(site, run, "what happened?")["result"]["outcome"] == "succeeded"
    assert who_got(site, "what happened?") == ["contracts"]

    card = site.member.pending(site.member.ok("POST", f"/v1/runs/{run['id']}/land-in-scope"))
    assert shares(card) == {"contracts": ["contracts/fee.txt"], "client": ["wallet-api/app.py"]}
    assert card["details"]["left_out"] == ["README.md"]


def test_one_review_sees_the_whole_and_its_blocker_goes_to_the_files_owner(site, reconfigure):
    reconfigure(review=True)
    blocker = {"file": "contracts/reviewed", "line": 1, "severity": "blocker", "message": "Vague."}

    def verdict(asked):
        if "+precise" in asked.prompt:
            return Answer({"verdict": "pass", "summary": "Fine.", "findings": []})
        return Answer({"verdict": "fail", "summary": "No.", "findings": [blocker]})

    both = tasks(site, "reviewed")
    plays(site, "Review this change", verdict)
    by_worker(site, "Vague.", contracts=Write("contracts/reviewed", "precise\n"))

    assert site.member.pending(joint(site, **both))["details"]["verdict"] == "pass"
    assert who_got(site, "Vague.") == ["contracts"]
    read = site.model.asked("Review this change")[0].prompt
    assert "client: reviewed two" in read
    assert "- client: wallet-api/reviewed" in read


def test_a_card_is_voided_if_a_later_worker_is_narrowed_or_removed(site, reconfigure):
    narrowed, removed = (site.member.pending(pair(site, name)) for name in ("narrowed", "removed"))

    reconfigure(workers={"client": {"writeAllowlist": ["wallet-api/removed"]}})
    assert "client" in refused(site.lead.decide(narrowed), 409, "card_outdated")
    reconfigure(workers={"client": None})
    assert "client" in refused(site.lead.decide(removed), 409, "card_outdated")

    rest = site.member.ok("POST", f"/v1/runs/{removed['run_id']}/repair")
    blocked = site.member.result(rest)
    assert [each["path"] for each in blocked["violations"]] == ["wallet-api/removed"]


def test_another_worker_takes_over_the_part_of_a_removed_one(site, reconfigure):
    run = pair(site, "orphan", Hang())
    eventually(lambda: len(site.model.asked("orphan two")) > 2)
    site.member.ok("POST", f"/v1/runs/{run['id']}/cancel")
    reconfigure(workers={"client": None})
    plays(site, "orphan two", Say("It is all there."))

    again = site.member.ok("POST", f"/v1/runs/{run['id']}/reassign")
    answer = f"/v1/questions/{question_of(site, again)['id']}/answer"
    site.member.ok("POST", answer, {"answers": ["wallet-api"]})
    card = site.member.pending(again)

    assert shares(card) == {"contracts": ["contracts/orphan"], "wallet-api": ["wallet-api/orphan"]}
    assert (warnings(card), who_got(site, "orphan two")[-1]) == ([], "wallet-api")


def test_the_lead_offers_a_joint_change_on_one_button(site):
    parts = [
        {
            "worker": "contracts",
            "task": plays(site, "offered one", Write("contracts/offered", "x")),
        },
        {"worker": "client", "task": plays(site, "offered two", Write("offered", "x"))},
    ]
    plays(site, "offer both", Call("delegate_jointly", {"task": "Add it.", "parts": parts}))
    (offer,) = site.member.run("offer both", kind=None)["result"]["offers"]
    assert offer["parts"] == parts
    assert not site.model.asked("offered one")

    run = site.member.ok("POST", f"/v1/offers/{offer['id']}/accept")
    assert shares(site.member.pending(run)) == halves("offered")


def test_a_host_is_granted_only_to_the_worker_that_asked(site):
    asks = Call("request_host", {"hosts": ["registry.invalid"], "reason": "For a package."})
    run = joint(site, contracts=plays(site, "a host", asks), client=plays(site, "it too", asks))

    for worker in ("contracts", "client"):
        card = site.member.pending(run)
        assert (card["kind"], card["details"]["worker"]) == ("host", worker)
        site.lead.decide(card).raise_for_status()
