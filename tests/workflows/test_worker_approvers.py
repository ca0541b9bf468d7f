"""A change to a worker's paths also needs one of that worker's `approvers`."""

import threading
from pathlib import Path

import pytest

from agent_runtime.core.config import Project
from agent_runtime.core.config.load import parse_config
from agent_runtime.core.errors import ConfigError
from agent_runtime.demo.model import Hold, Run, Say
from agent_runtime.policy.owners import approvers_for
from tests.support.api import refused
from tests.support.runtime import LEAD_ROLE, installed
from tests.support.scripts import edits, plays, restart
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

KEYS_ROLE = "444444444444444444"
ROLES = {
    "keys": {"discord_roles": [KEYS_ROLE], "can": ["approve"]},
    "auditor": {"can": ["run", "approve"]},
}
OWNED = {"workers": {"kms-api": {"approvers": ["keys"]}}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = OWNED | {"land": "merge"}
    with installed(tmp_path_factory.mktemp("site"), config={"roles": ROLES}, project=project) as it:
        yield it


def waiting(site, name, worker="kms-api", by="member"):
    run = site.caller(by).start(edits(site, f"task {name}", f"{name}.py"), worker=worker)
    return run, site.member.pending(run)


def lacks(approval):
    return [each["worker"] for each in approval["missing"]]


@pytest.mark.parametrize(
    ("path", "workers"),
    [
        ("kms/keys.py", ["kms", "all"]),
        ("kms/CODEOWNERS", ["kms", "all"]),
        ("kms", ["kms", "all"]),
        ("kms-docs/a.md", ["all"]),
        ("wallet/app.py", []),
    ],
)
def test_every_worker_that_has_a_path_is_asked(path, workers):
    found = {
        "kms": {"writeAllowlist": ["kms/"], "approvers": ["keys"]},
        "wallet": {"writeAllowlist": ["wallet/**"]},
        "all": {"writeAllowlist": ["**"], "proposeOnly": ["wallet/**"], "approvers": ["staff"]},
    }
    project = Project.model_validate({"repo": "https://git.test/r", "workers": found})
    assert list(approvers_for(project, [path])) == workers


@pytest.mark.parametrize(("role", "why"), [("kyes", "is not defined"), ("dev", "cannot approve")])
def test_a_role_that_could_never_approve_is_named_at_load(role, why):
    text = f"""
        roles.dev = {{}}
        projects.p.repo = "r"
        projects.p.workers.kms = {{ writeAllowlist = [], approvers = ["{role}"] }}
    """
    with pytest.raises(ConfigError, match=f"workers.kms.approvers .*'{role}', which {why}"):
        parse_config(text, Path("simdeong.toml"))


def test_it_takes_the_quorum_and_an_owner_in_either_order(site):
    keys, head = site.caller("keys"), site.origin.head()
    run, card = waiting(site, "a")
    assert card["missing"] == [
        {"worker": None, "roles": ["lead", "admin"], "count": 1, "possible": True},
        {"worker": "kms-api", "roles": ["keys"], "count": 1, "possible": True},
    ]
    assert lacks(site.lead.decide(card).json()) == ["kms-api"]
    refused(site.lead.decide(card), 409, "already_voted")
    assert site.admin.items("/v1/approvals", for_me=True) == []
    assert [each["id"] for each in keys.items("/v1/approvals", for_me=True)] == [card["id"]]
    assert lacks(site.admin.decide(card).json()) == ["kms-api"]
    assert site.origin.head() == head
    assert keys.decide(card).json()["state"] == "approved"
    assert site.member.result(run)["commit"] == site.origin.head()

    # A revert touches the same paths, and an owner's yes is not the project's.
    undo = site.member.ok("POST", f"/v1/runs/{run['id']}/revert")
    card = site.member.pending(undo)
    assert lacks(keys.decide(card).json()) == [None]
    edited = site.member.ok("POST", f"/v1/approvals/{card['id']}/edit", {"title": "Undo"})
    assert lacks(edited) == [None, "kms-api"]
    assert keys.decide(edited, "deny").json()["state"] == "denied"
    again = site.member.ok("POST", f"/v1/runs/{undo['id']}/reopen")
    card = site.member.pending(again)

    # One person can be both, also with a role that they got after their first yes.
    assert lacks(site.person("42", LEAD_ROLE).decide(card).json()) == ["kms-api"]
    both = site.person("42", LEAD_ROLE, KEYS_ROLE).decide(card).json()
    assert (both["state"], len(both["votes"])) == ("approved", 1)
    assert site.member.result(again)["outcome"] == "succeeded"


def test_an_owners_vote_is_counted_again_before_the_push(site):
    run, card = waiting(site, "late")
    answered, head = threading.Event(), site.origin.head()
    # Nothing lands while a reply is being answered.
    asked = plays(site, "is it safe?", Hold(answered), Say("It is."))
    site.member.start(asked, conversation_id=run["conversation_id"], kind=None, worker=None)
    eventually(lambda: site.model.asked(asked))
    site.lead.decide(card).raise_for_status()
    assert site.caller("leaver", "keys").decide(card).json()["state"] == "approved"
    site.admin.ok("DELETE", "/v1/tokens/leaver")
    answered.set()

    result = site.member.result(run)
    assert (result["code"], site.origin.head()) == ("votes_missing", head)
    assert "paths of kms-api" in result["summary"]


def test_a_scope_approval_does_not_get_a_rename_past_the_owner(site):
    keys = site.caller("keys")
    prompt = plays(site, "move it", Run("mv ../kms-api/keys.py keys.py"), Say("Moved."))
    run = site.member.start(prompt, extra_paths=["kms-api/keys.py"])
    scope = site.member.pending(run)
    refused(keys.decide(scope), 403, "not_an_approver")
    assert site.lead.decide(scope).json()["state"] == "approved"

    card = site.member.pending(run)
    assert card["details"]["renames"][0]["old"] == "kms-api/keys.py"
    assert lacks(site.lead.decide(card).json()) == ["kms-api"]


def test_an_owner_from_outside_the_project_sees_only_the_cards_that_need_them(site):
    keys = site.caller("keys")
    (run, card), (other_run, other) = waiting(site, "b"), waiting(site, "c", "wallet-api")

    (newest,) = keys.items("/v1/approvals", limit=1)
    assert newest == card == keys.ok("GET", f"/v1/approvals/{card['id']}")
    assert "kms-api/b.py" in keys.get(f"/v1/runs/{run['id']}/diff").text
    both = keys.items("/v1/status/runs", run_id=[run["id"], other_run["id"]])
    assert [each["id"] for each in both] == [run["id"]]

    for hidden in (f"approvals/{other['id']}", f"runs/{other_run['id']}/diff", "projects/payments"):
        refused(keys.get(f"/v1/{hidden}"), 404)
    assert keys.items("/v1/runs") == []
    refused(keys.decide(other), 403, "not_an_approver")
    refused(keys.decide(other, "deny"), 403, "not_an_approver")
    refused(keys.post(f"/v1/runs/{run['id']}/cancel"), 404)
    refused(keys.post(f"/v1/approvals/{card['id']}/edit", json={"title": "Mine"}), 403)


def test_the_stricter_rule_holds_and_a_card_that_nobody_can_approve_says_so(install):
    members = ["member", "lead", "admin", "auditor"]
    site = install(config={"roles": ROLES}, project={"members": members})
    auditor, keys = site.caller("auditor"), site.caller("keys")
    _, older = waiting(site, "a")
    restart(site, self_approval=False, workers={"kms-api": {"approvers": ["auditor"]}})
    assert lacks(site.lead.decide(older).json()) == ["kms-api"]

    _, own = waiting(site, "b", by="auditor")
    refused(auditor.decide(own), 403, "self_approval")
    assert [each["possible"] for each in own["missing"]] == [True, False]
    second = site.caller("second", "auditor")
    assert site.lead.ok("GET", f"/v1/approvals/{own['id']}")["missing"][1]["possible"]
    assert lacks(second.decide(own).json()) == [None]
    site.admin.ok("DELETE", "/v1/tokens/second")
    assert lacks(site.lead.decide(own).json()) == ["kms-api"]

    _, card = waiting(site, "c")
    restart(site, **OWNED)
    refused(keys.decide(card), 403, "not_an_approver")
    refused(auditor.decide(card), 403, "not_an_approver")
    assert not site.lead.decide(card).json()["missing"][0]["possible"]

    restart(site, workers={"kms-api": {"approvers": None}})
    assert lacks(site.lead.ok("GET", f"/v1/approvals/{card['id']}")) == ["kms-api"]
    assert auditor.decide(card).json()["state"] == "approved"
    # Nothing is missing from this one any more, so that any yes settles it.
    assert site.lead.decide(older).json()["state"] == "approved"
