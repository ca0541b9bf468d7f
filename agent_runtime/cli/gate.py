"""`simdeong gate`: the command gate, for scripts and for trying a config."""

import json
import os
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agent_runtime.cli.options import ConfigPath
from agent_runtime.core.errors import ConfigError

if TYPE_CHECKING:
    from agent_runtime.core.config.gate import GateConfig

app = typer.Typer(help="Ask the command gate.", no_args_is_help=True)


@app.command()
def check(
    config: ConfigPath = None,
    project: Annotated[str | None, typer.Option(help="Whose rules to use.")] = None,
) -> None:
    """Judge commands: one JSON string a line in, {"decision", "rule"} a line out."""
    from agent_runtime.core.view import WORKSPACE
    from agent_runtime.policy.actions import Command
    from agent_runtime.policy.gate import judge
    from agent_runtime.policy.gate.ruling import by_rule

    rules = _rules(config, project)
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            text = json.loads(line)
        except (ValueError, RecursionError):
            text = None
        if isinstance(text, str):
            ruling = judge(Command(text, WORKSPACE), rules, datetime.now(UTC))
        else:
            print(f'Line {number} is not a JSON string, such as "ls -l".', file=sys.stderr)
            ruling = by_rule("unparsed", rules)
        print(json.dumps({"decision": ruling.decision, "rule": ruling.rule}), flush=True)


def _rules(given: Path | None, project: str | None) -> "GateConfig":
    from agent_runtime.core.config.gate import GateConfig
    from agent_runtime.core.config.load import config_path, load_config

    if not (given or project or os.environ.get("SIMDEONG_CONFIG") or config_path().exists()):
        return GateConfig()
    projects = load_config(given).projects
    names = ", ".join(projects) or "none"
    if project is not None:
        if project not in projects:
            raise ConfigError(f"There is no project {project!r}. The config has: {names}.")
        return projects[project].gate
    gates = [each.gate for each in projects.values()] or [GateConfig()]
    if any(gate != gates[0] for gate in gates):
        raise ConfigError(f"The projects have different rules. Choose with --project: {names}.")
    return gates[0]
