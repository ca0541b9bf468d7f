"""Landing, when the branch does not stand still."""

import pytest

from agent_runtime.conversations import store as conversations
from agent_runtime.demo.model import Run
from agent_runtime.execution.job import Job
from agent_runtime.runs import store as run_store
from agent_runtime.runs.run import Diff
from agent_runtime.workflows.landing.card import ask_to_land
from agent_runtime.workspace.guard import Judgement
from agent_runtime.workspace.trees import Change
from tests.support.github import PULL, github
from tests.support.idle_runtime import LEE, idle_runtime
from tests.support.repos import git
from tests.support.runtime import WORKERS
from tests.support.scripts import edits, plays, reply, runs
from tests.support.waiting import eventually

pytestmark = pytest.mark.scripted_engines

CHECKED = {"checked": {**WORKERS["wallet-api"], "checks": ["true"]}}
SITE = {
    "project": {"land": "merge", "workers": CHECKED},
    "config": {"projects": {"branching": {"repo": "origin.git", "workers": WORKERS | CHECKED}}},
}


def test_a_change_is_reapplied_on_a_base_that_moved(site):
    run = site.member.start(edits(site, "base moves", "moved.py"), worker="checked")
    site.member.pending(run)
    theirs = site.origin.commit({"kms-api/later.py": "x = 1\n"})

    result = site.lead.land(run)

    assert (site.origin.head(), site.origin.head("main^")) == (result["commit"], theirs)
    assert git(site.origin.path, "diff", "--name-only", theirs, "main") == "wallet-api/moved.py"
    assert (result["verdict"], result["summary"]) == ("pass", "Wrote moved.py.")


def test_a_branch_claims_no_verdict_for_a_tree_that_was_not_checked(site):
    asked = {"project": "branching", "worker": "checked"}
    run = site.member.start(edits(site, "branch moves", "branched.py"), **asked)
    checked_on = site.member.pending(run)["details"]["base"]
    theirs = site.origin.commit({"kms-api/sooner.py": "x = 1\n"})

    result = site.lead.land(run)

    assert (result["verdict"], result["checks"]) == (None, [])
    caveat, said = result["summary"].split("\n\n")
    assert all(part in caveat for part in (checked_on[:8], "not run again", theirs[:8]))
    assert said == "Wrote branched.py."

    in_time = site.lead.land(site.member.start(edits(site, "base stays", "stayed.py"), **asked))
    assert (in_time["verdict"], in_time["summary"]) == ("pass", "Wrote stayed.py.")


def test_a_change_that_the_branch_already_has_offers_no_resume(site):
    run = site.member.run(edits(site, "done twice", "twice.py"))
    site.origin.commit({"wallet-api/twice.py": "FEE = 2\n"})

    result = site.lead.land(run)

    assert (result["code"], result["resumable"]) == ("nothing_to_land", False)


def test_a_conflict_is_reported_and_a_reply_resolves_it(site):
    run = site.member.start(edits(site, "collides", content="FEE = 'ours'\n"))
    site.member.pending(run)
    theirs = site.origin.commit({"wallet-api/app.py": "FEE = 'theirs'\n"})

    result = site.lead.land(run)

    assert (result["outcome"], result["code"], result["commit"]) == ("failed", "conflict", None)
    assert "wallet-api/app.py" in result["summary"]
    assert [(v["path"], v["rule"]) for v in result["violations"]] == [
        ("wallet-api/app.py", "conflict")
    ]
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


@pytest.mark.both_databases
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


def test_a_commit_whose_branch_is_deleted_does_not_come_back_under_a_follow_up(site):
    run = site.member.start(edits(site, "layer kept", "kept.py"), project="branching")
    kept = site.lead.land(run)

    def follow_up(name):
        prompt = plays(site, f"layer {name}", Run(f"ls; touch {name}.py"))
        return reply(site, run, prompt, project="branching")

    dropped = site.lead.land(follow_up("dropped"))
    git(site.origin.path, "branch", "-D", dropped["branch"])
    last = follow_up("last")

    card, asked = site.member.pending(last)["details"], site.model.asked("layer last")[-1]
    assert card["stacked_on"] == kept["commit"]
    assert dropped["branch"] in card["summary"]
    assert dropped["branch"] in asked.prompt
    assert {"kept.py", "dropped.py"} & set(asked.tool_outputs[-1].split()) == {"kept.py"}

    git(site.origin.path, "branch", "-D", kept["branch"])
    last = site.lead.land(last)
    assert git(site.origin.path, "diff", "--name-only", "main", last["commit"]) == (
        "wallet-api/last.py"
    )

    git(site.origin.path, "branch", "-D", last["branch"])
    card = site.member.pending(follow_up("anew"))["details"]
    assert (card["base"], card["stacked_on"]) == (site.origin.head(), None)
    assert [file["path"] for file in card["files"]] == ["wallet-api/anew.py"]


@pytest.mark.both_databases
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


def test_a_push_without_a_pull_request_is_told_and_resume_opens_one_for_it(install):
    with github() as hub:
        project = {"land": "pull_request", "github": hub.settings}
        site = install(project=project, env={"GITHUB_TOKEN": "dummy"})
        hub.origin, hub.refusing = site.origin, True
        run = site.member.start(edits(site, "token that only reads"))

        failed, branch = site.lead.land(run), f"simdeong/{run['id']}"

        assert (failed["branch"], failed["commit"]) == (branch, site.origin.head(branch))
        assert (failed["outcome"], failed["code"]) == ("failed", "no_pull_request")
        assert all(part in failed["summary"] for part in (branch, "403", "GITHUB_TOKEN"))
        page = site.member.get(site.member.ok("GET", f"/v1/runs/{run['id']}/link")["url"]).text
        assert ('"pill failed"' in page, '"pill landed"' in page) == (True, False)

        hub.refusing = False
        again = site.admin.ok("POST", f"/v1/runs/{run['id']}/resume")
        authors = site.member.pending(again)["details"]["authors"]
        assert [each["name"] for each in authors] == ["member", "admin"]
        opened = site.lead.land(again)
        assert (opened["commit"], opened["url"]) == (failed["commit"], PULL)
        assert [pull["head"] for pull in hub.opened] == [branch]
        assert site.origin.branches() == ["main", branch]


@pytest.mark.both_databases
async def test_a_card_names_its_first_author_however_many_runs_came_since(tmp_path):
    async with idle_runtime(tmp_path) as runtime:
        db, code = runtime.db, {"kind": "code", "worker": "wallet-api"}
        run = await runtime.ask("change the fee", LEE, **code)
        changed = run.report.model_copy(update={"changed_files": ("wallet-api/app.py",)})
        await db.transact(run_store.update, run, report=changed)
        for _ in range(32):
            await runtime.finish(run.id, outcome="cancelled")
            run = await runtime.ask("go on", conversation_id=run.conversation_id, **code)
        job = Job(runtime, run, await db.read(conversations.get, run.conversation_id))
        job.diff = Diff(base="1" * 40, tree="2" * 40)
        edit = Change(path="wallet-api/app.py", status="modified", added=1, removed=1)

        card = (await ask_to_land(job, Judgement(tree="2" * 40, changes=[edit]))).details

        assert [each.name for each in card.authors] == ["lee", "ada"]
