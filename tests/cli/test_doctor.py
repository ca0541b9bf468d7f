import json

import pytest

from agent_runtime.cli.checks import discord
from agent_runtime.cli.options import with_database
from agent_runtime.core.config import Config, load_config
from agent_runtime.deliveries import store as deliveries
from agent_runtime.engines import filesystem
from tests.support.commands import simdeong
from tests.support.databases import plain_engine
from tests.support.discord_setup import BOT_ROLE, GUILD, served_guild
from tests.support.git_account import git_account, needs_ssh
from tests.support.github import github
from tests.support.runtime import WORKERS, free_port

CHECKED = {name: {"checks": ["true"]} for name in WORKERS}


@pytest.fixture
def guild():
    with served_guild() as served:
        yield served


def examine(site, guild, status="failed"):
    code, said = simdeong(site.folder, site.env | guild.env, "doctor", "--json")
    report = json.loads(said)
    assert code == (0 if report["ok"] else 1)
    assert all(each["remedy"] for each in report["checks"] if each["status"] != "ok")
    return [each["message"] for each in report["checks"] if each["status"] == status]


def mentions(messages, *parts):
    assert len(messages) == len(parts), messages
    for message, part in zip(messages, parts, strict=True):
        assert part in message


def test_a_sound_installation_passes_and_is_left_as_it_was(install, guild):
    site = install(started=False, project={"workers": CHECKED})
    before = {path: path.stat().st_mtime_ns for path in site.folder.rglob("*")}
    assert examine(site, guild) == examine(site, guild, "warning") == []
    assert {path: path.stat().st_mtime_ns for path in site.folder.rglob("*")} == before


def test_every_fault_is_named_at_once(install, guild):
    nobody = f"mysql+aiomysql://me@127.0.0.1:{free_port()}/simdeong"
    project = {"branch": "next", "channels": [guild.channels[0]["id"], "7"]}
    config = {"database_url": nobody, "roles": {"admin": {"discord_roles": ["8"]}}}
    site = install(started=False, config=config, project=project, env={"MODEL_KEY": ""})
    guild.application["flags"] = 0
    guild.channels[0]["permission_overwrites"] = [
        {"id": BOT_ROLE, "allow": 1 << 14, "deny": 0},
        {"id": GUILD, "allow": 0, "deny": 1 << 14 | 1 << 15},
    ]
    mentions(
        examine(site, guild),
        "MODEL_KEY is not set",
        "The database failed",
        "no branch 'next'",
        "may not read messages",
        "lacks: Attach Files.",
        "cannot see channel 7",
        "has the role 8",
    )


@pytest.mark.parametrize(
    ("tags", "wanted", "moderator", "said"),
    [
        (["Staff", "Bug"], None, False, [("ok", "tagged Bug")]),
        (["Bug", "심덩"], "심덩", False, [("ok", "tagged 심덩")]),
        (["Staff"], None, False, [("failed", "the bot may apply none")]),
        (["Staff"], None, True, [("ok", "tagged Staff")]),
        (["Staff", "Bug"], "staff", False, [("warning", "only moderators"), ("ok", "tagged Bug")]),
        (["Bug"], "Bugs", False, [("warning", "has no tag Bugs"), ("ok", "tagged Bug")]),
    ],
)
def test_a_forum_that_requires_tags_is_looked_over(guild, tmp_path, tags, wanted, moderator, said):
    forum = guild.channels[1]
    forum["flags"] = 1 << 4
    forum["available_tags"] = [
        {"id": str(number), "name": name, "moderated": name == "Staff"}
        for number, name in enumerate(tags)
    ]
    forum["permission_overwrites"] = [{"id": BOT_ROLE, "allow": moderator << 34, "deny": 0}]
    project = {"repo": "unused.git", "channels": [forum["id"]], "forum_tag": wanted}
    config = Config.model_validate(
        {"projects": {"payments": project}}, context={"folder": tmp_path}
    )

    about_tags = list(discord.check(config.with_environment(guild.env)))[2:]

    assert [each.status for each in about_tags] == [status for status, _ in said]
    mentions([each.message for each in about_tags], *(words for _, words in said))


@needs_ssh
def test_the_forge_is_asked_whether_it_would_open_a_pull_request(install, guild):
    with github() as hub:
        env = hub.install_app()
        project = {"land": "pull_request", "github": hub.settings, "repo": hub.git_url}
        site = install(started=False, project=project | {"workers": CHECKED}, env=env)
        hub.origin, hub.forbidden = site.origin, {"actions.list_workflow_runs_for_repo"}
        mentions(examine(site, guild, "warning"), "GitHub Actions cannot be read")
        hub.app.permissions["pull_requests"] = "read"
        mentions(examine(site, guild), "may not write: Pull requests")
        assert (hub.pulls, site.origin.branches()) == ({}, ["main"])


def test_a_bad_token_is_one_fault(install, guild):
    with github() as hub:
        project = {"land": "pull_request", "github": hub.settings, "repo": hub.git_url}
        site = install(started=False, project=project, env={"GITHUB_TOKEN": "an-expired-token"})
        hub.origin, hub.token = site.origin, "another"
        mentions(examine(site, guild), "Bad credentials")

        site.configure({"projects": {"payments": {"land": "branch"}}})  # The forge is not asked.
        mentions(examine(site, guild), "git ls-remote failed")


