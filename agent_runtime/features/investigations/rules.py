"""Validation beyond the documents' schemas, for both a model's answer and an imported archive."""

import re
import shlex
from collections.abc import Iterator, Sequence

from agent_runtime.core.config.gate import GateConfig
from agent_runtime.core.errors import TooLarge
from agent_runtime.core.schema import now
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.core.view import WORKSPACE
from agent_runtime.features.investigations.case import Case
from agent_runtime.features.investigations.documents import (
    Action,
    Document,
    EvidenceBundle,
    FollowUpRequest,
    Hypothesis,
    Piece,
    Verdict,
)
from agent_runtime.policy import gate
from agent_runtime.policy.actions import Command

MAX_BYTES = 64 * 2**20
MAX_ITEMS = 500
MAX_ENTRIES = 1000

_SQL_LOCKS = re.compile(r"(?i)\bfor\s+(no\s+key\s+)?update\b")
_SQL_TEXT = re.compile(r"'[^']*'|/\*(?!!).*?\*/|--\s[^\n]*", re.S)
_SQL_READ = re.compile(r"[\s(]*(select|with|show|explain|describe|desc)\b|\s*$", re.I)


def require_room(case: Case, more: Sequence[Piece] = ()) -> None:
    """Enforces the limits within which an export can be imported again."""
    require_room_for((*case.items, *more))
    if len(case.audit) >= MAX_ENTRIES:
        raise TooLarge(say("investigation.too_long", entries=MAX_ENTRIES))


def require_room_for(pieces: Sequence[Piece]) -> None:
    if len(pieces) > MAX_ITEMS or sum(each.size for each in pieces) > MAX_BYTES:
        raise TooLarge(say("investigation.full", items=MAX_ITEMS, mebibytes=MAX_BYTES // 2**20))


def faults(before: Case, action: Action, documents: Sequence[Document]) -> Iterator[Sentence]:
    """Yields a message for each document that does not fit the action, or cites an unknown id."""
    match action, documents:
        case "submitted", [EvidenceBundle()]:
            pass
        case "hypothesized", [*hypotheses, FollowUpRequest() as request]:
            rounds = [each.round if isinstance(each, Hypothesis) else 0 for each in hypotheses]
            if not 2 <= len(rounds) <= 4 or set(rounds) != {before.round + 1}:
                yield say("investigation.rule.round")
            yield from _request_faults(request, [each.id for each in hypotheses])
        case "verified", [Verdict(outcome="undecided") as verdict, FollowUpRequest() as request]:
            yield from _verdict_faults(before, verdict)
            yield from _request_faults(request, [each.id for each in before.current_hypotheses])
        case "verified", [Verdict(outcome="undecided")]:
            yield say("investigation.rule.further_checks")
        case "verified", [Verdict() as verdict]:
            yield from _verdict_faults(before, verdict)
        case _ if documents or action in ("submitted", "hypothesized", "verified"):
            yield say("investigation.rule.documents", action=action)


def unsafe_checks(request: FollowUpRequest, config: GateConfig) -> Iterator[Sentence]:
    """Yields a message for each check that may write. People run checks live, with no sandbox."""
    for check in request.checks:
        if command := check.command:
            ruling = gate.judge(Command(command, WORKSPACE), config, now())
            if ruling.decision != "allow":
                yield say("investigation.rule.gate", command=repr(command), reason=ruling.reason)
            elif not gate.reads_only(command):
                yield say("investigation.rule.command", command=repr(command))
        if check.query and not _only_selects(check.query):
            yield say("investigation.rule.query", query=repr(check.query))


def _only_selects(query: str) -> bool:
    statements = _SQL_TEXT.sub(" ", query).split(";")
    if any(map(_SQL_LOCKS.search, statements)):
        return False
    as_command = f"psql -c {shlex.quote(query)}"
    return all(map(_SQL_READ.match, statements)) and gate.reads_only(as_command)


def _request_faults(request: FollowUpRequest, hypotheses: Sequence[str]) -> Iterator[Sentence]:
    named = {each for check in request.checks for each in check.tests}
    for unknown in sorted(named.difference(hypotheses)):
        yield say("investigation.rule.tests", unknown=repr(unknown[:40]), hypotheses=hypotheses)


def _verdict_faults(case: Case, verdict: Verdict) -> Iterator[Sentence]:
    for unknown in sorted(set(verdict.evidence).difference(item.id for item in case.items)):
        yield say("investigation.rule.evidence", unknown=repr(unknown[:40]))
    expected = [each.id for each in case.current_hypotheses]
    if sorted(each.hypothesis for each in verdict.assessments) != sorted(expected):
        yield say("investigation.rule.assessments", hypotheses=expected)
