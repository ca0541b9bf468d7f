import re

import pytest
from typer.testing import CliRunner

from agent_runtime.cli.tokens import app
from agent_runtime.core.config import load_config
from agent_runtime.core.errors import Conflict, Invalid, NotFound
from agent_runtime.tokens.store import person_behind
from tests.support.api import refused
from tests.support.databases import plain_engine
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


def behind(site, person_id):
    with plain_engine(load_config(site.config_path).database).connect() as conn:
        return person_behind(conn, person_id)


def ties(site, name):
    return [each["discord_user"] for each in site.admin.items("/v1/tokens") if each["name"] == name]


def test_a_tie_holds_for_earlier_and_later_tokens_of_the_name(site, token):
    token("create", "ada:laptop", "--role", "lead")
    token("revoke", "ada:laptop")
    assert behind(site, "token:ada:laptop") == "token:ada:laptop"

    token("create", "ada:laptop", "--role", "lead", "--discord-user", "42")
    token("revoke", "ada:laptop")
    token("create", "ada:laptop", "--role", "member")

    assert ties(site, "ada:laptop") == ["42"] * 3
    assert "ada:laptop\tmember\tactive\tdiscord:42\n" in token("list")
    assert behind(site, "token:ada:laptop") == "discord:42"
    assert behind(site, "token:Ada:laptop") == "token:Ada:laptop"
    audit = [each for each in site.admin.items("/v1/audit") if "discord_user" in each["details"]]
    tied = [each["action"] for each in audit if each["details"]["discord_user"] == "42"]
    assert sorted(tied) == ["token.issued", "token.issued", "token.revoked", "token.tied"]


def test_a_token_in_use_is_tied_once_and_gains_no_role(site, token):
    secret = token("create", "lee", "--role", "outsider").strip()
    (id_,) = re.findall(r"(tok_\w+)\tlee\t", token("list"))

    assert "named lee are tied" in token("tie", id_, "--discord-user", "7")
    assert "named lee are tied" in token("tie", "lee", "--discord-user", "7")

    for again in (["tie", "lee"], ["create", "lee", "--role", "lead"]):
        with pytest.raises(Conflict, match=r"tied to the Discord user 7.*another name"):
            token(*again, "--discord-user", "8")
    assert ties(site, "lee") == ["7"]
    with Client(site.url, secret) as client:
        assert client.items("/v1/projects") == []


def test_only_a_persons_token_is_tied(site, token):
    token("create", "relay", "--bot")
    with pytest.raises(Invalid, match="cannot be tied"):
        token("tie", "relay", "--discord-user", "9")
    with pytest.raises(NotFound, match="token list"):
        token("tie", "nobody", "--discord-user", "9")

    token("create", "relay", "--role", "lead", "--discord-user", "9")

    assert set(ties(site, "relay")) == {None, "9"}
    assert behind(site, "token:relay") == "discord:9"


def test_other_people_are_not_looked_up():
    assert person_behind(None, "discord:42") == "discord:42"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ci", "--role", "boss"], "no role 'boss'. The config defines: member"),
        (["ci"], "at least one role"),
        (["a\nb", "--role", "lead"], "printable"),
        (["ci", "--role", "lead", "--expires-in", "soon"], "like 90d"),
        (["ci", "--bot", "--discord-user", "42"], "cannot be tied"),
        *(
            (["ci", "--role", "lead", "--discord-user", bad], "Copy User ID")
            for bad in ("", "ada", "<@42>", "042", "42\n", "\u0664\u0662", "1" * 21)
        ),
    ],
)
def test_a_mistake_is_named(token, arguments, cause):
    with pytest.raises(Invalid, match=cause):
        token("create", *arguments)
