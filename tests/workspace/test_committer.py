from datetime import UTC, datetime

import pytest

from agent_runtime.core.errors import ConfigError
from agent_runtime.core.view import View
from agent_runtime.engines.sandbox import Sandbox
from agent_runtime.workspace import committer
from agent_runtime.workspace.committer import Committer
from agent_runtime.workspace.git import GitError
from agent_runtime.workspace.repository import Repository
from tests.support.git_account import git_account, needs_gpg, needs_ssh

AT = datetime(2026, 3, 1, tzinfo=UTC)
ADA = {"user.name": "Ada 김", "user.email": "ada@example.com"}
DEFAULT = "Simdeong <simdeong@localhost>"


@pytest.fixture
def account():
    with git_account() as made:
        yield made


@pytest.fixture
def repository(tmp_path, origin, account):
    return Repository(tmp_path / "repository", str(origin.path), "main", account.env)


async def commit(repository):
    head = await repository.head()
    maker = await Committer.of(repository)
    return await maker.commit(await repository.tree_of(head), head, "수수료 fix\n", AT)


async def verify(repository, account):
    account.run("git", "-C", repository.git.folder, "verify-commit", await commit(repository))


@pytest.mark.parametrize(
    ("settings", "variables", "author", "committed_by"),
    [
        ({}, {}, DEFAULT, DEFAULT),
        (ADA, {}, "Ada 김 <ada@example.com>", "Ada 김 <ada@example.com>"),
        ({"author.name": " <Lee>\n", "user.email": ""}, {}, "Lee <simdeong@localhost>", DEFAULT),
        (
            ADA | {"author.name": "Lee", "committer.email": "ci@example.com"},
            {"GIT_AUTHOR_NAME": "Bot", "GIT_COMMITTER_NAME": ""},
            "Bot <ada@example.com>",
            "Ada 김 <ci@example.com>",
        ),
    ],
)
async def test_the_identity_is_the_accounts(
    repository, account, settings, variables, author, committed_by
):
    account.configure(settings)
    account.env |= variables
    form = "--format=%an <%ae>%n%cn <%ce>%n%aI%n%cI"
    shown = (await repository.git.text("show", "-s", form, await commit(repository))).splitlines()
    assert shown[:2] == [author, committed_by]
    assert set(map(datetime.fromisoformat, shown[2:])) == {AT}
    assert (await Committer.of(repository)).identity == author


@pytest.mark.parametrize("way", ["xdg", "global", "variables", "include", "remote"])
async def test_the_config_is_found_where_git_finds_it(repository, account, way):
    (file := account.home / "other/git/config").parent.mkdir(parents=True)
    file.write_text("[user]\nname = Ada\n")
    one = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "Ada"}
    if way == "include":
        account.configure({"include.path": "~/other/git/config"})
    elif way == "remote":
        account.configure({f"includeIf.hasconfig:remote.*.url:{repository.source}.path": file})
    else:
        xdg = {"XDG_CONFIG_HOME": str(file.parents[1])}
        account.env |= {"xdg": xdg, "global": {"GIT_CONFIG_GLOBAL": str(file)}}.get(way, one)
    assert (await Committer.of(repository)).identity == "Ada <simdeong@localhost>"


async def test_no_other_setting_alters_the_commit(repository, account):
    plain = await commit(repository)
    account.configure({"i18n.commitEncoding": "euc-kr", "user.useConfigOnly": "true"})
    account.configure({"commit.gpgSign": "off", "gpg.format": "unknown", "user.signingKey": "x"})
    account.env |= {"GIT_AUTHOR_DATE": "@5 +0900", "TZ": "Asia/Seoul"}
    assert await commit(repository) == plain


@pytest.mark.parametrize("text", ["[user", "[commit]\ngpgSign = maybe", "[user]\nname = <>"])
async def test_a_broken_config_is_named(repository, account, text):
    (account.home / ".gitconfig").write_text(text)
    with pytest.raises(ConfigError, match=r"cannot be used: fatal: .*Correct it"):
        await Committer.of(repository)


@needs_ssh
async def test_ssh_signs(repository, account):
    account.sign_with_ssh()
    account.configure({"user.signingKey": "~/key", "i18n.commitEncoding": "euc-kr"})
    config = account.home / ".gitconfig"
    config.write_text(config.read_text().replace("gpgSign = true", "gpgSign"))
    await verify(repository, account)
    assert b"\nencoding" not in await repository.git.run("cat-file", "-p", await commit(repository))


