"""Snapshots, rollback and revert, through the API."""

import threading

import pytest

from agent_runtime.demo.model import Hold, Run, Say, Write
from agent_runtime.runs.store import runs
from tests.support.api import refused
from tests.support.databases import plain_engine
from tests.support.github import PULL, github
from tests.support.repos import git
from tests.support.runtime import WORKERS
from tests.support.scripts import describes

pytestmark = pytest.mark.scripted_engines

CHECKED = {**WORKERS["wallet-api"], "checks": ["! grep -r BROKEN ."]}
MERGING = {"repo": "origin.git", "land": "merge", "workers": WORKERS | {"wallet-api": CHECKED}}
SITE = {"config": {"projects": {"merging": MERGING}}}


def write(site, path, content, after=None, **fields):
    prompt = f"put {content} in {path}"
    site.model.on(prompt, Write(path, f"{content}\n"), describes(f"Fill {path}"), Say("Written."))
    if after:
        fields |= {"project": after["project"], "conversation_id": after["conversation_id"]}
    return site.member.run(prompt, **fields)


def snapshots(site, run):
    return site.member.items(f"/v1/conversations/{run['conversation_id']}/snapshots")


def restore(site, snapshot):
    return site.member.ok("POST", f"/v1/snapshots/{snapshot['id']}/restore")


def revert(site, run):
    return site.member.post(f"/v1/runs/{run['id']}/revert")


def files_at(site, revision):
    return git(site.origin.path, "ls-tree", "--name-only", f"{revision}:wallet-api").split()


@pytest.mark.both_databases
def test_rollback_replaces_the_card_and_tells_the_agent(site):
    first = write(site, "one.py", "1")
    second = write(site, "two.py", "2", first)
    newer, older = snapshots(site, first)
    assert (older["run_id"], older["prompt"]) == (first["id"], first["prompt"])
    assert "two.py" in site.member.get(f"/v1/snapshots/{newer['id']}/diff").text
    assert "two.py" not in site.member.get(f"/v1/snapshots/{older['id']}/diff").text

    landed = site.lead.land(restore(site, older))

    assert site.member.result(second)["outcome"] == "superseded"
    assert landed["changed_files"] == ["wallet-api/one.py"]
    assert git(site.origin.path, "log", "-1", "--format=%s", landed["commit"]) == "Fill one.py"
    site.model.on("look around", Run("ls"), Say("Looked."))
    site.member.run("look around", conversation_id=first["conversation_id"])
    asked = site.model.asked("look around")[-1]
    assert "Your later edits are gone" in asked.prompt
    assert "one.py" in asked.tool_outputs[0]
    assert "two.py" not in asked.tool_outputs[0]

    for path in (f"/v1/snapshots/{older['id']}/diff", "/v1/snapshots/snp_nothing/diff"):
        assert site.outsider.get(path).status_code == 404
    assert site.outsider.post(f"/v1/snapshots/{older['id']}/restore").status_code == 404


@pytest.mark.both_databases
def test_turns_that_changed_nothing_can_be_left_out_of_snapshots_and_of_the_diff(site):
    first = write(site, "fold.py", "a")
    turns = [first, *(write(site, "fold.py", content, first) for content in "aba")]
    path = f"/v1/conversations/{first['conversation_id']}"

    newest = site.member.ok("GET", f"{path}/snapshots", changed=True, limit=2)
    rest = site.member.items(f"{path}/snapshots", changed=True, cursor=newest["next_cursor"])

    assert len(snapshots(site, first)) == 4
    assert [each["run_id"] for each in newest["items"] + rest] == [
        turns[n]["id"] for n in (3, 2, 0)
    ]
    assert "\n+a\n" in site.lead.get(f"{path}/diff").text
    refused(site.outsider.get(f"{path}/diff"), 404)


