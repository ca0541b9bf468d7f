"""Landing, when the branch does not stand still."""

from agent_runtime.demo.model import Run
from tests.support.repos import git
from tests.support.runtime import WORKERS
from tests.support.scripts import edits, plays, reply, runs
from tests.support.waiting import eventually

SITE = {
    "project": {"land": "merge"},
    "config": {"projects": {"branching": {"repo": "origin.git", "workers": WORKERS}}},
}


def test_a_change_is_reapplied_on_a_base_that_moved(site):
    run = site.member.start(edits(site, "base moves", "moved.py"))
    site.member.pending(run)
    theirs = site.origin.commit({"kms-api/later.py": "x = 1\n"})

    result = site.lead.land(run)

    assert (site.origin.head(), site.origin.head("main^")) == (result["commit"], theirs)
    assert git(site.origin.path, "diff", "--name-only", theirs, "main") == "wallet-api/moved.py"


def test_a_conflict_is_reported_and_a_reply_resolves_it(site):
    run = site.member.start(edits(site, "collides", content="FEE = 'ours'\n"))
    site.member.pending(run)
    theirs = site.origin.commit({"wallet-api/app.py": "FEE = 'theirs'\n"})

    result = site.lead.land(run)

    assert (result["outcome"], result["code"], result["commit"]) == ("failed", "conflict", None)
    assert "wallet-api/app.py" in result["summary"]
    assert site.origin.head() == theirs
    assert "+FEE = 'ours'" in site.member.get(f"/v1/runs/{run['id']}/diff").text

    ignored = reply(site, run, "leave it as it is")["result"]
    assert [(v["path"], v["rule"]) for v in ignored["violations"]] == [
        ("wallet-api/app.py", "conflict")
    ]
    assert "conflict markers" in site.model.asked("leave it as it is")[0].prompt

    site.lead.land(reply(site, run, runs(site, "resolve", "cat app.py; echo FEE = 3 > app.py")))
    asked = site.model.asked("resolve")[-1]
    assert all(side in asked.tool_outputs[0] for side in ("'ours'", "'theirs'", "<<<<<<<"))
    assert site.origin.read("wallet-api/app.py") == "FEE = 3"


def test_a_follow_up_builds_on_its_unmerged_branch_until_that_is_merged(site):
    run = site.member.start(edits(site, "step one", "one.py"), project="branching")
    first = site.lead.land(run)
    site.origin.commit({"kms-api/meanwhile.py": "x = 1\n"})

    def follow_up(name):
        prompt = plays(site, f"step {name}", Run(f"cat one.py > {name}.py"))
        return site.lead.land(reply(site, run, prompt, project="branching"))

    second = follow_up("two")
    assert second["changed_files"] == ["wallet-api/two.py"]
    assert site.origin.head(second["commit"] + "^") == first["commit"]

    squashed = site.origin.commit({f"wallet-api/{name}.py": "FEE = 2\n" for name in ("one", "two")})
    assert site.origin.head(follow_up("three")["commit"] + "^") == squashed


def test_a_landing_rides_out_a_failed_fetch_and_a_failed_write_after_its_push(site):
    run = site.member.start(edits(site, "disk trouble", "trouble.py"))
    approval = site.member.pending(run)
    site.origin.commit({"kms-api/meanwhile.py": "x = 1\n"})
    copy = site.data / "runtime/repositories/payments"
    (obstacle := copy / "history/FETCH_HEAD").unlink()
    obstacle.mkdir()
    kept = copy / "work/refs/kept" / run["conversation_id"]
    (hook := site.origin.path / "hooks/post-receive").parent.mkdir()
    hook.write_text(f'#!/bin/sh\nread old new ref; touch "{kept}/$new.lock"; rm "$0"\n')
    hook.chmod(0o755)

    site.lead.decide(approval).raise_for_status()
    eventually(lambda: "↻" in str(site.member.ok("GET", f"/v1/runs/{run['id']}")["progress"]))
    obstacle.rmdir()

    result = site.member.result(run)
    assert (result["outcome"], result["commit"]) == ("succeeded", site.origin.head())
    assert not hook.exists()
