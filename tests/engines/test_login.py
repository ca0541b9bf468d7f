"""Keys and subscriptions. OpenAI's token service is stood in for, on loopback."""

import asyncio
import base64
import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agent_runtime.core.config import Config, EngineConfig
from agent_runtime.core.errors import ConfigError
from agent_runtime.demo.model import Fail, Say
from agent_runtime.engines import claude_settings, codex_settings, launch
from agent_runtime.engines.launch import check_login, login_command
from tests.support.machine_rig import machine_rig


def token(serial, plan="pro"):
    account = {"chatgpt_account_id": "team", "chatgpt_plan_type": plan, "chatgpt_user_id": "user"}
    claims = {"exp": 4_000_000_000, "n": serial, "https://api.openai.com/auth": account}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, "unsigned"))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def tokens(serial, plan):
    issued = {"id_token": token(0, plan), "access_token": token(serial, plan)}
    return {**issued, "refresh_token": f"once-{serial}"}


class TokenService(BaseHTTPRequestHandler):
    """It is the proxy too, and refuses to be one: so nothing can leave the machine."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path != "/token":
            return self.send_error(404)
        self.server.spent.append(json.loads(body)["refresh_token"])
        if self.server.revoked:
            return self.send_error(401)
        return self.reply(tokens(len(self.server.spent), self.server.plan))

    def do_GET(self):
        if not self.path.endswith("/config/bundle"):
            return self.send_error(404)
        expired = self.headers["Authorization"].endswith(token(0, self.server.plan))
        return self.send_error(401) if expired else self.reply({})

    def reply(self, value):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenService) as server:
        server.spent, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.plan, server.revoked = "pro", False
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", ["codex", "claude"])
def test_a_missing_login_or_key_is_named_with_its_remedy(name, tmp_path):
    with pytest.raises(ConfigError, match=f"simdeong login {name}"):
        check_login(Config(data_dir=tmp_path), name)
    config = Config(data_dir=tmp_path, engines={name: EngineConfig(api_key_env="MY_KEY")})
    with pytest.raises(ConfigError, match="MY_KEY is not set"):
        check_login(config, name)
    check_login(config.with_environment({"MY_KEY": "set"}), name)


@pytest.mark.parametrize("name", ["codex", "claude"])
async def test_the_login_command_exists_and_has_a_home_of_its_own(name, tmp_path):
    config = Config(data_dir=tmp_path).with_environment({"HOME": "/home/me", "SECRET": "x"})
    argv, env = login_command(config, name)
    assert env["HOME"] == str(tmp_path / "engines" / name)
    assert "SECRET" not in env
    process = await asyncio.create_subprocess_exec(*argv, "--help", env=env, stdout=-1)
    assert argv[-1].encode() in (await process.communicate())[0]


def test_without_the_extra_claude_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setattr(claude_settings.importlib.util, "find_spec", lambda _: None)
    with pytest.raises(ConfigError, match="`claude` extra"):
        check_login(Config(data_dir=tmp_path), "claude")


@pytest.mark.parametrize("rig", ["claude"], indirect=True)
async def test_claude_sends_its_subscription_token_to_no_custom_endpoint(rig, monkeypatch):
    rig.configure(api_key_env=None)
    rig.config = rig.config.with_environment({"CLAUDE_CODE_OAUTH_TOKEN": "dummy"})
    await rig.play(await rig.open(), Say("Hi."))
    assert "dummy" not in repr(rig.last.headers)

    rig.configure(base_url=None)
    monkeypatch.setitem(claude_settings._SWITCHES, "ANTHROPIC_BASE_URL", rig.model.claude_url)
    nowhere = {"HTTPS_PROXY": rig.model.claude_url, "NO_PROXY": "127.0.0.1"}
    rig.config = rig.config.with_environment({**rig.config.environment, **nowhere})
    await rig.play(await rig.open(home=rig.folder / "other"), Say("Hi."))
    assert rig.last.headers["authorization"] == "Bearer dummy"


def subscribe(rig, service, monkeypatch):
    """Logs Codex in with an access token that has expired. Gives the login's folder."""
    rig.configure(api_key_env=None, base_url=None)
    monkeypatch.setitem(codex_settings.QUIET, "openai_base_url", rig.model.url)
    monkeypatch.setitem(codex_settings.QUIET, "chatgpt_base_url", service.url)
    monkeypatch.setitem(codex_settings.QUIET["features"], "enable_request_compression", False)
    network = {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{service.url}/token"}
    network |= {"HTTPS_PROXY": service.url, "NO_PROXY": "127.0.0.1"}
    monkeypatch.setattr(launch, "_proxies", lambda _: dict(network))
    (folder := rig.config.data_dir / "engines/codex").mkdir(parents=True)
    saved = {"tokens": {**tokens(0, service.plan), "account_id": "team"}, "auth_mode": "chatgpt"}
    (folder / "auth.json").write_text(
        json.dumps({**saved, "last_refresh": datetime.now(UTC).isoformat()})
    )
    return folder


@pytest.mark.parametrize("rig", ["codex"], indirect=True)
@pytest.mark.parametrize("plan", ["enterprise", "edu"])
async def test_a_managed_plan_gets_its_refresh_before_any_turn(rig, service, monkeypatch, plan):
    service.plan = plan
    subscribe(rig, service, monkeypatch)

    engine = await rig.open()

    assert service.spent == ["once-0"]
    assert (await rig.play(engine, Say("In."))).text == "In."
    assert rig.last.headers["authorization"].endswith(token(1, plan))


@pytest.mark.parametrize("rig", ["codex"], indirect=True)
@pytest.mark.parametrize("plan", ["enterprise", "pro"])
async def test_a_revoked_login_is_named_with_its_remedy(rig, service, monkeypatch, plan):
    service.plan, service.revoked = plan, True
    subscribe(rig, service, monkeypatch)

    with pytest.raises(ConfigError, match="simdeong login codex"):
        await rig.play(await rig.open(), Fail(401))


@pytest.mark.parametrize("rig", ["codex"], indirect=True)
async def test_engines_share_one_subscription_and_refresh_it_once(rig, service, monkeypatch):
    folder = subscribe(rig, service, monkeypatch)

    def only_a_new_token(request):
        return Say("In.") if request.headers["authorization"].endswith(token(1)) else Fail(401)

    homes = [rig.folder / name for name in ("one", "two")]
    engines = [await rig.open(home=home) for home in homes]
    replies = await asyncio.gather(*(rig.play(engine, only_a_new_token) for engine in engines))
    assert [reply.text for reply in replies] == ["In.", "In."]
    assert service.spent == ["once-0"]
    assert "once-1" in (folder / "auth.json").read_text()
    assert not [path for home in homes for path in home.rglob("auth.json")]


@pytest.mark.parametrize("rig", ["codex"], indirect=True)
async def test_a_remote_machine_has_the_runtime_refresh_its_token(rig, service, monkeypatch):
    subscribe(rig, service, monkeypatch)
    real = launch._start

    def only_a_new_token(request):
        return Say("In.") if request.headers["authorization"].endswith(token(1)) else Fail(401)

    (folder := rig.folder / "pool").mkdir()
    async with machine_rig(folder, remote=True) as far:
        launch._start, far.model = real, rig.model  # The rig restores the first on leaving.
        far.host.adopt(rig.config, far.host.sandbox)
        await far.open()
        assert await far.play(await far.agent(), only_a_new_token) == "In."

    assert service.spent == ["once-0"]
    stored = [path for path in (folder / "machine-data").rglob("*") if path.is_file()]
    assert not [path for path in stored if b"once-" in path.read_bytes()]
