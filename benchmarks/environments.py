"""New threads on a project with many dependencies, beside its `setup` and checks run by hand."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from agent_runtime.demo.model import Step
from benchmarks.rows import Row, Samples, at_most
from benchmarks.scripts import change
from tests.support.registries import NETWORK, npm_locked, package
from tests.support.repos import git
from tests.support.runtime import Installation, installed
from tests.support.waiting import eventually

SETUP, CHECK = "npm ci --no-audit --ignore-scripts", "npm test"
DEPENDENCIES = {"date-fns": "4.1.0", "rxjs": "7.8.1", "core-js": "3.40.0", "vitest": "3.2.4"}
TEST = """\
import { expect, test } from "vitest";
import { addDays } from "date-fns";
import { firstValueFrom, of } from "rxjs";
import { days } from "./terms.js";

test("is due later", async () => {
  expect(+addDays(0, await firstValueFrom(of(days)))).toBeGreaterThan(0);
});
"""
FILES = {
    "package.json": package("billing", scripts={"test": "vitest run"}, dependencies=DEPENDENCIES),
    "terms.js": "export const days = 1;\n",
    **{f"terms{number}.test.js": TEST for number in range(4)},
}
WORKER = {
    "writeAllowlist": ["**"],
    "setup": SETUP,
    "setup_inputs": ["package.json", "package-lock.json"],
    "setup_network": True,
    "checks": [CHECK],
}
ROUNDS = 5
# Long enough for the runtime to make its spares, as it has between two people's requests.
PAUSE_SECONDS = 3


def measure() -> Iterator[Row]:
    samples, count = _sample()
    median = samples.median
    work = f"A later thread, to the agent's start / a cold `setup` of {count:,} files"
    yield at_most(work, median("start"), median("setup"), 0.15)
    yield at_most("The same with no spare engine", median("start, no spare"), median("setup"), 0.15)
    for work, name in (
        ("Request to card / the checks", "card"),
        ("The same with no spare engine", "card, no spare"),
    ):
        ours, checks = median(name), median("checks")
        measured = f"1.15× + {ours - 1.15 * checks:.2f} s ({ours:.2f} s / {checks:.2f} s)"
        yield Row(work, measured, "≤ 1.15× + 1 s", ours <= 1.15 * checks + 1)


def _sample() -> tuple[Samples, int]:
    samples = Samples()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        settings = {
            "files": npm_locked(folder / "draft", FILES),
            "project": {"workers": {"wallet-api": None, "kms-api": None, "billing": WORKER}},
            "env": NETWORK,
        }
        with (
            installed(folder / "a", config={"limits": {"spare_engine": True}}, **settings) as usual,
            installed(folder / "b", **settings) as plain,
        ):
            for site in (usual, plain):
                eventually(lambda site=site: "environment ready" in site.log.read_text(), 300)
                _thread(site, Samples(), 0, "")
            for number in range(1, ROUNDS + 1):
                count = _by_hand(usual, folder / f"clone{number}", samples)
                _thread(usual, samples, number, "")
                _thread(plain, samples, number, ", no spare")
    return samples, count


def _by_hand(site: Installation, clone: Path, samples: Samples) -> int:
    """In a fresh clone with an empty home, as a CI job without a cache has it."""
    git(clone.parent, "clone", site.origin.path, clone)
    env = {**NETWORK, "PATH": os.environ["PATH"], "HOME": f"{clone}-home", "CI": "true"}
    for name, command in (("setup", SETUP), ("checks", CHECK)):
        os.sync()
        with samples.timed(name):
            subprocess.run(command, shell=True, cwd=clone, env=env, capture_output=True, check=True)
    return sum(path.is_file() for path in (clone / "node_modules").rglob("*"))


def _thread(site: Installation, samples: Samples, number: int, label: str) -> None:
    write, *rest = change("terms.js", f"export const days = {number + 2};\n")

    def first_step(_: object) -> Step:
        samples["start" + label].append(time.perf_counter() - asked)
        return write

    site.model.on(prompt := f"change the terms, take {number}", first_step, *rest)
    os.sync()
    time.sleep(PAUSE_SECONDS)
    asked = time.perf_counter()
    with samples.timed("card" + label):
        run = site.member.run(prompt, worker="billing")
    assert site.member.pending(run)["details"]["verdict"] == "pass"
    time.sleep(PAUSE_SECONDS)
