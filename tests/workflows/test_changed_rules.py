"""A card is held to the stricter of the rules under which it was made, and today's."""

import pytest

from agent_runtime.demo.model import Say
from tests.support.repos import git
from tests.support.runtime import LEAD_ROLE
from tests.support.scripts import edits, question_of, restart

pytestmark = pytest.mark.scripted_engines


def waiting(site, name, **fields):
    run = site.member.start(edits(site, f"task {name}", f"{name}.py"), **fields)
    return run, site.member.pending(run)


def voided(site, card):
    refusal = site.lead.decide(card).json()
    found = site.lead.ok("GET", f"/v1/approvals/{card['id']}")
    assert (refusal["code"], found["state"]) == ("card_outdated", "voided")
    assert found["void_reason"]["text"] == refusal["detail"]
    return found["void_reason"]


def test_a_change_lands_only_where_its_card_said(install):
    site = install()
    (run, one), (_, two), (_, three) = (waiting(site, name) for name in "abc")
    head = site.origin.head()
    git(site.origin.path, "branch", "release", "main")
    git(site.folder, "clone", "-q", "--bare", site.origin.path, "other.git")

    restart(site, branch="release")
    assert "a new branch off release" in voided(site, two)["text"]
    restart(site, branch="main", repo="other.git")
    assert voided(site, three)["code"] == "target_changed"
    restart(site, repo="origin.git", land="merge")
    assert "a commit on main" in voided(site, one)["text"]
    assert (site.origin.head(), site.origin.branches()) == (head, ["main", "release"])

    again = site.member.ok("POST", f"/v1/runs/{run['id']}/resume")
    assert site.member.pending(again)["details"]["land"] == "merge"
    assert site.lead.land(again)["commit"] == site.origin.head()


def test_a_narrowed_scope_or_a_removed_worker_voids_a_card(install):
    site = install()
    cards = [waiting(site, name)[1] for name in ("secrets/a", "b", "docs/c")]
    _, orphan = waiting(site, "k", worker="kms-api")
    allowed = ["wallet-api/docs/**", "wallet-api/secrets/**"]
    wallet = {"writeAllowlist": allowed, "proposeOnly": None, "handoffOwner": None}

    restart(site, protected=["**/a.py"], workers={"kms-api": None, "wallet-api": wallet})

    assert "wallet-api/secrets/a.py (protected: **/a.py)" in voided(site, cards[0])["text"]
    assert "wallet-api/b.py (writeAllowlist)" in voided(site, cards[1])["text"]
    assert voided(site, orphan)["code"] == "worker_removed"
    assert site.lead.decide(cards[2]).json()["state"] == "approved"


def test_another_worker_takes_over_the_files_of_one_that_was_removed(install):
    site = install()
    (run, card), (replied, _), (named, _) = (waiting(site, n, worker="kms-api") for n in "abc")
    restart(site, workers={"kms-api": None, "keys": {"writeAllowlist": ["kms-api/**"]}})
    voided(site, card)
    route = f"/v1/runs/{run['id']}"
    assert site.member.ok("GET", f"{route}/next-steps")["actions"] == ["reassign"]

    site.model.on("has been removed", Say("Checked."))
    again = site.member.ok("POST", f"{route}/reassign")
    question = question_of(site, again)
    site.member.ok("POST", f"/v1/questions/{question['id']}/answer", {"answers": ["keys"]})
    assert site.lead.land(again)["changed_files"] == ["kms-api/a.py"]

    reply = {"conversation_id": replied["conversation_id"], "prompt": "go on"}
    assert site.member.post("/v1/runs", json=reply).json()["code"] == "worker_required"
    onward = site.member.start("go on", conversation_id=named["conversation_id"], worker="keys")
    assert site.lead.land(onward)["changed_files"] == ["kms-api/c.py"]


def test_a_raised_quorum_holds_and_only_today_s_approvers_count(install):
    site = install()
    _, card = waiting(site, "a")
    restart(site, quorum=2)
    counted = site.lead.decide(card).json()
    assert (counted["state"], counted["quorum"]) == ("pending", 2)

    site.admin.ok("DELETE", "/v1/tokens/lead")
    counted = site.person("42", LEAD_ROLE).decide(card).json()
    assert [vote["voter"]["id"] for vote in counted["votes"]] == ["discord:42"]

    site.configure({"roles": {"lead": {"discord_roles": ["999"]}}})
    restart(site, quorum=1)
    counted = site.admin.decide(card).json()
    assert (counted["state"], len(counted["votes"])) == ("pending", 1)
    assert site.person("43", "999").decide(card).json()["state"] == "approved"


def test_loosened_rules_do_not_reach_a_card_that_waits(install):
    site = install(project={"approvers": ["admin"], "self_approval": False})
    card = site.member.pending(site.admin.start(edits(site, "their own")))

    restart(site, approvers=["admin", "lead"], self_approval=True)

    assert site.admin.decide(card).json()["code"] == "self_approval"
    assert site.lead.decide(card).json()["code"] == "not_an_approver"
