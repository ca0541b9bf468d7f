"""Suspected secrets, and what a waiver lets through."""

import base64

import pytest

from agent_runtime.core.config import Limits
from agent_runtime.core.secrets import MASK, Secrets
from agent_runtime.workspace import trees
from agent_runtime.workspace.guard import judge
from tests.support.repos import fake_secret

APP, OTHER = "wallet-api/app.py", "wallet-api/other.py"
PASSWORD, TOKEN, OWN = fake_secret("q7!", 12), fake_secret(), fake_secret("own", 30)
SIGNUP = f'user = signup(password="{PASSWORD}")\n'


@pytest.fixture
def judged(repository, scope):
    async def judge_(files, waived=(), own=OWN):
        base = await repository.head()
        with trees.Draft(await repository.tree_of(base)) as draft:
            for path, text in files.items():
                draft.add(path, trees.FILE, text.encode())
            tree = await draft.write(repository.git)
        return await judge(repository, base, tree, scope, Limits(), Secrets([own]), waived)

    return judge_


def fingerprints(judgement):
    return [suspect.fingerprint for suspect in judgement.suspects]


async def test_a_waiver_follows_its_value_within_one_file(judged):
    first = await judged({APP: SIGNUP + SIGNUP})
    (suspect,) = first.suspects
    assert (suspect.path, suspect.line, suspect.rule, suspect.own) == (APP, 1, "password", False)
    assert suspect.excerpt == f'user = signup(password="{MASK}")'
    assert [v.reason for v in first.violations] == [f"a secret on line 1 (password: {MASK})"]

    moved = await judged({APP: "\n\n" + SIGNUP}, fingerprints(first))
    assert (moved.violations, moved.suspects) == ([], [])
    assert [(s.line, s.fingerprint) for s in moved.waived] == [(3, suspect.fingerprint)]
    for files in ({OTHER: SIGNUP}, {APP: SIGNUP.replace("q7", "q8")}):
        assert (await judged(files, fingerprints(first))).violations


async def test_waiving_one_of_two_on_a_line_leaves_the_other(judged):
    files = {APP: f'login(password="{PASSWORD}", key="{TOKEN}")\n'}
    both = fingerprints(await judged(files))
    assert len(both) == 2
    for waived, left in (both, both[::-1]):
        judgement = await judged(files, [waived])
        assert fingerprints(judgement) == [left]
        assert [v.rule for v in judgement.violations] == ["secret"]
    assert (await judged(files, both)).violations == []


async def test_an_excerpt_is_short_and_shows_no_value(judged):
    line = f"{'a ' * 200}{PASSWORD} \x1b {TOKEN} {OWN} {'b ' * 200}"
    judgement = await judged({APP: SIGNUP + line})

    assert len(judgement.suspects) == 3
    assert all(len(s.excerpt) <= 160 and s.excerpt.isprintable() for s in judgement.suspects)
    assert f"a {MASK}   {MASK} {MASK} b" in judgement.suspects[1].excerpt
    assert not any(value[-8:] in judgement.model_dump_json() for value in (PASSWORD, TOKEN, OWN))


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    ("line", "own"),
    [
        (OWN, OWN),
        (f'password = "{OWN}"', OWN),
        (f'password = "a!{OWN}9"', OWN),
        (TOKEN, TOKEN),
        (TOKEN, f"{TOKEN}:and more"),
        *((f"Authorization: Basic {encoded(f'{user}:{OWN}')}", OWN) for user in ("a", "ab", "abc")),
    ],
    ids=range(8),
)
async def test_our_own_secret_is_never_let_through(origin, judged, line, own):
    origin.commit({APP: f"{line}\n"})
    files = {APP: f"{line} # again\n"}
    judgement = await judged(files, fingerprints(await judged(files, own=own)), own)

    assert {suspect.own for suspect in judgement.suspects} == {True}
    assert judgement.waived == []
    assert [v.rule for v in judgement.violations] == ["secret"]


async def test_a_value_that_its_file_already_had_is_no_finding(origin, judged):
    origin.commit({APP: SIGNUP})
    renamed = SIGNUP.replace("signup", "register")
    judgement = await judged({APP: f"{renamed}{TOKEN}\n", OTHER: renamed})

    assert [(s.path, s.line) for s in judgement.suspects] == [(APP, 2), (OTHER, 1)]


async def test_lines_are_counted_through_hunks_and_files(origin, judged):
    origin.commit({APP: "a\nb\nc\nd\ne"})
    files = {APP: f"\n\na\nc\n+\n{SIGNUP}d\n\\ x\n{TOKEN}", OTHER: f"\n@@ -1 +9\n{TOKEN}\n"}

    places = [(s.path, s.line) for s in (await judged(files)).suspects]
    assert places == [(APP, 6), (APP, 9), (OTHER, 3)]
