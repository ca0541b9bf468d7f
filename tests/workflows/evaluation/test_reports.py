"""From the reports that a check writes to what is said about it."""

import os

import pytest

from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.sentences import edited
from agent_runtime.engines.sandbox import Finished, SandboxError
from agent_runtime.machines.checks import reports
from agent_runtime.machines.checks.check_results import status
from agent_runtime.machines.checks.commands import run_check
from agent_runtime.runs.results import Check
from agent_runtime.workflows.evaluation.explanation import cause_of_check, explain

REFUSED = "Simdeong refused the connection to example.com."


def suite(*tests):
    """`a` passes, and `a!why` fails with that message."""
    cases = "".join(
        f'<testcase name="{name}">' + (f'<failure message="{why}"/>' * bool(mark)) + "</testcase>"
        for name, mark, why in (test.partition("!") for test in tests)
    )
    return f"<testsuite>{cases}</testsuite>"


def mask(text):
    return edited(text, lambda each: each.replace("hunter2" * 50, "***"))


@pytest.fixture
def check(tmp_path_factory):
    async def check(code, report=None, output="", *, places=None, globs=("*.xml",)):
        places = places or {"": tmp_path_factory.mktemp("copy")}

        async def run(_):
            if callable(report):
                report()
            elif report is not None:
                (places[""] / "junit.xml").write_text(report, "utf-8")
            return Finished(code, output)

        return await run_check("test", run, places, globs, seconds=5)

    return check


RED, CUT = suite("a!x", "b"), suite("a!x", "b")[:-30]


@pytest.mark.parametrize(
    ("on_base", "changed", "expected", "cause"),
    [
        ((1, RED), (1, RED), "already_failing", ""),
        ((1, RED), (1, suite("a!other", "b")), "already_failing", ""),
        ((1, RED), (1, suite("a!x", "b!y")), "newly_failing", ""),
        ((1, RED), (1, suite("a", "b!x")), "newly_failing", ""),
        ((1, RED), (1, suite("a!x")), "already_failing", "1 did not run"),
        ((1, RED), (1, suite("a", "b")), "newly_failing", "No test failed"),
        ((1, RED), (0, suite("a", "b")), "passed", ""),
        ((1, RED), (139, RED), "newly_failing", "Without this change, it exited with 1"),
        ((1, RED), (None, RED), "newly_failing", "Stopped at its limit of 5 seconds"),
        ((1, RED), (1, None), "newly_failing", "It wrote no test report"),
        ((1, None), (1, RED), "newly_failing", ""),
        ((1, None), (1, None), "already_failing", "only exit codes were compared"),
        ((1, RED), (1, CUT), "newly_failing", "junit.xml is cut off"),
        ((1, CUT), (1, RED), "already_failing", ""),
        ((1, CUT), (1, suite("a!x", "b!y")), "newly_failing", ""),
        ((0, suite("a")), (0, suite("a!x")), "newly_failing", "exited with 0, but"),
        ((0, suite("a")), (0, ""), "newly_failing", "junit.xml is cut off"),
        ((0, RED), (0, RED), "already_failing", "exited with 0, but"),
        ((2, suite("a!x", "b!y")), (1, RED), "already_failing", ""),
        ((1, suite("a!x", "a")), (1, suite("a!x", "a!x")), "newly_failing", ""),
        ((1, suite("a!x", "a")), (1, suite("a", "a!y")), "newly_failing", ""),
        ((1, suite("a!x")), (1, suite("a", "a!x")), "already_failing", ""),
        ((1, suite("a!x")), (1, suite("a!y", "a!x")), "newly_failing", ""),
    ],
)
async def test_a_check_is_compared_test_by_test(check, on_base, changed, expected, cause):
    told = explain(await check(*changed), await check(*on_base), mask)
    assert told.status == expected
    assert cause in told.cause if cause else not told.cause


async def test_new_failures_come_first_and_all_are_counted(check):
    old = [f"old{n}!x" for n in range(30)]
    told = explain(await check(1, suite(*old, "new!y", "ok")), await check(1, suite(*old)), mask)
    assert [(test.name, test.new) for test in told.failures[:2]] == [("new", True), ("old0", False)]
    assert (len(told.failures), told.tests.failed, told.tests.newly_failed) == (20, 31, 1)