@pytest.mark.both_databases
def test_a_change_is_found_by_its_run_or_by_the_start_of_its_commit(site):
    first, second = write(site, "found.py", "1"), write(site, "twin.py", "1")
    refused(site.member.get(f"/v1/changes/{first['id']}"), 404)
    commit, twin = site.lead.land(first)["commit"], site.lead.land(second)

    assert [run["id"] for run in site.member.items("/v1/changes", limit=2)] == [
        second["id"],
        first["id"],
    ]
    (here,) = site.member.items("/v1/changes", conversation_id=first["conversation_id"])
    for name in (first["id"], commit, commit[:7].upper()):
        assert site.lead.ok("GET", f"/v1/changes/{name}") == here
    for name in (commit[:6], commit[1:9], "%25" * 7, "_" * 7):
        refused(site.member.get(f"/v1/changes/{name}"), 404)
    refused(site.member.get(f"/v1/changes/{commit}?project=merging"), 404)
    assert site.outsider.items("/v1/changes") == []
    refused(site.outsider.get(f"/v1/changes/{commit}"), 404)

    # Git cannot be asked for two commits that start alike, so the second one's is rewritten.
    twin |= {"commit": commit[:7].ljust(40, "0"), "summary": f'"commit":"{commit}"'}
    with plain_engine(site.database_url).begin() as conn:
        conn.execute(runs.update().filter_by(id=second["id"]).values(result=twin))
    refused(site.member.get(f"/v1/changes/{commit[:7]}"), 409, "ambiguous_commit")
    assert site.member.ok("GET", f"/v1/changes/{commit}") == here


@pytest.mark.both_databases
def test_rollback_waits_its_turn_and_is_evaluated(site):
    site.model.on("failed its evaluation", Write("mood.py", "fine\n"), Say("Mended."))
    first, gate = write(site, "mood.py", "BROKEN", project="merging"), threading.Event()
    site.model.on("take your time", Hold(gate), Say("Done."))
    site.member.start("take your time", project="merging", conversation_id=first["conversation_id"])

    rollback = restore(site, snapshots(site, first)[-1])
    assert site.member.ok("GET", f"/v1/runs/{rollback['id']}", wait=0.3)["state"] == "queued"
    gate.set()

    result = site.member.result(rollback)
    assert (result["verdict"], result["overridable"]) == ("fail", True)


def test_rollback_past_a_landing_undoes_it_and_keeps_a_colleagues_work(site):
    first = write(site, "rate.py", "5", project="merging")
    site.lead.land(write(site, "rate.py", "6", first))
    site.origin.commit({"wallet-api/theirs.py": "1\n"})

    site.lead.land(restore(site, snapshots(site, first)[-1]))

    assert site.origin.read("wallet-api/rate.py") == "5"
    assert "theirs.py" in files_at(site, "main")


@pytest.mark.both_databases
def test_revert_goes_through_an_approval_once(site):
    run = write(site, "regret.py", "1", project="merging")
    assert revert(site, run).json()["code"] == "not_landed"
    commit = site.lead.land(run)["commit"]
    later = write(site, "later.py", "1", run)

    undoing = revert(site, run).json()
    assert revert(site, run).json()["id"] == undoing["id"]
    assert site.member.pending(undoing)["details"]["verdict"] == "pass"
    assert "regret.py" in files_at(site, "main")
    site.lead.land(undoing)

    message = git(site.origin.path, "log", "-1", "--format=%B", "main")
    assert message.startswith(f'Revert "Fill regret.py"\n\nThis reverts commit {commit}.')
    assert revert(site, run).json()["code"] == "already_reverted"
    assert site.lead.land(later)["changed_files"] == ["wallet-api/later.py"]
    assert "regret.py" not in files_at(site, "main")


@pytest.mark.parametrize("edited_since", [False, True])
def test_a_branch_can_be_reverted_once_it_is_squashed_in(site, edited_since):
    name = f"squashed_{edited_since}.py"
    run = write(site, name, "1")
    branch = site.lead.land(run)["branch"]
    assert branch in refused(revert(site, run), 409, "not_on_branch")

    site.origin.commit({f"wallet-api/{name}": "2\n" if edited_since else "1\n"})
    answer = revert(site, run).json()

    if edited_since:
        assert answer["code"] == "revert_conflict"
        assert name in answer["detail"]
    else:
        assert name not in files_at(site, site.lead.land(answer)["branch"])
        assert name in files_at(site, "main")


@pytest.fixture
def hub():
    with github() as server:
        yield server


def test_a_merged_pull_request_is_reverted_by_another(install, hub):
    project = {"land": "pull_request", "github": hub.settings}
    site = install(project=project, env={"GITHUB_TOKEN": "dummy"})
    hub.origin = site.origin
    run = write(site, "pulled.py", "1")
    commit = site.lead.land(run)["commit"]
    assert f"close {PULL}" in revert(site, run).json()["detail"]

    git(site.origin.path, "update-ref", "refs/heads/main", commit)
    undone = site.lead.land(revert(site, run).json())

    assert hub.opened[1]["title"] == 'Revert "Fill pulled.py"'
    assert files_at(site, undone["commit"]) == ["app.py"]
