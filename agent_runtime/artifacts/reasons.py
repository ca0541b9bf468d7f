"""What the write-agents refuse, as sentences for people."""

from collections.abc import Sequence

from agent_runtime.core.errors import Invalid
from agent_runtime.core.sentences import Sentence, joined, say
from agent_runtime.runs.results import Violation
from write_agents import DeclarationError, Fault, Finding


def of_fault(fault: Fault) -> Sentence:
    return say(f"artifact.fault.{fault.code}", **fault.fields)


def of_finding(found: Finding) -> Sentence:
    assert found.fault
    return of_fault(found.fault)


def of_findings(findings: Sequence[Finding]) -> Sentence:
    each = [say("artifact.with_path", path=f.path, fault=of_finding(f)) for f in findings]
    return joined(*each, by="; ")


def violation(found: Finding) -> Violation:
    return Violation.of(found.path, of_finding(found))


def invalid(error: DeclarationError) -> Invalid:
    code, fault = f"bad_{error.field}", of_fault(error.fault)
    if error.field == "topic":
        return Invalid(say("artifact.bad_topic", entry=error.quoted, fault=fault), code=code)
    return Invalid(say("artifact.bad_path", entry=error.quoted, fault=fault), code=code)
