"""Validation beyond the documents' schemas, for both a model's answer and an imported archive."""

import re
import shlex
from collections.abc import Iterator, Sequence

from agent_runtime.core.config.gate import GateConfig
from agent_runtime.core.schema import now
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
ROOM = f"An investigation has room for {MAX_ITEMS} items and {MAX_BYTES // 2**20} MiB of evidence."

_SQL_LOCKS = re.compile(r"(?i)\bfor\s+(no\s+key\s+)?update\b")
_SQL_TEXT = re.compile(r"'[^']*'|/\*(?!!).*?\*/|--\s[^\n]*", re.S)
_SQL_READ = re.compile(r"[\s(]*(select|with|show|explain|describe|desc)\b|\s*$", re.I)


def has_room_for(pieces: Sequence[Piece]) -> bool:
    return len(pieces) <= MAX_ITEMS and sum(each.size for each in pieces) <= MAX_BYTES


def faults(before: Case, action: Action, documents: Sequence[Document]) -> Iterator[str]:
    """Yields a message for each document that does not fit the action, or cites an unknown id."""
    match action, documents:
        case "submitted", [EvidenceBundle()]:
            pass
        case "hypothesized", [*hypotheses, FollowUpRequest() as request]:
            rounds = [each.round if isinstance(each, Hypothesis) else 0 for each in hypotheses]
            if not 2 <= len(rounds) <= 4 or set(rounds) != {before.round + 1}:
                yield "a round has 2 to 4 new hypotheses"
            yield from _request_faults(request, [each.id for each in hypotheses])
        case "verified", [Verdict(outcome="undecided") as verdict, FollowUpRequest() as request]:
            yield from _verdict_faults(before, verdict)
            yield from _request_faults(request, [each.id for each in before.current_hypotheses])
        case "verified", [Verdict(outcome="undecided")]:
            yield "checks: an undecided verdict asks for 1 to 15 further checks"
        case "verified", [Verdict() as verdict]:
            yield from _verdict_faults(before, verdict)
        case _ if documents or action in ("submitted", "hypothesized", "verified"):
            yield f"its documents are not those of the move {action}"


def unsafe_checks(request: FollowUpRequest, config: GateConfig) -> Iterator[str]:
    """Yields a message for each check that may write. People run checks live, with no sandbox."""
    for check in request.checks:
        if command := check.command:
            ruling = gate.judge(Command(command, WORKSPACE), config, now())
            if ruling.decision != "allow":
                yield f"the gate does not allow the command {command!r}: {ruling.reason}"
            elif not gate.reads_only(command):
                yield f"the command {command!r} is not read-only"
        if check.query and not _only_selects(check.query):
            yield f"the query {check.query!r} is not read-only"


def _only_selects(query: str) -> bool:
    statements = _SQL_TEXT.sub(" ", query).split(";")
    if any(map(_SQL_LOCKS.search, statements)):
        return False
    as_command = f"psql -c {shlex.quote(query)}"
    return all(map(_SQL_READ.match, statements)) and gate.reads_only(as_command)


def _request_faults(request: FollowUpRequest, hypotheses: Sequence[str]) -> Iterator[str]:
    named = {each for check in request.checks for each in check.tests}
    for unknown in sorted(named.difference(hypotheses)):
        yield f"a check tests {unknown[:40]!r}, but the hypotheses are {', '.join(hypotheses)}"


def _verdict_faults(case: Case, verdict: Verdict) -> Iterator[str]:
    for unknown in sorted(set(verdict.evidence).difference(item.id for item in case.items)):
        yield f"evidence: there is no item {unknown[:40]!r}"
    expected = [each.id for each in case.current_hypotheses]
    if sorted(each.hypothesis for each in verdict.assessments) != sorted(expected):
        yield f"assessments: give one for each of {', '.join(expected)}"