@needs_ssh
async def test_an_ssh_agent_signs(repository, account):
    account.sign_with_ssh()
    with account.ssh_agent():
        account.run("ssh-add", "key")
        (account.home / "key").unlink()
        public = (account.home / "key.pub").read_text().strip()
        account.configure({"user.signingKey": f"key::{public}"})
        await verify(repository, account)


@needs_gpg
@pytest.mark.parametrize("elsewhere", [False, True])
async def test_gpg_signs(repository, account, elsewhere):
    if elsewhere:
        account.env["GNUPGHOME"] = str(account.home / "keys")
        account.configure({"gpg.program": account.script("own", 'touch ~/used; exec gpg "$@"')})
    account.sign_with_gpg()
    made = await commit(repository)
    assert (account.home / "used").exists() == elsewhere
    account.run("git", "-C", repository.git.folder, "verify-commit", made)


@needs_gpg
async def test_a_locked_gpg_key_fails_without_a_prompt_until_it_is_unlocked(repository, account):
    account.sign_with_gpg("a passphrase")
    with pytest.raises(ConfigError, match=r"could not be signed: .*gpg.*no passphrase"):
        await commit(repository)
    assert not (account.home / "prompted").exists()

    unlock = ("--batch", "--pinentry-mode=loopback", "--passphrase", "a passphrase")
    account.run("gpg", *unlock, "--clearsign")
    await verify(repository, account)


@needs_ssh
async def test_a_locked_ssh_key_fails_without_a_prompt(repository, account):
    account.sign_with_ssh("a passphrase")
    askpass = str(account.script("askpass", "touch ~/prompted"))
    account.env |= {"SSH_ASKPASS": askpass, "SSH_ASKPASS_REQUIRE": "force"}
    with pytest.raises(ConfigError, match=r"incorrect passphrase.*SSH_AUTH_SOCK"):
        await commit(repository)
    assert not (account.home / "prompted").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"gpg.format": "ssh"}, "user.signingkey"),
        ({"gpg.format": "pgp"}, "gpg.format"),
        ({"gpg.program": "no-such-program"}, "no-such-program"),
        pytest.param(
            {"gpg.format": "ssh", "user.signingKey": "~/absent"}, "absent", marks=needs_ssh
        ),
    ],
)
async def test_a_wrong_signing_setting_is_named(repository, account, settings, cause):
    account.configure({"commit.gpgSign": "true", **settings})
    with pytest.raises(ConfigError, match=f"could not be signed: .*{cause}.*gpgSign off"):
        await commit(repository)


@pytest.mark.parametrize(
    ("script", "seconds", "cause"),
    [
        ("exec tail -f /dev/null", 0.2, "did not end"),
        (r"cat >/dev/null; printf '\n[GNUPG:] SIG_CREATED \n' >&2", 15, "could not be signed"),
    ],
)
async def test_a_program_that_does_not_sign_makes_no_commit(
    repository, account, monkeypatch, script, seconds, cause
):
    monkeypatch.setattr(committer, "SIGNING_SECONDS", seconds)
    account.configure({"commit.gpgSign": "true", "gpg.program": account.script("own", script)})
    with pytest.raises(ConfigError, match=cause):
        await commit(repository)


async def test_a_missing_tree_is_not_blamed_on_the_signature(repository, account):
    account.configure({"commit.gpgSign": "true"})
    with pytest.raises(GitError):
        await (await Committer.of(repository)).commit("1" * 40, await repository.head(), "x", AT)


@needs_ssh
@needs_gpg
async def test_a_sandbox_sees_no_key_and_no_agent(account, monkeypatch):
    account.sign_with_ssh()
    account.sign_with_gpg()
    monkeypatch.setenv("HOME", str(account.home))
    own = {"SSH_AUTH_SOCK": f"{account.home}/agent", "GNUPGHOME": f"{account.home}/.gnupg"}
    sandbox = Sandbox(True, environment=account.env | own)
    listing = f"env; find {account.home} ~ -type f -o -type s; git config --list; echo looked"
    seen = (await sandbox.run(View((), cwd="/"), listing, timeout=30)).output
    assert "looked" in seen
    assert [each for each in (*own, "/key", ".gnupg", "signingkey") if each in seen] == []
