"""Mistakes in setting a pool up are named at once."""

from pathlib import Path

import pytest

from agent_runtime.core.config import Config
from agent_runtime.core.config.load import parse_config
from agent_runtime.core.errors import ConfigError, Invalid
from agent_runtime.tokens import store as tokens
from tests.support.commands import simdeong

POOL = '[machines]\ntemporal = "127.0.0.1:7233"\n'
WORKER = '[projects.p]\nrepo = "r"\n[projects.p.workers.w]\nwriteAllowlist = []\n'


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('[machines]\ntemporal = "http://temporal:7233"', "HOST:PORT"),
        ("[machines]\nlocal = false", "machines.temporal"),
        (f'sandbox = "off"\n{POOL}', "needs the sandbox"),
        (f'{POOL}tls_cert = "a.pem"', "go together"),
        (f'{WORKER}runs_on = "gpu"', r"w.runs_on needs \[machines\]"),
        (f'{POOL}{WORKER}runs_on = ["a+b"]', "runs_on"),
    ],
)
def test_a_mistake_in_the_config_is_named(text, named):
    with pytest.raises(ConfigError, match=named):
        parse_config(text, Path("simdeong.toml"))


def test_a_token_that_was_pasted_with_curly_quotes_is_not_called_missing(tmp_path):
    env = {"SIMDEONG_URL": "http://127.0.0.1:8770", "SIMDEONG_TOKEN": "“sd_dummy”"}
    status, said = simdeong(tmp_path, env, "machine")
    assert (status, "SIMDEONG_TOKEN cannot have the character '“'" in said) == (2, True)


async def test_a_machines_token_is_nobodys_and_has_a_name_fit_for_a_queue(db):
    config = Config.model_validate({"roles": {"member": {}}})
    for name, roles in (("local", ()), ("a/b", ()), ("build-1", ["member"])):
        with pytest.raises(Invalid):
            await db.transact(tokens.issue, config, name, roles, machine=True)
    await db.transact(tokens.issue, config, "build-1", (), machine=True)

    with pytest.raises(Invalid):
        await db.transact(tokens.tie, "build-1", "80351110224678912")
    assert await db.read(tokens.holders) == []
    assert await db.read(tokens.machine_names) == ["build-1"]
