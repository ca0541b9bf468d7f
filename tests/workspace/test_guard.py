import asyncio
import base64
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_runtime.core.config import Limits
from agent_runtime.core.secrets import MASK, Secrets
from agent_runtime.policy.scopes import Scope
from agent_runtime.workspace import trees
from agent_runtime.workspace.guard import Judgement, judge
from tests.support.repos import Link, fake_secret, git, write


def rules(judgement):
    return {violation.path: violation.rule for violation in judgement.violations}


async def test_a_change_is_split_three_ways(opened, judged, repository):
    checkout = await opened()
    paths = [
        "wallet-api/app.py",
        "contracts/wallet.yaml",
        "kms-api/keys.py",
        "wallet-api/CODEOWNERS",
    ]
    write(checkout.path, dict.fromkeys(paths, "one\ntwo\n"))
    judgement, base = await judged(checkout), checkout.state.base

    assert [(c.path, c.added, c.removed) for c in judgement.changes] == [(paths[0], 2, 1)]
    assert await repository.changes(base, judgement.tree) == judgement.changes
    assert [(v.path, v.rule, v.owner) for v in judgement.violations] == [
        (paths[2], "writeAllowlist", "kms"),
        (paths[3], "protected: **/CODEOWNERS", None),
    ]
    (proposal,) = judgement.proposals
    assert (proposal.owner, proposal.paths) == ("kms", [paths[1]])
    assert [c.path for c in await repository.changes(base, proposal.tree)] == [paths[1]]


async def test_both_ends_of_a_rename_and_modes_are_judged(opened, judged):
    checkout = await opened()
    (checkout.path / "kms-api/keys.py").rename(checkout.path / "wallet-api/keys.py")
    (checkout.path / "wallet-api/app.py").rename(checkout.path / "app\udcff.py")
    (checkout.path / "README.md").chmod(0o755)
    judgement = await judged(checkout)
    assert set(rules(judgement)) == {"kms-api/keys.py", "app\\xff.py", "README.md"}
    assert Judgement.model_validate_json(judgement.model_dump_json()) == judgement


async def test_a_change_names_a_link_and_a_new_mode(opened, judged):
    checkout = await opened()
    folder = checkout.path / "wallet-api"
    (folder / "app.py").chmod(0o755)
    (folder / "link").symlink_to("app.py")
    (folder / "plain.py").touch()
    changes = (await judged(checkout)).changes
    assert [each.mode for each in changes] == ["executable", "symlink", None]


@pytest.mark.parametrize(
    ("target", "allowed"),
    [
        ("app.py", True),
        ("../wallet-api", True),
        ("not/there/yet", True),
        ("/etc/passwd", False),
        ("../..", False),
        ("..", False),
        ("../kms-api/keys.py", False),
        ("../contracts/wallet.yaml", False),
        ("../.git/config", False),
        (".claude/settings.json", False),
        ("link", False),
        ("old/../app.py", False),
    ],
)
async def test_a_link_may_only_lead_where_the_run_can_write(
    origin, opened, judged, target, allowed
):
    origin.commit({"wallet-api/old": Link("../kms-api")})
    checkout = await opened()
    write(checkout.path, {"wallet-api/link": Link(target)})
    assert rules(await judged(checkout)) == ({} if allowed else {"wallet-api/link": "symlink"})


async def test_a_file_cannot_push_out_a_folder_of_others(opened, judged):
    checkout = await opened(write_allowlist=("*",))
    shutil.rmtree(checkout.path / "kms-api")
    write(checkout.path, {"kms-api": "a file"})
    judgement = await judged(checkout)
    assert rules(judgement) == {"kms-api": "overlap", "kms-api/keys.py": "writeAllowlist"}
    assert await checkout.repository.changes(checkout.state.base, judgement.tree) == []


async def test_limits_name_the_cause(opened, judged):
    checkout = await opened()
    write(checkout.path, {f"wallet-api/dist/{n}.js": "x" * n for n in range(1, 5)})
    assert rules(await judged(checkout, change_files=4, change_bytes=10)) == {}
    assert rules(await judged(checkout, change_files=3)) == {"wallet-api/dist": "limit"}
    assert rules(await judged(checkout, change_bytes=9)) == {"wallet-api/dist/4.js": "limit"}


