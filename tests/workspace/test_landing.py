import json
from datetime import UTC, datetime

import httpx
import pytest

from agent_runtime.core.config.projects import GitHub
from agent_runtime.core.errors import ConfigError, Conflict, Unavailable
from agent_runtime.workspace.github import Pulls
from agent_runtime.workspace.landing import Landing, land_on_own_branch, open_pull_request
from agent_runtime.workspace.remote import PushRefused
from agent_runtime.workspace.repository import MergeConflict
from tests.support.repos import git, write

API = "http://127.0.0.1:9/api"
PULLS, URL = f"{API}/repos/team/pay/pulls", "https://github.example/team/pay/pull/7"


@pytest.fixture
def change(opened):
    async def make(run_id="r1", path="wallet-api/app.py"):
        checkout = await opened(key=run_id)
        write(checkout.path, {path: "FEE = 2\n"})
        message = f"Raise the fee\n\nBecause.\n\nRequested-by: 민수\nSimdeong-Run: {run_id}\n"
        at, tree = datetime(2026, 1, 2, tzinfo=UTC), await checkout.snapshot()
        return Landing(run_id=run_id, base=checkout.state.base, tree=tree, at=at, message=message)

    return make


async def accept(base, tree):
    pass


@pytest.fixture
def landed(repository, project):
    async def land_(landing, mode, recheck=accept):
        github = GitHub(repository="team/pay", api_url=API)
        changed = project.model_copy(update={"github": github})
        pulls = Pulls.of(repository, changed) if mode == "pull_request" else None
        head = await repository.head()
        pushed = await land_on_own_branch(repository, landing, head, pulls=pulls, recheck=recheck)
        if not pulls or pushed.url:
            return pushed
        return pushed.model_copy(update={"url": await open_pull_request(pulls, landing, "main")})

    return land_


async def test_exactly_the_tree_lands_once(origin, change, landed):
    landing, branch = await change(), "simdeong/r1"
    first = await landed(landing, "branch")
    assert (first.commit, first.branch, first.base) == (origin.head(branch), branch, landing.base)
    assert origin.head(f"{branch}^{{tree}}") == landing.tree
    assert git(origin.path, "log", "-1", "--format=%B", branch) == landing.message.strip()
    origin.commit({"README.md": "moved on"})
    assert await landed(landing, "branch") == first


async def test_a_branch_that_was_merged_and_deleted_is_not_pushed_again(origin, change, landed):
    landing = await change()
    first = await landed(landing, "branch")
    git(origin.path, "branch", "-M", first.branch, "main")
    assert await landed(landing, "branch") == first
    assert origin.branches() == ["main"]


async def test_a_failed_recheck_or_a_conflict_lands_nothing(origin, change, landed):
    async def refuse(base, tree):
        raise Conflict("No.")

    landing = await change()
    origin.commit({"README.md": "moved"})
    with pytest.raises(Conflict, match="No"):
        await landed(landing, "branch", refuse)
    origin.commit({"wallet-api/app.py": "FEE = 3\n"})
    with pytest.raises(MergeConflict, match=r"wallet-api/app\.py"):
        await landed(landing, "branch")
    origin.commit({"wallet-api/app.py": "FEE = 2\n"})
    with pytest.raises(Conflict, match="already has this change"):
        await landed(landing, "branch")
    assert origin.branches() == ["main"]


async def test_another_s_branch_is_never_overwritten(origin, change, landed):
    git(origin.path, "branch", "simdeong/r1")
    with pytest.raises(Conflict, match="other work"):
        await landed(await change(), "branch")


async def test_a_checked_out_branch_is_refused_with_a_remedy(origin, repository, change, landed):
    landing = await change()
    repository.source = str(origin.clone)
    commit = (await landed(landing, "branch")).commit
    with pytest.raises(PushRefused, match='Use land = "branch"'):
        await repository.push(commit, "main")
    assert git(origin.clone, "status", "--short") == ""


async def test_the_team_s_own_hooks_still_decide(origin, change, landed):
    write(origin.path, {"hooks/pre-receive": "#!/bin/sh\necho frozen until Monday\nexit 1\n"})
    (origin.path / "hooks/pre-receive").chmod(0o755)
    with pytest.raises(PushRefused, match="frozen until Monday"):
        await landed(await change(), "branch")


async def test_work_can_go_on_from_a_landed_branch(repository, checkouts, scope, change, landed):
    commit = (await landed(await change(), "branch")).commit
    checkout = await checkouts.open(repository, "r1", commit, None, scope)
    assert git(checkout.path, "log", "--format=%s") == "Raise the fee\nStart"


async def test_a_pull_request_is_opened_once(origin, repository, change, landed, respx_mock):
    repository.environment = {"GITHUB_TOKEN": "token"}
    listed = respx_mock.get(PULLS, params={"head": "team:simdeong/r1", "state": "all"})
    listed.respond(json=[])
    created = respx_mock.post(PULLS).respond(503)
    landing = await change()
    with pytest.raises(Unavailable, match="503"):
        await landed(landing, "pull_request")

    created.respond(201, json={"html_url": URL})
    first = await landed(landing, "pull_request")
    assert (first.url, first.commit) == (URL, origin.head("simdeong/r1"))
    request = created.calls.last.request
    sent = json.loads(request.content)
    assert request.headers["Authorization"] == "Bearer token"
    assert (sent["head"], sent["base"], sent["title"]) == ("simdeong/r1", "main", "Raise the fee")
    assert sent["body"].startswith("Because.\n\nRequested-by: 민수")

    listed.respond(json=[{"html_url": URL, "head": {"sha": first.commit}}])
    git(origin.path, "branch", "-D", "simdeong/r1")
    assert await landed(landing, "pull_request") == first
    assert (created.call_count, origin.branches()) == (2, ["main"])


async def test_a_lost_answer_still_finds_the_pull_request(repository, change, landed, respx_mock):
    repository.environment = {"GITHUB_TOKEN": "token"}
    answers = [[], [{"html_url": URL, "head": {"sha": "1" * 40}}]]
    respx_mock.get(PULLS).side_effect = [httpx.Response(200, json=pulls) for pulls in answers]
    respx_mock.post(PULLS).side_effect = httpx.ReadTimeout
    assert (await landed(await change(), "pull_request")).url == URL


async def test_a_bad_token_is_told_before_a_push(origin, repository, change, landed, respx_mock):
    respx_mock.get(PULLS).respond(401, json={"message": "Bad credentials"})
    for environment in ({}, {"GITHUB_TOKEN": "old"}):
        repository.environment = environment
        with pytest.raises(ConfigError, match="GITHUB_TOKEN"):
            await landed(await change(), "pull_request")
    assert origin.branches() == ["main"]
