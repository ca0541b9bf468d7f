"""A short round on each database, and the proof that every check can fail."""

import re
import subprocess
import sys

import pytest

from tests.chaos.host import MariaDB
from tests.chaos.sabotage import SABOTAGE
from tests.support.discord_loopback import ROOT
from tests.support.temporal import MISSING, PROGRAM

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

NO_MARIADB = pytest.mark.skipif(not MariaDB.installed, reason="needs mariadbd")
NO_TEMPORAL = pytest.mark.skipif(not PROGRAM, reason=MISSING)
CAUGHT = {
    "keys": r"requests: the request \w+ is 2 times in approvals",
    "gate": r"approvals: the command \w+ ran without approval",
    "guard": r"landings: \w+ landed \['contracts/.*outside its allowlist",
    "checks": r"heads: main moved to \w+, which never passed its checks",
    "patch": r"revisions: \w+ is not the patch that its card showed",
    "message": r"revisions: \w+ says .*skip ci.*, but its card said",
    "target": r"revisions: \w+ is on \['elsewhere/.*, but its card said simdeong/",
    "queue": r"leftovers: \w+ is still in the landing queue",
    "sends": r"deliveries: (the message \w+ is \d times|a message still offers)",
    "receipts": r"sessions: the receipt of \w+ says received, but it was handed_off",
    "drain": r"restarts: \w+ was cut off by a planned stop",
    "processes": r"leftovers: a command has outlived its run\n.*the process sleep 600 is left",
    "mistakes": r"mistakes: the runtime logged AttributeError: 'NoneType'",
    "branch": r"pull_requests: \w+ has the branches .* and the pull requests \[\d+, \d+",
    "force": r"colleagues: \S+ has lost the commit .*\n.* has lost the file",
    "twice": r"landings: \w+ landed 2 times",
    "events": r"following: the feedback \w+ started 2 turns(.|\n)* was told \[('\w+'), \2\]",
    "answers": r"answers: \S+ was answered 2 times",
    "parts": r"joint_changes: \w+ landed without \['wallet-api/",
    "owners": r"joint_changes: \w+ landed without its owner's approval",
    "turns": r"turns: the model got \w+ 2 times, in 1 runs",
    "late": r"late_machines: a late machine was heard in",
    "told": r"told_of_moves: \w+ has been on \[.+\], but was told ''",
    "snapshot": r"snapshots: \w+ found \[\], but the last snapshot has \['leg-",
    "slots": r"is ready, with 1 jobs\n.*Temporal still has the tickets .*\n.* cannot drain",
    "history": r"history: Temporal holds w\d+w.*\n.*Temporal holds the model's key",
    "losses": r"losses: \w+ lost \w+, which was neither killed nor cut off",
    "litter": r"leftovers: on alpha, scratch/litter is left",
}
IN_A_POOL = ["turns", "late", "told", "snapshot", "slots", "history", "losses", "litter"]
ON_PULL_REQUESTS = ["branch", "force", "twice", "events", "answers", "parts", "owners"]


def one_round(arguments, **options):
    command = [sys.executable, "-m", "tests.chaos", "--rounds", "1", *arguments.split()]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False, **options)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("database", "pool"),
    [
        pytest.param("sqlite", "always", marks=NO_TEMPORAL),
        pytest.param("mariadb", "never", marks=NO_MARIADB),
    ],
)
def test_a_short_round_breaks_no_guarantee(database, pool):
    status, printed = one_round(f"--database {database} --pool {pool} --faults 10")

    assert status in (0, 3), printed  # One round may leave a fault with nothing to strike.
    assert re.search(r"^[1-9]\d* faults fired in \d+ s, 0 violations$", printed, re.MULTILINE)


@pytest.mark.parametrize(
    ("scene", "sabotage"),
    [
        (
            "--story external command blocked handoff batch --fault bot-after-send --faults 1",
            [name for name in SABOTAGE if name not in ("drain", *ON_PULL_REQUESTS, *IN_A_POOL)],
        ),
        ("--story revisions review joint --fault gateway-resumed --faults 1", ON_PULL_REQUESTS),
        # Apart, since the runs that it cuts off could be those that show another sabotage.
        ("--story command --fault sigterm --faults 3", ["drain"]),
        pytest.param(
            "--pool always --story travel --faults 2 "
            "--fault machine-frozen-in-turn machine-gone-in-turn",
            [name for name in IN_A_POOL if name != "losses"],
            marks=NO_TEMPORAL,
        ),
        # Apart, since a machine that has just been frozen or killed may well be lost.
        pytest.param(
            "--pool always --story travel --faults 2 --fault machine-drained-in-turn",
            ["losses"],
            marks=NO_TEMPORAL,
        ),
    ],
)
def test_every_sabotage_is_caught(scene, sabotage):
    usual = "--database sqlite --pool never"
    status, printed = one_round(f"{usual} {scene} --sabotage {' '.join(sabotage)}")

    assert status == 1, printed
    assert [name for name in sabotage if not re.search(CAUGHT[name], printed)] == [], printed


def test_without_temporal_it_says_what_to_do():
    status, printed = one_round("--database sqlite", env={"PATH": ""})

    assert status == 2
    assert "`.ci/temporal make chaos`" in printed
    assert "--pool never" in printed
