import pytest

from agent_runtime.core.config import Limits, Project
from agent_runtime.core.secrets import Secrets
from agent_runtime.policy.scopes import scope_for
from agent_runtime.workspace.checkouts import Checkouts
from agent_runtime.workspace.guard import judge
from agent_runtime.workspace.repository import Repository
from tests.support.repos import make_origin

WORKERS = {
    "wallet": {
        "cwd": "wallet-api",
        "writeAllowlist": ["wallet-api/**"],
        "proposeOnly": ["contracts/**"],
        "handoffOwner": "kms",
    },
    "kms": {"writeAllowlist": ["kms-api/**"]},
}


@pytest.fixture
def origin(tmp_path):
    return make_origin(tmp_path)


@pytest.fixture
def project(origin):
    return Project(repo=str(origin.path), workers=WORKERS)


@pytest.fixture
def scope(project):
    return scope_for(project, "wallet")


@pytest.fixture
def repository(tmp_path, origin):
    return Repository(tmp_path / "repository", str(origin.path), "main", {})


@pytest.fixture
def checkouts(tmp_path):
    return Checkouts(tmp_path / "checkouts")


@pytest.fixture
def opened(repository, checkouts, scope):
    """Opens a checkout at the branch's head; keywords change the wallet worker's scope."""

    async def open_(tree=None, key="one", **changes):
        changed = scope.model_copy(update=changes)
        return await checkouts.open(repository, key, await repository.head(), tree, changed)

    return open_


@pytest.fixture
def judged(repository):
    async def judge_(checkout, secrets=None, **limits):
        state, tree = checkout.state, await checkout.snapshot()
        secrets = secrets or Secrets()
        return await judge(repository, state.base, tree, state.scope, Limits(**limits), secrets)

    return judge_
