"""The landing queue beside one run of the checks, and a small change beside a large diff."""

import itertools
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from agent_runtime.demo.model import Run, Say
from benchmarks.rows import Row, Samples, at_most
from benchmarks.scripts import change
from tests.support.repos import MONOREPO
from tests.support.runtime import Installation, installed
from tests.support.scripts import describes, plays

CHANGES, CULPRIT, ROUNDS = 8, 4, 3
CHECK = "python3 -B -m unittest"
TESTS = """\
import glob
import unittest
from fractions import Fraction


class Wallet(unittest.TestCase):
    def test_fees_round_half_up(self):
        for amount in range(1_000_000):
            exact = Fraction(amount * 15, 1000) + Fraction(1, 2)
            self.assertEqual((amount * 15 + 500) // 1000, int(exact))

    def test_no_two_migrations_have_one_number(self):
        numbers = [name.partition(".")[0] for name in glob.glob("*.sql")]
        self.assertEqual(len(numbers), len(set(numbers)))
"""

VIEWERS, VIEW_ROUNDS, DIFF_BYTES = 3, 9, 15_000_000
GENERATE = (
    'seq 300000 | sed \'s|.*|{"key": "k&", "url": "https://x.test/&", "token_count": &}|\''
    f" | head -c {DIFF_BYTES} > data.jsonl"
)

_numbers = itertools.count()


def measure() -> Iterator[Row]:
    yield from _queue()
    yield from _large_diff()


def _queue() -> Iterator[Row]:
    samples = Samples()
    project = {"land": "merge", "workers": {"wallet-api": {"checks": [CHECK]}}}
    files = MONOREPO | {"wallet-api/test_wallet.py": TESTS}
    with (
        tempfile.TemporaryDirectory() as folder,
        installed(folder, files=files, project=project) as site,
    ):
        for _, culprit in itertools.product(range(ROUNDS), (False, True)):
            _land_all(site, samples, culprit=culprit)
    checks = samples.median("checks")
    work = f"{CHANGES} approved changes land / one run of the checks"
    yield at_most(work, samples.median("clean"), checks, 3)
    yield at_most("The same with one culprit", samples.median("culprit"), checks, None)


def _land_all(site: Installation, samples: Samples, *, culprit: bool) -> None:
    numbers = [next(_numbers) for _ in range(CHANGES)]
    runs = [_start(site, f"{number}.ours.sql") for number in numbers]
    cards = [site.member.pending(run) for run in runs]
    assert {card["details"]["verdict"] for card in cards} == {"pass"}
    # The base moves, so no card's checks count. The culprit's number is taken meanwhile.
    taken = numbers[CULPRIT] if culprit else next(_numbers)
    site.origin.commit({f"wallet-api/{taken}.theirs.sql": ""})
    with samples.timed("checks"):
        here = site.origin.clone / "wallet-api"
        bare = {"env": site.env, "capture_output": True}
        subprocess.run(CHECK, shell=True, cwd=here, check=True, **bare)

    with samples.timed("culprit" if culprit else "clean"):
        for card in cards:
            site.lead.decide(card).raise_for_status()
        results = [site.member.result(run) for run in runs]

    if culprit:
        failed = results.pop(CULPRIT)
        assert failed["code"] == "checks_failed", failed
        site.member.ok("POST", f"/v1/runs/{failed['successor']}/cancel")
    assert all(result["commit"] and result["verdict"] == "pass" for result in results), results


def _large_diff() -> Iterator[Row]:
    samples, config = Samples(), {"limits": {"requests_per_minute": 10**6}}
    with (
        tempfile.TemporaryDirectory() as folder,
        installed(folder, config=config) as site,
        ThreadPoolExecutor(VIEWERS) as viewers,
    ):
        steps = Run(GENERATE), describes("Add sample data"), Say("Made.")
        site.member.pending(large := site.member.start(plays(site, "generate", *steps)))
        path, done = f"/v1/runs/{large['id']}/diff", threading.Event()

        def view(client: Any) -> int:
            """Fetches the diff again and again, so that the load lasts. Returns how often."""
            count = 0
            while not (count and done.is_set()):
                with client.stream("GET", path) as response:
                    assert sum(map(len, response.iter_bytes())) > DIFF_BYTES
                count += 1
            return count

        def small(name: str) -> None:
            with samples.timed(name):
                site.member.pending(_start(site, f"{next(_numbers)}.py"))

        clients = [site.caller(f"viewer{number}", "lead") for number in range(VIEWERS)]
        small("warm-up")
        for _ in range(VIEW_ROUNDS):
            time.sleep(1)
            small("alone")
            time.sleep(1)
            done.clear()
            views = viewers.map(view, clients)
            try:
                small("beside")
            finally:
                done.set()
            samples["views"].append(sum(views))
    work = f"A one-line change to its card, while {VIEWERS} people fetch a 15 MB diff / alone"
    yield at_most(work, samples.median("beside"), samples.median("alone"), None)
    yield Row("Fetches of that diff meanwhile", f"{samples.median('views'):g}")


def _start(site: Installation, path: str) -> dict[str, Any]:
    return site.member.start(plays(site, f"add {path}", *change(path)))
