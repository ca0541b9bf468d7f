import json

import pytest
from typer.testing import CliRunner

from agent_runtime.cli.guard import app
from agent_runtime.workspace.lfs import Pointer
from tests.support.lfs import ATTRIBUTES
from tests.support.repos import fake_secret, git, write

CONFIG = """
[projects.pay]
repo = "origin.git"
[projects.pay.workers.wallet]
writeAllowlist = ["wallet-api/**"]
proposeOnly = ["contracts/**"]
"""


@pytest.fixture
def check(origin, tmp_path):
    write(tmp_path, {"simdeong.toml": CONFIG})
    git(origin.clone, "switch", "-c", "work")

    def run(*options, path=origin.clone / "wallet-api"):
        common = ["check", "--config", str(tmp_path / "simdeong.toml"), "--worker", "wallet"]
        return CliRunner().invoke(app, [*common, *options, str(path)], catch_exceptions=False)

    return run


def test_changes_in_scope_pass_though_the_branch_moved_on(origin, check):
    git(origin.clone, "switch", "main")
    origin.commit({"kms-api/keys.py": "a colleague's"})
    git(origin.clone, "switch", "work")
    write(origin.clone, {"wallet-api/new.py": "x", "debug.log": "x"})
    result = check()
    assert result.stdout == "write     wallet-api/new.py\nAll of it could land.\n"
    assert result.exit_code == 0


def test_commits_and_hidden_edits_are_judged(origin, check):
    write(origin.clone, {"README.md": "committed"})
    git(origin.clone, "commit", "-am", "Edit")
    git(origin.clone, "update-index", "--assume-unchanged", "kms-api/keys.py")
    write(origin.clone, {"kms-api/keys.py": "hidden", "wallet-api/a": fake_secret()})
    result = check("--json")
    found = {v["path"]: v["rule"] for v in json.loads(result.stdout)["violations"]}
    outside = dict.fromkeys(["README.md", "kms-api/keys.py"], "writeAllowlist")
    assert (result.exit_code, found) == (1, outside | {"wallet-api/a": "secret"})
    assert "README.md" not in check("--base", "HEAD").stdout


def test_a_proposal_could_not_land(origin, check):
    write(origin.clone, {"contracts/a\n::error": "x"})
    result = check()
    assert result.exit_code == 1
    assert result.stdout.startswith("propose   contracts/a\\n::error")


def test_a_linked_worktree_with_converted_line_endings_is_clean(origin, check, tmp_path):
    write(origin.clone, {".gitattributes": "*.md text eol=crlf\n"})
    git(origin.clone, "add", "-A")
    git(origin.clone, "commit", "-m", "Convert")
    git(origin.clone, "worktree", "add", tmp_path / "linked")
    assert (tmp_path / "linked/README.md").read_bytes().endswith(b"\r\n")
    assert check("--base", "work", path=tmp_path / "linked").stdout == "Nothing changed.\n"


@pytest.mark.parametrize("option", ["--worker", "--project", "--base", "--config"])
def test_an_error_is_no_verdict(check, option):
    result = check(option, "missing")
    assert result.exit_code == 2
    assert "missing" in result.stderr


def test_the_teams_patterns_and_the_configs_own_secrets_count(origin, check, tmp_path, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN", raising=False)
    own = "-".join(["plain", "words", "as", "a", "token"])
    patterns = "secret_patterns = ['ACME-[0-9]{6}']"
    write(tmp_path, {"simdeong.toml": patterns + CONFIG, ".env": f"GITHUB_TOKEN={own}\n"})
    write(origin.clone, {"wallet-api/a": "ACME-123456", "wallet-api/b": own, "wallet-api/c": "x"})
    found = {v["path"]: v["rule"] for v in json.loads(check("--json").stdout)["violations"]}
    assert found == {"wallet-api/a": "secret", "wallet-api/b": "secret"}


def test_it_ignores_what_the_runtime_does_but_nothing_that_is_committed(origin, check, tmp_path):
    config = CONFIG.replace("[projects.pay]", '[projects.pay]\nignore = ["*.tmp"]')
    write(tmp_path, {"simdeong.toml": config + 'reports = ["junit.xml"]\n'})
    write(origin.clone, {".venv/.gitignore": "*", ".venv/a": "x", "a.tmp": "x", "junit.xml": "x"})
    assert check().stdout == "Nothing changed.\n"
    git(origin.clone, "add", "--force", ".venv/a", "a.tmp")
    git(origin.clone, "commit", "-m", "Add")
    found = [v["path"] for v in json.loads(check("--json").stdout)["violations"]]
    assert found == [".venv/a", "a.tmp"]


def test_lfs_files_are_judged_by_their_content(origin, check):
    git(origin.clone, "switch", "main")
    origin.commit({".gitattributes": ATTRIBUTES, "old.bin": Pointer.to(b"old").blob})
    git(origin.clone, "switch", "-C", "work")
    secret = Pointer.to(content := fake_secret().encode())
    write(origin.clone, {"wallet-api/a.bin": secret.blob})
    git(origin.clone, "add", "--all")
    git(origin.clone, "commit", "-m", "Add")
    write(origin.clone, {"old.bin": "old"})
    (unread,) = json.loads(check("--json").stdout)["violations"]
    assert (unread["rule"], "git lfs pull" in unread["reason"]) == ("lfs", True)
    write(origin.clone, {secret.path_in(origin.clone / ".git/lfs"): content})
    assert [v["rule"] for v in json.loads(check("--json").stdout)["violations"]] == ["secret"]
