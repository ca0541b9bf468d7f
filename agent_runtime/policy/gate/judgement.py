"""Applies the rules to every part of an action. The strictest ruling wins."""

import logging
from collections.abc import Iterable, Iterator
from datetime import datetime
from fnmatch import fnmatchcase

from agent_runtime.core.config.gate import Decision, DefaultRule, GateConfig
from agent_runtime.core.sentences import say
from agent_runtime.core.view import WORKSPACE
from agent_runtime.policy.actions import Action, Command, Edit, McpCall
from agent_runtime.policy.gate import aws, git, patterns, removal
from agent_runtime.policy.gate.calls import Call, resolve
from agent_runtime.policy.gate.ruling import Ruling, by_rule, strictest
from agent_runtime.policy.gate.shell import trace
from agent_runtime.policy.gate.words import shown
from agent_runtime.policy.gate.writes import Write, reaches, writes


def judge(action: Action, config: GateConfig, now: datetime) -> Ruling:
    """Never raises: what cannot be judged is not allowed."""
    try:
        if isinstance(action, Command):
            return strictest(_command(action, config, now))
        if isinstance(action, Edit):
            edits = (Write(resolve(path, WORKSPACE)) for path in action.paths)
            return strictest(_production(edits, config))
        return strictest(_mcp(action, config))
    except Exception:
        logging.getLogger(__name__).exception("The gate failed")
        return by_rule("unparsed", config)


def _command(command: Command, config: GateConfig, now: datetime) -> Iterator[Ruling]:
    found = trace(command.text, resolve(command.cwd, WORKSPACE))
    yield from (by_rule(doubt, config) for doubt in found.doubts)
    yield from _production(map(Write, found.written), config)
    for call in dict.fromkeys(found.calls):
        yield from _production(writes(call), config)
        yield from _freeze(call, config, now)
        yield from _restricted(call, config)
        if allowed := [p for p in config.allow if patterns.matches_exactly(p, call)]:
            yield _by_project("allow", allowed[0])
        else:
            yield from (by_rule(rule, config) for rule in _default_rules(call))


def _default_rules(call: Call) -> Iterable[DefaultRule]:
    if call.program in ("rm", "find"):
        return removal.rules(call)
    if call.program.partition("-")[0] == "git":
        return git.rules(call)
    return aws.rules(call) if call.program in ("aws", "aws2") else ()


def _by_project(decision: Decision, pattern: str) -> Ruling:
    return Ruling(decision, f"project-{decision}", say(f"gate.project.{decision}", pattern=pattern))


def _restricted(call: Call, config: GateConfig) -> Iterator[Ruling]:
    listed: dict[Decision, tuple[str, ...]] = {"ask": config.ask, "deny": config.deny}
    for decision, own in listed.items():
        for pattern in own:
            if match := patterns.matches(pattern, call):
                yield _by_project(decision, pattern)
            elif match is None:
                yield by_rule("dynamic", config, say("gate.may_be", pattern=pattern))


def _freeze(call: Call, config: GateConfig, now: datetime) -> Iterator[Ruling]:
    for pattern in config.deploy_commands:
        if (match := patterns.matches(pattern, call)) is False:
            continue
        for window in config.freeze:
            if window.covers(now):
                detail = say(
                    "gate.frozen",
                    pattern=pattern,
                    start=str(window.start),
                    end=str(window.end),
                    zone=str(window.timezone),
                )
                rule: DefaultRule = "deploy-freeze" if match else "dynamic"
                yield by_rule(rule, config, detail)


def _production(written: Iterable[Write], config: GateConfig) -> Iterator[Ruling]:
    for write in written:
        for pattern in config.production_paths:
            if match := reaches(write, pattern):
                detail = say("gate.reaches", path=shown(write.path), pattern=pattern)
                yield by_rule("production-path", config, detail)
            elif match is None:
                yield by_rule("dynamic", config, say("gate.may_write", pattern=pattern))


def _mcp(call: McpCall, config: GateConfig) -> Iterator[Ruling]:
    """An entry with the tool's exact name takes precedence over wildcards."""
    for server, tools in config.mcp.items():
        if fnmatchcase(call.server, server):
            globs = (name for name in tools if fnmatchcase(call.tool, name))
            for name in [call.tool] if call.tool in tools else globs:
                reason = say(f"gate.mcp.{tools[name]}", tool=name, server=server)
                yield Ruling(tools[name], "mcp", reason)
