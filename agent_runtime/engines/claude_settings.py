"""How Claude Code is started, and how it starts its commands."""

import importlib.util
import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from agent_runtime.core.config import EngineConfig
from agent_runtime.core.errors import MissingExtra
from agent_runtime.core.view import View
from agent_runtime.engines.sandbox import Sandbox
from agent_runtime.engines.turn_container import ENTER

TOKEN_VARIABLE = "CLAUDE_CODE_OAUTH_TOKEN"
SERVER = "simdeong"
"""The runtime's tools reach Claude Code as an MCP server of this name."""
QUIET = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}

_TOOLS = ("Bash", "Read", "Edit", "Write", "AskUserQuestion")
_SWITCHES = {
    **QUIET,
    "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1",
    # Every command goes through our wrapper script, and only once it is granted.
    "CLAUDE_CODE_DISABLE_IN_PROCESS_SHELL_READS": "1",
    "CLAUDE_CODE_DISABLE_SHELL_HEAD_START": "1",
    "CLAUDE_CODE_EAGER_FLUSH": "1",  # A turn is on disk before it is reported as done.
    "ENABLE_TOOL_SEARCH": "false",
    "MCP_TOOL_TIMEOUT": str(24 * 3600 * 1000),  # A tool may wait for a person.
}
# Claude Code reads files in its own process, so the secret must be in no file and no variable.
# It arrives as the first line of stdin, and is passed on in a pipe that can be read once.
_PASS_SECRET = 'IFS= read -r secret; exec "$@" 3< <(printf %s "$secret")'


@dataclass(frozen=True)
class Credential:
    secret: str = field(repr=False)
    subscription: bool = False


def binary() -> Path:
    """Finds the binary without importing the SDK, which would take seconds and much memory."""
    spec = importlib.util.find_spec("claude_agent_sdk")
    if spec and spec.origin and (path := Path(spec.origin).parent / "_bundled/claude").is_file():
        return path
    raise MissingExtra("Claude Code", "claude")


def command(
    program: str, home: str, flags: Mapping[str, str | None], *, text_only: bool = False
) -> list[str]:
    private = [f"{tool}(/{folder}/**)" for tool in ("Read", "Edit") for folder in (home, "/proc")]
    settings = {"permissions": {"deny": private}, "crossSessionInbound": "refuse"}
    return [
        *("/bin/bash", "--norc", "-c", _PASS_SECRET, "claude", program),
        *("--input-format=stream-json", "--output-format=stream-json", "--verbose"),
        *("--include-partial-messages", "--replay-user-messages"),
        *("--permission-mode=manual", "--permission-prompt-tool=stdio"),
        # Nothing in the checkout may configure it: hooks and MCP servers there would run unasked.
        *("--setting-sources=", "--strict-mcp-config", "--disable-slash-commands"),
        "--system-prompt-snapshot=off",  # Or a resumed thread would keep its old instructions.
        *(("--tools=", "--system-prompt=") if text_only else (f"--tools={','.join(_TOOLS)}",)),
        f"--settings={json.dumps(settings)}",
        *(f"--{flag}={value}" for flag, value in flags.items() if value),
    ]


def environment(engine: EngineConfig, credential: Credential, home: str) -> dict[str, str]:
    kind = "OAUTH_TOKEN" if credential.subscription else "API_KEY"
    chosen = {
        "ANTHROPIC_BASE_URL": engine.base_url,
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": engine.context_window,
    }
    return {
        **_SWITCHES,
        **{name: str(value) for name, value in chosen.items() if value},
        f"CLAUDE_CODE_{kind}_FILE_DESCRIPTOR": "3",
        # Claude Code's unconfined shell reads a profile in HOME, so no command may write there.
        "HOME": "/nonexistent",
        # Leaves out version managers' shims, which would obey the checkout's settings.
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "CLAUDE_CONFIG_DIR": home,
        "CLAUDE_CODE_SHELL": "/bin/bash",
        "CLAUDE_CODE_SHELL_PREFIX": f"{home}/confine",
    }


def confinement(sandbox: Sandbox, view: View) -> str:
    """The script through which every command runs.

    Claude Code's own sandbox would need socat, and ends a server with the command that started it.
    """
    variables = (f"{name}={value}" for name, value in sandbox.environment(view).items())
    prefix = ENTER if sandbox.enabled else shlex.join(variables)
    return f'#!/bin/sh\nexec /usr/bin/env -i {prefix} /bin/bash --norc -c "$1"\n'
