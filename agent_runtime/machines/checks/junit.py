"""Reads JUnit XML, in the dialects of pytest, Vitest, Node, Surefire and their like."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from agent_runtime.core.sentences import Sentence, say

_MOST_ELEMENTS, _DEEPEST, _NAME_LENGTH = 500_000, 50, 1000
# XML forbids these, but some runners copy them from a test's output all the same.
_FORBIDDEN = re.compile(rb"\x1b\[[0-9;]*m|[\x01-\x08\x0b\x0c\x0e-\x1f]")

Outcome = Literal["passed", "failed", "skipped"]


@dataclass(slots=True)
class Case:
    suites: tuple[str, ...]
    classname: str
    name: str
    outcome: Outcome = "passed"
    type: str = ""
    message: str = ""
    trace: list[str] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, ...]:
        """Identifies the test across trees. Several tests can share a key."""
        return (*self.suites, self.classname, self.name)

    @property
    def title(self) -> str:
        # Node gives every test the class `test`, and tells them apart by their suites.
        groups = self.suites if self.classname == "test" else (self.classname,)
        return " › ".join([*(g for g in groups if g and not self.name.startswith(g)), self.name])


@dataclass(frozen=True)
class Parsed:
    cases: list[Case]
    """If there is a `fault`, only the cases that were read before it."""
    fault: Sentence | None = None


def parse(data: bytes) -> Parsed | None:
    """None for XML of another kind, such as a coverage report."""
    reader = _Reader()
    target: Any = reader
    parser = DefusedXMLParser(target=target, forbid_dtd=True)
    try:
        parser.feed(data if b"\0" in data[:4] else _FORBIDDEN.sub(b"", data).lstrip())
        parser.close()
    except _OtherKind:
        return None
    except _Excessive:
        return Parsed(reader.cases, say("evaluation.report.too_deep"))
    except DefusedXmlException:
        return Parsed(reader.cases, say("evaluation.report.dtd"))
    except (ParseError, LookupError, ValueError) as error:
        return Parsed(reader.cases, say("evaluation.report.not_xml", error=str(error)[:100]))
    return Parsed(reader.cases)


class _OtherKind(Exception):
    pass


class _Excessive(Exception):
    pass


class _Reader:
    """A parser's target. It builds no tree, so the output that tests captured is never kept."""

    def __init__(self) -> None:
        self.cases: list[Case] = []
        self._open: list[str] = []
        self._suites: tuple[str, ...] = ()
        self._case: Case | None = None
        self._trace: list[str] | None = None
        self._todo = False
        self._count = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        tag = tag.rpartition("}")[2]
        if not self._open and tag not in ("testsuites", "testsuite"):
            raise _OtherKind
        self._open.append(tag)
        self._count += 1
        if self._count > _MOST_ELEMENTS or len(self._open) > _DEEPEST:
            raise _Excessive
        name, classname = (attributes.get(key, "")[:_NAME_LENGTH] for key in ("name", "classname"))
        match self._open[-2:]:
            case [*_, "testsuite"]:
                self._suites = (*self._suites, name)
            case [_, "testcase"]:
                self._case, self._todo = Case(self._suites, classname, name), False
            # Surefire's `flakyFailure` is left alone: that test passed when it was run again.
            case ["testcase", "failure" | "error"] if self._case:
                self._fail(self._case, attributes)
            case ["testcase", "skipped"] if self._case:
                # Node reports the expected failure of a `todo` test as a failure too.
                self._todo = attributes.get("type") == "todo"
                if self._case.outcome == "passed":
                    self._case.outcome = "skipped"
            case ["testsuite", "failure" | "error"]:
                self.cases.append(Case(self._suites, "", self._suites[-1]))
                self._fail(self.cases[-1], attributes)

    def data(self, text: str) -> None:
        if self._trace is not None:
            self._trace.append(text)

    def end(self, _: str) -> None:
        self._trace = None
        tag = self._open.pop()
        if tag == "testsuite":
            self._suites = self._suites[:-1]
        elif tag == "testcase" and self._case:
            if self._todo:
                self._case.outcome = "skipped"
            self.cases.append(self._case)
            self._case = None

    def close(self) -> None:
        """The parser requires it."""

    def _fail(self, case: Case, attributes: Mapping[str, str]) -> None:
        if case.outcome != "failed":
            case.outcome, self._trace = "failed", case.trace
            case.type, case.message = attributes.get("type", ""), attributes.get("message", "")
