"""Starts the engine that a launch names, with the credentials that the config gives it."""

import asyncio
import importlib
from functools import partial

from agent_runtime.core.config import Config, EngineName
from agent_runtime.core.errors import ConfigError, MissingExtra
from agent_runtime.core.sentences import say
from agent_runtime.engines import claude_settings, host_certificates
from agent_runtime.engines.claude import Claude
from agent_runtime.engines.claude_settings import TOKEN_VARIABLE, Credential
from agent_runtime.engines.codex import Codex
from agent_runtime.engines.codex_login import CodexLogin, Login
from agent_runtime.engines.codex_settings import KEY_VARIABLE
from agent_runtime.engines.outbound import Outbound
from agent_runtime.engines.protocol import Engine, EngineError, Launch
from agent_runtime.engines.sandbox import Sandbox


async def start_engine(
    config: Config, sandbox: Sandbox, launch: Launch, login: Login | None = None
) -> Engine:
    """Returns a ready engine with no thread yet. See `Engine.adopt` for keeping a spare."""
    check_login(config, launch.choice.engine, login)
    start = partial(_start, config, sandbox, login=codex_login(config, login))
    if not launch.choice.mcp:
        return await start(launch)
    try:  # The library takes a second to import, which the event loop should not wait for.
        await asyncio.to_thread(importlib.import_module, "mcp")
    except ImportError:
        raise MissingExtra(say("run_error.missing_extra.mcp"), "mcp") from None
    from agent_runtime.engines.mcp_client import McpConnection
    from agent_runtime.engines.mcp_tools import WithMcp

    servers = [McpConnection(name, config, sandbox, launch.view) for name in launch.choice.mcp]
    return await WithMcp.start(servers, launch, start)


def check_login(config: Config, name: EngineName, login: Login | None = None) -> None:
    """Raises, with the remedy, if the engine is not installed or has no key or login."""
    if name == "claude":
        claude_settings.binary()
        _claude_credential(config)
    elif variable := config.engine(name).api_key_env:
        config.secret(variable)
    elif login := codex_login(config, login):
        login.tokens()


def login_command(
    config: Config, name: EngineName, browser: bool = False
) -> tuple[list[str], dict[str, str]]:
    """The command that logs in to a subscription at a terminal, and its whole environment.

    Codex saves its login. Claude Code prints a token, for `CLAUDE_CODE_OAUTH_TOKEN` in `.env`.
    """
    folder = config.data_dir / "engines" / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if name == "codex":
        return CodexLogin(folder, _proxies(config)).command(browser=browser)
    terminal = {
        key: config.environment[key] for key in ("PATH", "TERM") if key in config.environment
    }
    home = {"HOME": str(folder), "CLAUDE_CONFIG_DIR": str(folder)}
    environment = {**terminal, **_proxies(config), **claude_settings.QUIET, **home}
    return [str(claude_settings.binary()), "setup-token"], environment


async def _start(config: Config, sandbox: Sandbox, launch: Launch, login: Login | None) -> Engine:
    settings, environment = config.engine(launch.choice.engine), _proxies(config)
    try:
        launch.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if launch.choice.engine == "claude":
            credential = _claude_credential(config)
            return await Claude(settings, sandbox, launch, environment, credential).start()
        if settings.api_key_env:
            environment[KEY_VARIABLE] = config.secret(settings.api_key_env)
        return await Codex.start(settings, sandbox, launch, environment, login)
    except OSError as error:
        raise EngineError(
            say("engine_error.folder_not_writable", cause=str(error.strerror))
        ) from error


def codex_login(config: Config, given: Login | None = None) -> Login | None:
    """None if Codex needs no login."""
    settings = config.engine("codex")
    if settings.api_key_env or settings.base_url:
        return None
    return given or CodexLogin(config.data_dir / "engines" / "codex", _proxies(config))


def _claude_credential(config: Config) -> Credential:
    settings = config.engine("claude")
    if settings.api_key_env:
        return Credential(config.secret(settings.api_key_env).strip())
    if settings.base_url:
        return Credential("none")  # It will not start without a key.
    if token := config.environment.get(TOKEN_VARIABLE):
        return Credential(token.strip(), subscription=True)
    raise ConfigError(say("engine_error.claude_not_logged_in", variable=TOKEN_VARIABLE))


def _proxies(config: Config) -> dict[str, str]:
    """The proxy variables, and those for the certificates that a company's proxy needs."""
    return {
        **host_certificates.variables(config.environment),
        **Outbound(config.environment).variables,
    }
