"""Builds Codex's `config.toml`. The tests record the reason for each setting."""

import json
import posixpath
from collections.abc import Mapping
from typing import Any

from agent_runtime.core.config import EngineConfig
from agent_runtime.core.view import View
from agent_runtime.engines import filesystem
from agent_runtime.engines.channel import Json
from agent_runtime.engines.sandbox import Sandbox

KEY_VARIABLE = "MODEL_API_KEY"

_OPENAI = "https://api.openai.com/v1"
_GUARDED = (".git", ".codex", ".agents", ".aws")
_FEATURES_OFF = (
    "shell_snapshot",  # It would write the key to disk.
    "unified_exec_tty",  # Typing into an approved shell would skip the gate.
    "unbounded_connection_retries",
    "goals",  # It would start turns that nobody asked for.
    "hooks",
    # These reach services other than the model.
    *("apps", "plugins", "remote_plugin", "tool_suggest", "skill_mcp_dependency_install"),
    *("browser_use", "computer_use", "image_generation", "api_key_model_discovery"),
)
QUIET: Json = {
    "check_for_update_on_startup": False,
    "cli_auth_credentials_store": "file",
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
    "skills": {"bundled": {"enabled": False}, "include_instructions": False},
    "features": {**dict.fromkeys(_FEATURES_OFF, False), "default_mode_request_user_input": True},
}


def settings(engine: EngineConfig, sandbox: Sandbox, view: View, home: str) -> Json:
    """`view` is the commands' view, and `home` is Codex's home at the path that Codex sees."""
    folders = {view.cwd, *(mount.target for mount in view.mounts)}
    return {
        **QUIET,
        **_provider(engine),
        **_permissions(sandbox, view, home),
        "cli_auth_credentials_store": "ephemeral",
        "web_search": "disabled",
        "agents": {"enabled": False},
        # They describe approvals that work differently here, and cost 30 ms a turn to compose.
        "include_permissions_instructions": False,
        # A login shell would reset PATH.
        "allow_login_shell": False,
        # In the sandbox, a command gets its variables as it enters its container.
        "shell_environment_policy": {
            "inherit": "none",
            "set": {} if sandbox.enabled else sandbox.environment(view),
        },
        # A trusted folder's .codex/config.toml could run code unasked.
        "project_root_markers": [],
        "projects": {sandbox.visible(view, path): {"trust_level": "untrusted"} for path in folders},
        "model_context_window": engine.context_window,
    }


def assignments(table: Mapping[str, Any]) -> list[str]:
    """The table in TOML, one line a key."""
    return [f"{key}={_toml(value)}" for key, value in table.items() if value is not None]


def _provider(engine: EngineConfig) -> Json:
    """Empty with neither a key nor a URL: Codex's built-in provider then uses the subscription."""
    provider = {
        "name": "Custom" if engine.base_url else "OpenAI",
        "wire_api": "responses",
    }
    if engine.api_key_env:
        provider |= {"base_url": engine.base_url or _OPENAI, "env_key": KEY_VARIABLE}
    elif engine.base_url:
        provider |= {"base_url": engine.base_url}
    else:
        return {}
    return {"model_provider": "simdeong", "model_providers": {"simdeong": provider}}


def _permissions(sandbox: Sandbox, view: View, home: str) -> Json:
    if not sandbox.enabled:
        return {"sandbox_mode": "danger-full-access"}
    # Codex can make only folders writable. The outer sandbox still protects a file's siblings.
    folders = [
        mount.target if mount.source.is_dir() else posixpath.dirname(mount.target)
        for mount in view.mounts
        if mount.writable and not mount.layer
    ]
    # Codex would make these read-only, and leave empty placeholders for those that are missing.
    # Each entry costs it a millisecond a turn, so only those that do harm are named.
    parents = (folder for folder in folders if posixpath.basename(folder) != ".git")
    guarded = ("/tmp/.git", *(f"{folder}/{name}" for folder in parents for name in _GUARDED))
    writable = dict.fromkeys(("/tmp", filesystem.HOME, *folders, *guarded), "write")
    # The `deny` also keeps Codex from rerunning a blocked command outside its sandbox.
    files = {":root": "read", **writable, home: "deny"}
    profile = {"filesystem": files, "network": {"enabled": view.network}}
    return {"default_permissions": "simdeong", "permissions": {"simdeong": profile}}


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(part)}" for key, part in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
