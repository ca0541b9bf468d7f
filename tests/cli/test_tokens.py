import re

import pytest
from typer.testing import CliRunner

from agent_runtime.cli.tokens import app
from agent_runtime.core.errors import Invalid, NotFound
from tests.support.api import refused
from tests.support.runtime import Client

pytestmark = pytest.mark.both_databases


@pytest.fixture
def token(site):
    """`simdeong token ...`, in this process, beside the running runtime."""

    def invoke(*arguments):
        line = [*arguments, "--config", str(site.config_path)]
        return CliRunner().invoke(app, line, catch_exceptions=False).stdout

    return invoke


def test_create_prints_the_token_alone(site):
    done = site.cli("token", "create", "배포 봇", "--role", "outsider", "--role", "member")

    assert re.fullmatch(r"sd_[\w-]{43}\n", done.stdout), done.stderr
    with Client(site.url, done.stdout.strip()) as client:
        assert client.items("/v1/projects")[0]["name"] == "payments"


def test_a_token_is_listed_and_stops_working_once_revoked(site, token):
    secret = token("create", "ci", "--role", "lead", "--expires-in", "90d").strip()
    with Client(site.url, secret) as client:
        assert client.get("/v1/runs").status_code == 200
        assert re.search(r"tok_\w+\tci\tlead\tuntil 20", token("list"))
        assert secret not in token("list")

        assert "Revoked tok_" in token("revoke", "ci")

        assert "revoked" in refused(client.get("/v1/runs"), 401)
    assert "ci\tlead\trevoked" in token("list")
    with pytest.raises(NotFound, match="'ci'"):
        token("revoke", "ci")


def test_an_expired_token_is_listed_as_such(token):
    token("create", "brief", "--role", "lead", "--expires-in", "0s")

    assert "brief\tlead\texpired" in token("list")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ci", "--role", "boss"], "no role 'boss'. The config defines: member"),
        (["ci"], "at least one role"),
        (["a\nb", "--role", "lead"], "printable"),
        (["ci", "--role", "lead", "--expires-in", "soon"], "like 90d"),
    ],
)
def test_a_mistake_is_named(token, arguments, cause):
    with pytest.raises(Invalid, match=cause):
        token("create", *arguments)