def test_a_signature_is_tried(install, guild, tmp_path, monkeypatch):
    with git_account() as account:
        site = install(started=False, env={"HOME": str(account.home)})
        (tmp_path / "opt").mkdir()
        account.configure({"user.name": "Ada", "user.email": "ada@example.com"})
        account.sign_with_ssh(key=tmp_path / "opt/key")
        made = "Commits to payments are made as Ada <ada@example.com>, and are signed (ssh)."
        assert made in examine(site, guild, "ok")

        monkeypatch.setattr(filesystem, "_SYSTEM", (*filesystem._SYSTEM, str(tmp_path / "opt")))
        mentions(examine(site, guild), "Agents can read the signing key")

        (tmp_path / "opt/key").unlink()
        mentions(examine(site, guild), "could not be signed")


def test_approvals_that_cannot_happen_are_warned_of(install, guild):
    roles = {"lead": {"discord_roles": [], "discord_users": ["1"]}}
    project = {"quorum": 2, "approvers": ["lead", "member"], "workers": CHECKED}
    site = install(started=False, config={"roles": roles}, project=project)
    mentions(examine(site, guild, "warning"), "member is among", "quorum of 2, and 1")


def test_a_workers_environment_is_looked_over(install, guild):
    risky = {"setup_secrets": ["GIVEN", "UNSET"], "services": ["postgres"], "network": True}
    workers = {"kms-api": CHECKED["kms-api"] | risky}
    site = install(started=False, project={"workers": workers}, env={"GIVEN": "a-dummy-token"})
    mentions(examine(site, guild), "kms-api's setup needs UNSET")
    mentions(examine(site, guild, "warning"), "wallet-api has no checks", "runs collide")


@pytest.mark.parametrize(
    ("config", "needed"),
    [
        ("roles.lead = {}\nprojects.pay.repo = '.'", False),
        ("roles.lead = {}\nprojects.pay = {repo = '.', channels = []}", True),
        ("roles.lead.discord_users = [1]", True),
        ("projects.pay.repo = '.'", True),
    ],
)
def test_the_bots_token_is_needed_unless_the_config_does_without(tmp_path, config, needed):
    (tmp_path / "simdeong.toml").write_text(f"sandbox = 'off'\n{config}")
    assert ("DISCORD_TOKEN is not set" in simdeong(tmp_path, {}, "doctor")[1]) == needed


def test_stuck_deliveries_and_a_changed_schema_fail(install, guild, database_url):
    site = install(started=False, config={"database_url": database_url})

    def fail_one(conn):
        deliveries.enqueue(
            conn, "discord", "a", project="payments", kind="x", address={}, payload={}
        )
        (row,) = conn.execute(deliveries.deliveries.select())
        deliveries.fail(conn, row.id, "Missing Access", permanent=True)

    with_database(load_config(site.config_path), lambda db: db.transact(fail_one))
    mentions(examine(site, guild), "discord: Missing Access")
    with plain_engine(database_url).begin() as conn:
        conn.exec_driver_sql("ALTER TABLE runs DROP COLUMN memo")
    mentions(examine(site, guild), "column runs.memo is missing")


def test_features_that_could_not_work_are_named(install, guild):
    preview = {"command": "serve", "port": 8000, "flows": [{"name": "home", "path": "/"}]}
    workers = {
        "wallet-api": {"handoffOwner": "nobody", "model": "priced", "checks": ["true"]},
        "kms-api": {"preview": preview, "checks": ["true"]},
    }
    url = f"http://127.0.0.1:{free_port()}"
    hooks = {name: {"url": url, "secret_env": name} for name in ("SHORT", "UNSET")}
    config = {
        "browser": "no-such-browser",
        "webhooks": hooks,
        "prices": {"priced": {"input": 1, "output": 1}},
    }
    project = {"workers": workers, "budget": {"daily_usd": 5}}
    site = install(started=False, config=config, project=project, env={"SHORT": "whsec_abcd"})

    failures = "'nobody'", "No no-such-browser", "SHORT is not a webhook", "UNSET is not set"
    mentions(examine(site, guild), *failures)
    mentions(examine(site, guild, "warning"), "does not count gpt-5.5")


@pytest.mark.parametrize(
    ("config", "engines"),
    [
        (
            "consult.agents = [{engine = 'codex'}, {engine = 'claude'}]\n"
            "projects.pay = {repo = '.', lead = {engine = 'codex'}}",
            ["claude", "codex"],
        ),
        # A project with neither a lead nor a worker answers with the default engine.
        (
            "consult.agents = [{engine = 'claude'}, {engine = 'claude'}]\nprojects.pay.repo = '.'",
            ["claude", "codex"],
        ),
        ("projects.pay = {repo = '.', lead = {engine = 'codex'}}", ["codex"]),
    ],
)
def test_each_engine_that_something_uses_needs_a_login(tmp_path, config, engines):
    (tmp_path / "simdeong.toml").write_text(f"sandbox = 'off'\n{config}")
    _, said = simdeong(tmp_path, {}, "doctor", "--json")
    failed = [each["check"] for each in json.loads(said)["checks"] if each["status"] == "failed"]
    assert [name for name in failed if name in ("claude", "codex")] == engines
