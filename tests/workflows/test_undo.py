"""Snapshots, rollback and revert, through the API."""

import threading

import pytest

from agent_runtime.demo.model import Hold, Run, Say, Write
from tests.support.github import PULL, github
from tests.support.repos import git
from tests.support.runtime import WORKERS

CHECKED = {**WORKERS["wallet-api"], "checks": ["! grep -r BROKEN ."]}
MERGING = {"repo": "origin.git", "land": "merge", "workers": WORKERS | {"wallet-api": CHECKED}}
SITE = {"config": {"projects": {"merging": MERGING}}}


def write(site, path, content, after=None, **fields):
    prompt = f"put {content} in {path}"
    site.model.on(prompt, Write(path, f"{content}\n"), Say("Written."))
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
    assert git(site.origin.path, "log", "-1", "--format=%s", landed["commit"]) == first["prompt"]
    site.model.on("look around", Run("ls"), Say("Looked."))
    site.member.run("look around", conversation_id=first["conversation_id"])
    asked = site.model.asked("look around")[-1]
    assert "Your later edits are gone" in asked.prompt
    assert "one.py" in asked.tool_outputs[0]
    assert "two.py" not in asked.tool_outputs[0]

    for path in (f"/v1/snapshots/{older['id']}/diff", "/v1/snapshots/snp_nothing/diff"):
        assert site.outsider.get(path).status_code == 404
    assert site.outsider.post(f"/v1/snapshots/{older['id']}/restore").status_code == 404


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
    assert message.startswith(f'Revert "{run["prompt"]}"\n\nThis reverts commit {commit}.')
    assert revert(site, run).json()["code"] == "already_reverted"
    assert site.lead.land(later)["changed_files"] == ["wallet-api/later.py"]
    assert "regret.py" not in files_at(site, "main")


@pytest.mark.parametrize("edited_since", [False, True])
def test_a_branch_can_be_reverted_once_it_is_squashed_in(site, edited_since):
    name = f"squashed_{edited_since}.py"
    run = write(site, name, "1")
    branch = site.lead.land(run)["branch"]
    refused = revert(site, run)
    assert (refused.status_code, refused.json()["code"]) == (409, "not_on_branch")
    assert branch in refused.json()["detail"]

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

    assert hub.opened[1]["title"] == f'Revert "{run["prompt"]}"'
    assert files_at(site, undone["commit"]) == ["app.py"]
