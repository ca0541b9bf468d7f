"""The samples are shortened from what these programs really print."""

import subprocess
import sys

import pytest

from agent_runtime.core.causes import cause_of_output

SUITE = """
import unittest

class Fees(unittest.TestCase):
    def test_adds(self):
        print("error: only noise")
        try:
            {}["first"]
        except KeyError:
            self.assertEqual(1, 2)
"""
SAMPLES = {
    "vitest": (
        "\x1b[41m FAIL \x1b[49m a.test.js > adds\nAssertionError: expected 1 to be 2\n\n"
        "- Expected\n+ Received\n\n ❯ a.test.js:2:72\n\n Test Files  1 failed (1)\n",
        "a.test.js > adds\n  AssertionError: expected 1 to be 2",
    ),
    "node, as TAP": (
        "    not ok 2 - adds\n      ---\n      error: |-\n        Expected values to be equal:\n\n"
        "        1 !== 2\n\n      code: 'ERR_ASSERTION'\n    not ok 3 - later # TODO\n"
        "      error: 'later'\nnot ok 1 - fees\n  error: '1 subtest failed'\n# fail 1\n",
        "adds\n  Expected values to be equal:\n  1 !== 2",
    ),
    "node": (
        "✖ top (0.17ms)\n  TypeError [Error]: x is bad\n      at TestContext (n.mjs:2:1)\n" * 2,
        "top\n  TypeError [Error]: x is bad",
    ),
    "cargo test": (
        "---- adds stdout ----\n\nthread 'adds' (104) panicked at src/lib.rs:1:19:\n"
        "assertion `left == right` failed\n  left: 1\n right: 2\nstack backtrace:\n   0: x::adds\n"
        "error: test failed, to rerun pass `--lib`\n",
        "adds\n  panicked at src/lib.rs:1:19:\n  assertion `left == right` failed\n"
        "  left: 1\n  right: 2",
    ),
    "cargo fetch": (
        "error: failed to get `x`\n\nCaused by:\n  download failed\n\nCaused by:\n  no such host\n",
        "error: failed to get `x`\nCaused by:\ndownload failed\nno such host",
    ),
    "rustc": (
        "   Compiling x\nerror[E0308]: mismatched types\n --> src/lib.rs:2:12\n  |\n"
        "error: could not compile `x` (lib) due to 1 previous error\n",
        "error[E0308]: mismatched types\n--> src/lib.rs:2:12",
    ),
    "tsc": (
        "> tsc\nt.ts(1,24): error TS2304: Cannot find name 'foo'.\nDone in 2s\n",
        "t.ts(1,24): error TS2304: Cannot find name 'foo'.",
    ),
    "pip": (
        "ERROR: Could not find a version that satisfies the requirement a==9 (from versions: 1)\n"
        "ERROR: No matching distribution found for a==9\n[notice] A new release is available\n",
        "ERROR: No matching distribution found for a==9",
    ),
    "uv": (
        "Creating virtual environment at: .venv\nerror: No solution found\n"
        "  cause: Because there is no version of a==9\n",
        "error: No solution found\ncause: Because there is no version of a==9",
    ),
    "npm": (
        "npm error code EUSAGE\nnpm error\nnpm error It needs a package-lock.json\n"
        "npm error Usage:\nnpm error npm ci\nnpm error A complete log of this run can be found\n",
        "npm error code EUSAGE\nnpm error It needs a package-lock.json",
    ),
    "unknown": ("1\n2\n3\n10%\r99%\r\n-----\nToo slow\n\n", "2\n3\n99%\nToo slow"),
}


@pytest.mark.parametrize("program", SAMPLES)
def test_the_telling_lines_are_picked(program):
    output, expected = SAMPLES[program]
    assert cause_of_output(output) == expected


@pytest.mark.parametrize("runner", [["pytest", "--color=yes"], ["unittest"]])
def test_a_real_python_runner_gives_the_test_and_its_last_exception(tmp_path, runner):
    (tmp_path / "test_fees.py").write_text(SUITE)
    done = subprocess.run(
        [sys.executable, "-m", *runner],
        cwd=tmp_path,
        env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    name, assertion = cause_of_output(done.stdout + done.stderr).splitlines()
    assert "test_adds" in name
    assert assertion == "  AssertionError: 1 != 2"
