import pytest

from agent_runtime.core.config import Project
from agent_runtime.core.errors import Invalid
from agent_runtime.policy.scopes import Scope, scope_for


def scope(protected=(), **settings):
    workers = {
        "wallet": {"writeAllowlist": ["wallet/**"], **settings},
        "root": {"writeAllowlist": ["**"]},
        "kms": {"writeAllowlist": ["kms/"]},
        "ci": {"writeAllowlist": [".github/workflows/**"]},
    }
    return scope_for(Project(repo="/repo", workers=workers, protected=protected), "wallet")


@pytest.mark.parametrize(
    ("entry", "path", "access"),
    [
        ("wallet/**", "wallet/a/b.py", "write"),
        ("wallet/**", "wallet/.env.example", "write"),
        ("wallet/**", "wallet/한글 이름\n.py", "write"),
        ("./wallet/", "wallet/a.py", "write"),
        ("{wallet,docs}/**", "docs/a.md", "write"),
        ("app/[id].tsx", "app/[id].tsx", "write"),
        ("wallet/**", "wallet", "forbidden"),
        ("wallet/**", "wallet-2/a.py", "forbidden"),
        ("wallet/**", "Wallet/a.py", "forbidden"),
        ("wallet/**", "other/wallet/a.py", "forbidden"),
        ("wallet/**", "wallet/../kms/a.py", "forbidden"),
        ("wallet/**", "wallet/.git/config", "forbidden"),
        ("wallet/**", "wallet/GIT~1/config", "forbidden"),
        ("wallet/**", "wallet/.g\u200cit/config", "forbidden"),
        ("*.md", "docs/a.md", "forbidden"),
        ("README.md", "README.md\n", "forbidden"),
        ("**", "Makefile", "write"),
        ("**", ".github/workflows/ci.yml", "forbidden"),
        ("**", ".github", "forbidden"),
        ("**", "docs/codeowners", "forbidden"),
        ("*.toml", "simdeong.toml", "forbidden"),
        ("wallet/**", "wallet/.claude/settings.json", "forbidden"),
        ("wallet/**", "wallet/.codex", "forbidden"),
        (".github/**", ".github/workflows/ci.yml", "forbidden"),
        (".github/**", ".github/dependabot.yml", "write"),
        (".github/workflows/*.yml", ".github/workflows/ci.yml", "write"),
        ("simdeong.toml", "simdeong.toml", "write"),
    ],
)
def test_what_an_allowlist_entry_reaches(entry, path, access):
    assert scope(writeAllowlist=[entry]).judge(path).access == access


def test_the_stricter_setting_wins():
    strict = scope(proposeOnly=["wallet/api"], protected=["wallet/keys/"], handoffOwner="kms")
    assert strict.judge("wallet/api/v1.yaml").model_dump() == {
        "access": "propose",
        "rule": "proposeOnly: wallet/api",
        "owner": "kms",
    }
    assert strict.judge("wallet/keys/a").rule == "protected: wallet/keys/**"
    assert strict.judge("wallet/api/CODEOWNERS").access == "forbidden"


def test_a_single_star_restricts_one_level_only():
    root_files = scope(proposeOnly=["*"])
    assert [root_files.judge(p).access for p in ("Makefile", "wallet/a")] == ["propose", "write"]


def test_the_closest_worker_owns_a_path():
    paths = ["kms/a.py", "Makefile", ".github/workflows/a.yml", "CODEOWNERS"]
    assert [scope().judge(path).owner for path in paths] == ["kms", "root", "ci", None]


def test_a_table_of_owners_prefers_the_longer_glob():
    table = scope(proposeOnly=["api/**"], handoffOwner={"api/": "root", "api/kms/**": "kms"})
    assert [table.judge(path).owner for path in ("api/a", "api/kms/a")] == ["root", "kms"]


def test_a_grant_opens_what_it_names_and_no_more():
    before = scope(proposeOnly=["kms/**"])
    named, wide = before.granting(["kms/a.py", "CODEOWNERS"]), before.granting(["**"])
    paths = ["kms/a.py", "kms/b.py", "CODEOWNERS", "Makefile"]
    assert [named.judge(p).access for p in paths] == ["write", "propose", "write", "forbidden"]
    assert [wide.judge(p).access for p in paths] == ["propose", "propose", "forbidden", "write"]


@pytest.mark.parametrize("entry", ["../x", "/etc/**", "a/../../b", "", ".git/**", "!a", "*a" * 20])
def test_a_bad_entry_is_named(entry):
    for setting in ("writeAllowlist", "readHints", "proposeOnly"):
        with pytest.raises(Invalid, match=setting) as error:
            scope(**{setting: [entry]})
        assert repr(entry) in str(error.value)
    with pytest.raises(Invalid):
        scope().granting([entry])


@pytest.mark.parametrize(
    "settings",
    [{"cwd": "../x"}, {"cwd": "/x"}, {"handoffOwner": "x"}, {"handoffOwner": {"a": "x"}}],
)
def test_cwd_and_owners_are_checked(settings):
    with pytest.raises(Invalid, match=next(iter(settings))):
        scope(**settings)


def test_without_a_worker_nothing_is_writable():
    assert scope_for(Project(repo="/repo"), None).judge("a").access == "forbidden"


def test_a_scope_survives_json_in_its_public_spelling():
    original = scope(proposeOnly=["kms/**"]).granting(["Makefile"])
    assert original.model_dump()["writeAllowlist"] == ("wallet/**",)
    assert Scope.model_validate_json(original.model_dump_json()) == original
    assert Scope.model_validate({"read_hints": ["a"]}).read_hints == ("a",)
