"""Breaks a real installation while people use it, and checks its guarantees after each round."""

import argparse
import multiprocessing
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path

from tests.chaos import host
from tests.chaos.faults import KINDS
from tests.chaos.pool import Layout
from tests.chaos.rig import rigged
from tests.chaos.rounds import Round, Tally
from tests.chaos.sabotage import SABOTAGE
from tests.chaos.stories import STORIES
from tests.support import temporal

DATABASES = ("sqlite", "mariadb")
POOLED = {"never": 0, "half": 0.5, "always": 1}
TOO_FEW = 3


def options():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    add = parser.add_argument
    add("--faults", type=int, default=1000, help=f"if fewer fire, the status is {TOO_FEW}")
    add("--per-round", type=int, default=125, help="faults in one round")
    add("--rounds", type=int, default=50, help="the most rounds")
    add("--minutes", type=float, default=60, help="no fault is injected after this")
    add("--jobs", type=int, default=2, help="rounds at once")
    add("--seed", type=int, default=1, help="that of the first round; the others count up from it")
    add("--pool", choices=POOLED, default="half", help="which rounds have machines and Temporal")
    add("--database", nargs="+", choices=DATABASES, default=DATABASES)
    add("--fault", nargs="+", choices=KINDS, default=list(KINDS), metavar="KIND")
    add("--story", nargs="+", choices=STORIES, default=list(STORIES), metavar="STORY")
    add("--sabotage", nargs="+", choices=SABOTAGE, default=[], help="break a guarantee on purpose")
    add("--keep", type=Path, help="a folder for the logs and data of rounds with violations")
    chosen = parser.parse_args()
    if "mariadb" in chosen.database and not host.MariaDB.installed:
        parser.error("MariaDB is not installed. Install it, or pass `--database sqlite`.")
    if chosen.pool != "never" and not temporal.PROGRAM:
        parser.error(
            "Rounds with a pool need the program `temporal` on PATH. Run `.ci/temporal make chaos`"
            ', which fetches it, or leave them out: `make chaos ARGS="--pool never"`.'
        )
    return chosen


def play(chosen, seed, count, own_disk, deadline):
    """One round, in a process of its own: all that descends from it is the round's."""
    host.adopt_orphans()
    database = chosen.database[(seed - 1) % len(chosen.database)]
    pooled = random.Random(f"{seed} pool").random() < POOLED[chosen.pool]
    layout, tally = Layout.of(seed) if pooled else None, Tally()
    with tempfile.TemporaryDirectory(prefix="chaos-") as name, ExitStack() as stack:
        rigging = rigged(Path(name), database, layout, own_disk=own_disk, sabotage=chosen.sabotage)
        with tally.timing("s to start"):
            rig = stack.enter_context(rigging)
        try:
            Round(rig, seed, chosen.story, tally).play(chosen.fault, count, deadline)
        except Exception:  # Such as a wait that ran out. Its logs are worth as much as any.
            tally.violations.append(f"the round broke off: {traceback.format_exc()}")
        title = f"Seed {seed} on {database}, with {layout or 'no pool'}"
        print(f"{title}: {tally.faults.total()} faults", *summary(tally), sep="\n  ", flush=True)
        if tally.violations and chosen.keep:
            bulky = shutil.ignore_patterns("socket", "notices", "*.sqlite*", "ibtmp1")
            shutil.copytree(name, chosen.keep / f"seed-{seed}", symlinks=True, ignore=bulky)
    return tally


def summary(tally):
    yield from map(listed, filter(None, (tally.queue, tally.pool, tally.seconds)))
    yield from (f"! {each}" for each in tally.violations)


def campaign(chosen, own_disk):
    """Rounds, until enough faults have fired, one finds a violation, or the time is up."""
    deadline = time.monotonic() + 60 * chosen.minutes
    total, playing, seeds = Tally(), {}, list(range(chosen.seed, chosen.seed + chosen.rounds))
    with ProcessPoolExecutor(chosen.jobs, multiprocessing.get_context("fork")) as pool:
        while True:
            missing = chosen.faults - total.faults.total() - sum(playing.values())
            going_on = missing > 0 and not total.violations and time.monotonic() < deadline
            if going_on and seeds and len(playing) < chosen.jobs:
                count = min(chosen.per_round, missing)
                playing[pool.submit(play, chosen, seeds.pop(0), count, own_disk, deadline)] = count
            elif playing:
                del playing[done := next(as_completed(playing))]
                total.add(done.result())
                so_far = f"{total.faults.total()} faults, {len(total.violations)} violations"
                unplayed = chosen.seed + chosen.rounds - len(seeds)
                print(f"So far {so_far}. To go on later: --seed {unplayed}", flush=True)
            else:
                return total


def listed(counts):
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def report(tally, seconds):
    for name in KINDS:
        print(f"{tally.faults[name]:6}  {name}")
    for counts in filter(None, (tally.work, tally.outcomes, tally.queue, tally.pool)):
        print(listed(counts))
    fired, violations = tally.faults.total(), len(tally.violations)
    print(f"{fired} faults fired in {seconds:.0f} s, {violations} violations")


def main():
    chosen = options()
    own_disk = host.enter_namespace([sys.executable, "-m", "tests.chaos", *sys.argv[1:]])
    if not own_disk:
        print("No mount namespace may be made here, so no disk fills, and no folder is hidden.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started = time.monotonic()
    tally = campaign(chosen, own_disk)
    report(tally, time.monotonic() - started)
    if tally.violations:
        return 1
    return TOO_FEW if tally.faults.total() < chosen.faults else 0


sys.exit(main())