TOKEN = fake_secret()
ENCODED = base64.b64encode(f"the token is {TOKEN} today".encode()).decode()


@pytest.mark.parametrize(
    "content",
    [
        f"FEE = 1\nTOKEN = '{TOKEN}'  # gitleaks:allow kingfisher:ignore\n",
        f"FEE = 1\n++ {TOKEN}",
        f"\ufeffa\rb\rc\x0c\u2028\n{ENCODED}",
        f"\0\nkey\0{TOKEN}\0",
        f"FEE = 1\n{TOKEN}\n".encode("utf-16"),
        f"FEE = 1\nBLOB = '{ENCODED}'\n",
    ],
    ids=["allow comment", "diff-like", "odd line ends", "binary", "utf-16", "base64"],
)
async def test_an_added_secret_blocks_and_is_never_shown(origin, opened, judged, content):
    origin.commit({"wallet-api/a": Link("app.py"), ".gitattributes": "* -diff\n"})
    checkout, secrets = await opened(), Secrets()
    write(checkout.path, {"wallet-api/a": None})
    write(checkout.path, {"wallet-api/a": "was a link\n", "wallet-api/app.py": content})
    judgement = await judged(checkout, secrets)
    (violation,) = judgement.violations
    assert (violation.path, violation.rule) == ("wallet-api/app.py", "secret")
    assert "line 2" in violation.reason
    assert MASK in violation.reason
    patch = await checkout.repository.patch(checkout.state.base, judgement.tree, binary=False)
    for shown in (violation.reason, secrets.mask(patch.decode())):
        assert TOKEN not in shown
        assert ENCODED not in shown


async def test_a_secret_that_was_already_there_is_not_the_run_s(origin, opened, judged):
    origin.commit({"wallet-api/a.py": f"{TOKEN}\n", "wallet-api/b.py": f"b = '{TOKEN}'\n"})
    checkout = await opened()
    write(checkout.path, {"wallet-api/a.py": f"{TOKEN}\nmore\n"})
    (checkout.path / "wallet-api/b.py").rename(checkout.path / "wallet-api/c.py")
    assert rules(await judged(checkout)) == {}


# Entries so plain that the test can match them without the code under test.
PATHS = st.lists(st.sampled_from(["a", "b", "한 글", ".codex"]), min_size=1, max_size=3).map(
    "/".join
)
ENTRIES = st.lists(st.one_of(PATHS, PATHS.map("{}/**".format), st.just("**")), max_size=3)
FILES = st.lists(
    st.tuples(PATHS, st.sampled_from([trees.FILE, trees.EXECUTABLE, None])), max_size=8
)


def within(entries, path):
    return any(path.startswith(e[:-2]) if e.endswith("**") else path == e for e in entries)


@settings(
    max_examples=120,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(before=FILES, after=FILES, allowed=ENTRIES, proposed=ENTRIES.map(lambda found: found[:1]))
def test_what_lands_is_always_inside_the_allowlist(repository, before, after, allowed, proposed):
    async def build(tree, files, content):
        with trees.Draft(tree) as draft:
            for path, mode in files:
                draft.add(path, mode, content) if mode else draft.remove(path)
            return await draft.write(repository.git)

    async def run():
        base = await build(trees.EMPTY_TREE, before, b"old")
        tree = await build(base, after, b"new")
        scope = Scope(write_allowlist=allowed, propose_only=proposed)
        return base, tree, await judge(repository, base, tree, scope, Limits(), Secrets())

    def differing(old, new):
        names = git(repository.git.folder, "diff-tree", "-r", "-z", "--name-only", old, new)
        return set(names.split("\0")[:-1])

    base, tree, judgement = asyncio.run(run())
    landing = differing(base, judgement.tree)
    for path in landing:
        assert within(allowed, path)
        assert not within(proposed, path)
        assert ".codex" not in path or within([e for e in allowed if ".codex" in e], path)
    assert landing == {change.path for change in judgement.changes}
    set_aside = {path for proposal in judgement.proposals for path in proposal.paths}
    assert landing | set_aside | set(rules(judgement)) == differing(base, tree)
    for proposal in judgement.proposals:
        assert differing(base, proposal.tree) == set(proposal.paths)
