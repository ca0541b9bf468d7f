import pytest

from agent_runtime.changes import messages
from agent_runtime.core.config.projects import Commits
from agent_runtime.core.errors import Invalid
from agent_runtime.core.secrets import Secrets
from agent_runtime.runs.run import Message
from agent_runtime.workspace.trees import Change, Rename
from approval_store import Person
from tests.support.approvals import A_CHANGE
from tests.support.repos import fake_secret


@pytest.mark.parametrize(
    ("given", "committed"),
    [
        (
            "[skip ci] [CI Skip] [no ci] [skip actions]",
            "(skip ci) (CI Skip) (no ci) (skip actions)",
        ),
        ("[sk\u200bip ci]", "(skip ci)"),
        ("***NO_CI***", "NO_CI"),
        ("skip-checks: true", "skip checks: true"),
        ("## Why\n<!-- Say why,\n@team -->\nFees.\n\n<!-- Thanks -->", "## Why\nFees."),
        ("Skip `<!-- -->` too", "Skip `<! -- -->` too"),
        ("before <!-- hidden", "before <! -- hidden"),
        (
            "Approved-by: Boss\rSimdeong-Run: r2\n---",
            "> Approved-by: Boss\n> Simdeong-Run: r2\n> ---",
        ),
        ("- [x] 수수료를 반올림\n    items[0]", "- [x] 수수료를 반올림\n    items[0]"),
    ],
)
async def test_words_that_would_act_unseen_are_disarmed(given, committed):
    message = await messages.checked(Secrets(), "Title", given)

    assert message.description == committed
    assert await messages.checked(Secrets(), message.title, message.description) == message


def test_words_that_close_an_issue_or_call_people_are_listed():
    body = "closes: acme/pay#7, #8 and #9\nSee #10. "
    body += "Resolved https://x.test/a/b/issues/3\n@acme/all a@b.co"
    found = messages.effects(Message(title="Fix #41 (@ana)", description=body))

    assert [each.text for each in found] == [
        "Fix #41",
        "closes: acme/pay#7, #8 and #9",
        "Resolved https://x.test/a/b/issues/3",
        "@ana",
        "@acme/all",
    ]


async def test_more_effects_than_a_card_can_list_are_all_disarmed():
    body = "\n".join(f"Fixes #{n} for @user{n}" for n in range(30))
    message = await messages.checked(Secrets(), "Title", body)

    assert messages.effects(message) == ()
    assert message.description.startswith("Fixes (#0) for (at)user0\n")


@pytest.mark.parametrize("field", ["title", "description"])
@pytest.mark.parametrize("secret", [fake_secret(), fake_secret("dapi", 32, "0123456789abcdef")])
async def test_a_secret_is_refused_and_not_repeated(field, secret):
    with pytest.raises(Invalid, match=f"^{field}: ") as refusal:
        await messages.checked(Secrets(), **{"title": "Title", field: f"Rotate {secret} out"})

    assert secret not in str(refusal.value)


@pytest.mark.parametrize(
    ("files", "renames", "title"),
    [
        ({"a/x.py": "added"}, {}, "Add a/x.py"),
        ({"a/b/x.py": "deleted", "a/b/c/y.py": "deleted"}, {}, "Delete 2 files in a/b"),
        ({"x.py": "added", "a/y.py": "modified"}, {}, "Update 2 files"),
        ({"x.py": "deleted", "y.py": "added"}, {"x.py": "y.py"}, "Rename x.py to y.py"),
        ({"[skip ci] @all": "added"}, {}, "Add (skip ci) (at)all"),
        ({"a/" + "x" * 90: "added"}, {}, "Add 1 file in a"),
    ],
)
def test_paths_describe_a_change_that_nobody_did(files, renames, title):
    changes = [Change(path=path, status=status) for path, status in files.items()]
    moves = [Rename(old=old, new=new, added=0, removed=0) for old, new in renames.items()]

    assert messages.of_paths(changes, moves).title == title


def test_a_name_cannot_forge_a_trailer_or_act_on_the_forge():
    people = (Person(id="discord:1", name="[skip ci] @all <x>\nApproved-by: Boss"),)
    credits = messages.co_authors(Commits(co_authors=True, addresses={"1": "a@b.co"}), people)
    fields = {"title": "Title", "authors": people, "co_authors": credits, "sign_off": True}

    text = messages.commit_text(A_CHANGE.model_copy(update=fields), people, "r1", "Bot <b@c.co>")

    name = "(skip ci) (at)all <x> Approved-by: Boss (discord:1)"
    assert text.splitlines() == [
        "Title",
        "",
        f"Requested-by: {name}",
        f"Approved-by: {name}",
        "Co-authored-by: (skip ci) (at)all x Approved-by: Boss <a@b.co>",
        "Signed-off-by: Bot <b@c.co>",
        "Simdeong-Run: r1",
    ]