DIALECTS = {
    "pytest": (
        """<testcase classname="" name="test_b"><error message="collection failure">Traceback:
test_b.py:1: in &lt;module&gt;
E   ModuleNotFoundError: No module named 'nope'</error></testcase>""",
        "test_b\n  ModuleNotFoundError: No module named 'nope'",
    ),
    "vitest": (
        """<testcase classname="a.test.js" name="fees &gt; adds">
        <failure message="expected 1 to be 2" type="AssertionError">…</failure></testcase>""",
        "a.test.js › fees > adds\n  AssertionError: expected 1 to be 2",
    ),
    "node": (
        """<testsuite name="fees"><testcase name="adds" classname="test">
        <failure type="testCodeFailure" message="\x1b[31m1 !== 2\x1b[39m"/></testcase>
        <testcase name="later" classname="test"><skipped type="todo"/><failure/></testcase>
        </testsuite>""",
        "fees › adds\n  1 !== 2",
    ),
    "surefire": (
        """<testcase name="retried" classname="x.FeeTest"><flakyFailure message="no"/></testcase>
        <testcase name="adds" classname="x.FeeTest"><error type="java.lang.NullPointerException">
<![CDATA[java.lang.NullPointerException
\tat x.FeeTest.adds(FeeTest.java:9)]]></error><system-out>error: noise</system-out></testcase>""",
        "x.FeeTest › adds\n  java.lang.NullPointerException",
    ),
    "whole suite": ('<testsuite name="db"><error message="No port"/></testsuite>', "db\n  No port"),
}


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_each_dialect_gives_a_name_and_an_assertion(check, dialect):
    cases, expected = DIALECTS[dialect]
    assert cause_of_check(await check(1, f"<testsuites>{cases}</testsuites>"), mask) == expected


async def test_only_what_the_check_wrote_is_read_in_whichever_place(check, tmp_path):
    root, built = tmp_path / "root", tmp_path / "built"
    for folder in (root / "app/out", built / "deep"):
        folder.mkdir(parents=True)
    for stale in (root / "stale.xml", built / "again.xml"):
        stale.write_text(suite(f"{stale.stem}!x"))
        os.utime(stale, (0, 0))

    def write():
        (root / "stale.xml").chmod(0o600)
        (root / "coverage.xml").write_text("<coverage/>")
        (root / "app/out/shadowed.xml").write_text(suite("shadowed!x"))
        (root / "app/unnamed.xml").write_text(suite("unnamed!x"))
        (built / "again.xml").write_text(suite("again!x"))
        (built / "deep/new.xml").write_text(suite("new!x"))
        (built / "log.txt").write_text("Tests run: 2")

    places = {"": root, "app/out": built}
    trial = await check(1, write, places=places, globs=["*.xml", "{app,lib}/out/**"])
    assert ([case.name for case in trial.failures], trial.faults) == (["again", "new"], [])


async def test_no_link_is_followed_and_no_pipe_waited_on(check, tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    root.mkdir()
    outside.mkdir()

    def write():
        (outside / "private.xml").write_text(suite("private!x"))
        (root / "link.xml").symlink_to(outside / "private.xml")
        (root / "folder").symlink_to(outside)
        os.mkfifo(root / "pipe.xml")

    trial = await check(0, write, places={"": root}, globs=["**/*.xml", "folder/private.xml"])
    assert trial.failures == []
    assert [each.en for each in trial.faults] == [
        f"The report {name}.xml is a link or a pipe, and was not read." for name in ("link", "pipe")
    ]


@pytest.mark.parametrize(
    ("report", "fault"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><testsuite name="&b;"/>', "has a DTD"),
        ("<testsuite>" * 100, "nests them too deeply"),
        ('<?xml version="1.0" encoding="nonsense"?><testsuite/>', "is not XML"),
        (suite("a" * 5000), "MB read for one check"),
    ],
    ids=["dtd", "deep", "encoding", "large"],
)
async def test_a_report_that_cannot_be_read_is_no_pass(check, monkeypatch, report, fault):
    monkeypatch.setattr(reports, "_MOST_BYTES", 4000)
    trial = await check(0, report)
    assert trial.failed
    assert fault in cause_of_check(trial, mask)


async def test_secrets_are_masked_before_anything_is_cut(check):
    secret = "hunter2" * 50
    coloured = f"error: {secret[:9]}\x1b[0m{secret[9:]}"
    for trial in (await check(1, suite(f"{secret}!{secret}")), await check(1, output=coloured)):
        said = explain(trial, None, mask).model_dump_json()
        assert "***" in said
        assert "hunter2" not in said


async def test_a_refused_host_is_always_part_of_the_cause(check):
    output = "error: no network\n" * 500 + REFUSED
    for trial in (await check(1, RED, output), await check(None, None, output)):
        assert explain(trial, None, mask).cause.startswith(REFUSED)


async def test_a_missing_program_is_named(check):
    trial = await check(127, output="> vitest\n\nsh: 1: vitest: not found\n")
    told = explain(trial, trial, mask)
    assert told.status == "not_run"
    assert told.cause.startswith("sh: 1: vitest: not found\nA program is missing")


@pytest.mark.parametrize(
    ("error", "expected"), [(SimdeongError, "newly_failing"), (SandboxError, "not_run")]
)
async def test_a_change_answers_for_a_service_but_not_for_the_machine(check, error, expected):
    def fail():
        raise error("It did not start.\nloading\nFATAL: no such role\nbye")

    trial = await check(0, fail)
    assert (status(trial, await check(0)), status(trial, trial)) == (expected, "not_run")
    assert cause_of_check(trial, mask) == "It did not start.\nFATAL: no such role"


def test_a_check_that_was_stored_without_the_newer_fields_loads():
    stored = Check.model_validate({"command": "x", "exit_code": 1, "status": "newly_failing"})
    assert (stored.tests, stored.failures, stored.cause) == (None, (), "")
