"""The engine part of set-up: which engine to use, and how it authenticates."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from agent_runtime.cli.setup.files import save_secrets
from agent_runtime.cli.setup.prompts import Option, choose
from agent_runtime.cli.setup.server import secret
from agent_runtime.core.config import Config, EngineName
from agent_runtime.core.config.load import env_path
from agent_runtime.core.errors import ConfigError
from agent_runtime.engines.claude_settings import TOKEN_VARIABLE
from agent_runtime.engines.launch import check_login, login_command

_KEYS = {"codex": "OPENAI_API_KEY", "claude": "ANTHROPIC_API_KEY"}
_TERMS = "Everyone who uses the bot shares this subscription. Check that its terms allow that."
_INTERNAL = (
    "Simdeong hands the login's token to Codex through an interface that Codex marks as internal. "
    "OpenAI may change it. An API key does not depend on it."
)
_DEVICE_SWITCH = (
    "A device code works only once it is switched on: in ChatGPT under Settings > Security, or by "
    "your workspace's admin."
)
_BROWSER = (
    "The login returns to port 1455 of this machine. If your browser is on another, connect with "
    "`ssh -L 1455:localhost:1455` first."
)


def ask_which() -> str:
    options = [
        Option("codex", "codex", "(OpenAI Codex)"),
        Option("claude", "claude", "(Claude Code; needs `make extras EXTRAS=claude`)"),
    ]
    return choose("Which engine?", options, "codex")[0].id


def ask_for_key(engine: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The API key under its variable's name, or nothing for a subscription."""
    variable = _KEYS[engine]
    note = f"({variable}{', which is set' if environment.get(variable) else ''})"
    options = [
        Option("key", variable, note),
        Option("subscription", "", "(check that its terms allow a bot that a team shares)"),
    ]
    if not choose("How does it reach the model?", options, "key")[0].id:
        return {}
    return {variable: environment.get(variable) or secret("API key (hidden; Enter skips)")}


def ask_for_browser() -> bool:
    options = [
        Option("device", "", "(a code for any browser; needs a switch in ChatGPT's settings)"),
        Option("browser", "browser", "(a browser on this machine, or an SSH tunnel to it)"),
    ]
    return bool(choose("Which login?", options, "device")[0].id)


def log_in(config: Config, path: Path, engine: EngineName, *, browser: bool = False) -> None:
    """Codex logs in with a device code, unless `browser` is set."""
    settings = config.engine(engine)
    if settings.api_key_env or settings.base_url:
        key = "api_key_env" if settings.api_key_env else "base_url"
        raise ConfigError(
            f"[engines.{engine}] sets `{key}`, so a login would not be used. Remove it from {path}."
        )
    config.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    command, environment = login_command(config, engine, browser)
    again = f"Run `simdeong login {engine}{' --browser' * browser}` to try again."
    advice = [_TERMS]
    if engine == "codex" and browser:
        advice += [_INTERNAL, _BROWSER]
    elif engine == "codex":
        other = "`simdeong login codex --browser` needs no switch."
        advice += [_INTERNAL, f"{_DEVICE_SWITCH} {other}"]
        again = f"{again} {_DEVICE_SWITCH} {other}"
    print("", *advice, "", sep="\n", flush=True)
    if subprocess.run(command, env=environment, check=False).returncode:
        raise ConfigError(f"The login did not finish. {again}")
    if engine == "claude":
        if not (token := secret("Paste the token from above (hidden)")):
            raise ConfigError(f"No token was given. {again}")
        save_secrets(env_path(path), {TOKEN_VARIABLE: token})
        print(f"Saved {TOKEN_VARIABLE} in {env_path(path)}. A running Simdeong needs a restart.")
    else:
        check_login(config, engine)
        print("Codex is logged in.")
