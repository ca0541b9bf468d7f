"""A joint change on a thread's branch, and a worker's approvers on a merge."""

import pytest

from agent_runtime.demo.model import Call, Hang, Run, Say, Write
from tests.support.joint import TEAM, by_worker, joint, shares, warnings
from tests.support.repos import git
from tests.support.runtime import merged
from tests.support.scripts import describes, plays, reply
from tests.support.threads import branch_of, titled, with_pull_requests
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

WORKERS = merged(TEAM, {"contracts": {"approvers": ["lead"]}, "client": {"checks": []}})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with with_pull_requests(tmp_path_factory.mktemp("site"), workers=WORKERS) as site:
        yield site


def landed(site, title, path):
    run = site.member.run(titled(site, title, path), worker="contracts")
    return run, site.lead.land(run)["branch"]


def more(site, run, **tasks):
    parts = [{"worker": worker, "prompt": task} for worker, task in tasks.items()]
    return site.member.ok(
        "POST", "/v1/runs", {"conversation_id": run["conversation_id"], "parts": parts}
    )


def update(site, run):
    return site.member.ok("POST", f"/v1/branches/{branch_of(site, run)['id']}/update")


def test_a_part_that_asks_for_the_merge_goes_on_and_the_next_builds_on_it(site):
    run, name = landed(site, "Synced", "contracts/synced")
    theirs = site.origin.commit({"contracts/synced": "theirs\n"})
    tip = site.hub.push(name, {"colleague": "1"})
    first = plays(site, "sync first", Write("contracts/new", "x\n"), Call("update_branch", {}))
    plays(site, f"merged main into {name}", Write("contracts/synced", "both\n"), Say("Resolved."))
    plays(site, "then copy", Run("cp ../contracts/synced copy"), describes("Copy it"))

    both = more(site, run, contracts=first, client="then copy")

    assert shares(site.member.pending(both)) == {
        "contracts": ["contracts/new", "contracts/synced"],
        "client": ["wallet-api/copy"],
    }
    site.lead.land(both)
    assert git(site.origin.path, "log", "-1", "--format=%P", name).split() == [tip, theirs]
    assert site.origin.read("wallet-api/copy", name) == "both"


def test_a_merge_that_a_part_asks_for_waits_for_the_paths_that_nobody_may_write(site):
    run, name = landed(site, "Wider", "contracts/wider")
    site.hub.push(name, {"WIDER.md": "ours\n"})
    site.origin.commit({"WIDER.md": "theirs\n"})
    first = plays(site, "sync the wider", Call("update_branch", {}))
    plays(site, "may also change WIDER.md", Write("WIDER.md", "both\n"), describes("Merge it"))

    both = more(site, run, contracts=first, client=titled(site, "Waited", "waited"))

    wanted = site.member.pending(both)
    assert (wanted["details"]["paths"], site.model.asked("do: Waited")) == (["WIDER.md"], [])
    site.lead.decide(wanted).raise_for_status()
    card = site.member.pending(both)
    assert shares(card) == {"contracts": ["WIDER.md"], "client": ["wallet-api/waited"]}


def test_each_part_is_told_of_its_own_conflicts_and_a_stray_resolution_has_one_reason(site):
    first, second = titled(site, "One", "contracts/split"), titled(site, "Two", "split")
    run = joint(site, contracts=first, client=second)
    name = site.lead.land(run)["branch"]
    site.origin.commit({"contracts/split": "theirs\n", "wallet-api/split": "theirs\n"})
    own, stray = Write("contracts/split", "both\n"), Write("wallet-api/split", "stray\n")
    plays(site, "could not merge these files: contracts/split. ", own, stray)
    plays(site, "- wallet-api/split", Run("git show HEAD:wallet-api/split >wallet-api/split"))
    plays(site, "could not merge these files: wallet-api/split. ", Write("split", "both\n"))

    site.lead.land(update(site, run))

    assert site.origin.read("wallet-api/split", name) == "both"
    assert "markers" not in site.model.asked("- wallet-api/split")[0].prompt


def test_a_plan_for_a_read_only_branch_is_answered_and_gets_no_card(site):
    site.hub.push("release/1", {"released": "1"})

    run = site.member.run("Plan it.", worker="planner", branch="release/1")

    assert run["result"]["code"] == "read_only_branch"


def test_a_clean_merge_does_not_put_half_a_change_on_a_card(site):
    run, _ = landed(site, "Stopped", "contracts/stopped")
    first = plays(site, "first half", Write("contracts/half", "x\n"))
    second = plays(site, "second half", Write("begun", "x\n"), Hang())
    stopped = more(site, run, contracts=first, client=second)
    eventually(lambda: len(site.model.asked(second)) > 1)
    site.member.ok("POST", f"/v1/runs/{stopped['id']}/cancel")
    site.member.result(stopped)
    site.origin.commit({"elsewhere": "1"})
    plays(site, second, Write("finished", "x\n"), describes("Add both halves"))

    card = site.member.pending(update(site, run))

    assert card["details"]["merge"]
    assert shares(card)["client"] == ["wallet-api/begun", "wallet-api/finished"]


def test_an_edit_that_is_undone_after_a_block_does_not_skip_the_last_part(site):
    run = joint(
        site,
        contracts=plays(site, "in scope", Write("contracts/kept", "x\n")),
        client=plays(site, "strays", Write("../README.md", "x\n"), Write("own", "x\n")),
        hidden="Come last.",
    )
    assert site.member.result(run)["outcome"] == "blocked"
    meddles = Write("../contracts/kept", "mine\n")
    by_worker(site, "what now?", client=meddles, hidden=Write("last", "x\n"))

    card = site.member.pending(reply(site, run, "what now?"))

    assert (shares(card)["hidden"], warnings(card)) == (["kms-api/last"], [])


def test_a_conflict_that_is_left_as_git_left_it_needs_its_owners_approver(site):
    site.origin.commit({"contracts/retired": "old\n"})
    run, name = landed(site, "Retired", "contracts/retired")
    site.origin.commit({"contracts/retired": None})
    plays(site, f"merged main into {name}", Say("It stays."))

    card = site.member.pending(update(site, run))

    assert card["details"]["files"] == []
    assert [each["worker"] for each in card["missing"]] == [None, "contracts"]
    assert card["details"]["rules"]["worker_approvers"] == {"contracts": ["lead"]}
