"""Real machines on a real Temporal: four beside one, and a remote reply beside a local one."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack

import psutil

from agent_runtime.core.config.machines import LOCAL
from agent_runtime.demo.model import Say
from benchmarks.replies import ROUNDS, SETTLE_SECONDS
from benchmarks.rows import Row, Samples, at_most, megabytes, without_temporal
from benchmarks.scripts import change
from benchmarks.team import team
from tests.support.runtime import installed
from tests.support.temporal import PROGRAM, Temporal

MACHINES, SLOTS, RUNS_EACH, CHECK_SECONDS = 4, 2, 8, 10
_REMOTE = "remote"


def measure() -> Iterator[Row]:
    if not PROGRAM:
        yield without_temporal("machines")
        return
    with tempfile.TemporaryDirectory() as folder, Temporal(folder) as temporal:
        yield from _replies(temporal.address)
        yield from _throughput(temporal.address)


def _replies(temporal: str) -> Iterator[Row]:
    samples = Samples()
    with ExitStack() as stack:
        teams = {
            None: stack.enter_context(team()),
            _REMOTE: stack.enter_context(team({"temporal": temporal, "local": False})),
            LOCAL: stack.enter_context(team({"temporal": temporal})),
        }
        machine = teams[_REMOTE].site.machine(_REMOTE).start()
        threads = {name: ours.mention("hello") for name, ours in teams.items()}
        for name, ours in teams.items():
            ours.answer(threads[name], "scripted model")
        for number in range(ROUNDS):
            asked, said = f"question {number}.", f"answer {number}."
            for name, ours in teams.items():
                ours.site.model.on(asked, Say(said))
                time.sleep(SETTLE_SECONDS)
                with samples.timed(name or "no pool"):
                    ours.discord.say(ours.person, threads[name], asked)
                    ours.answer(threads[name], said)
        for name, ours in teams.items():
            places = {run["machine"] for run in ours.site.admin.items("/v1/runs")}
            assert places == {name or LOCAL}, places
        alone, pooled = (megabytes(teams[name].site.process.pid) for name in (None, LOCAL))
        daemon = megabytes(machine.process.pid)

    local = samples.median("no pool")
    yield at_most("Reply on a remote machine / with no pool", samples.median(_REMOTE), local, 1.5)
    yield at_most("Reply on the pool's `local` / with no pool", samples.median(LOCAL), local, None)
    yield Row("Runtime, idle after these: in a pool; with none", f"{pooled:.0f} MB; {alone:.0f} MB")
    yield Row("A machine, idle after these", f"{daemon:.0f} MB")


def _throughput(temporal: str) -> Iterator[Row]:
    (one, _), (many, busy) = (_runs_a_minute(temporal, count) for count in (1, MACHINES))
    measured = f"{many / one:.2f}× ({many:.1f} / {one:.1f})"
    yield Row(f"Runs a minute, {MACHINES} machines / one", measured, "≥ 3.4×", many / one >= 3.4)
    yield Row(f"The cores that those {MACHINES} share", f"{busy:.0f}% busy")


def _runs_a_minute(temporal: str, count: int) -> tuple[float, float]:
    """Also gives how busy the cores were meanwhile, in percent."""
    config = {"machines": {"temporal": temporal, "local": False}}
    project = {"workers": {"wallet-api": {"checks": [f"sleep {CHECK_SECONDS}"]}}}
    with (
        tempfile.TemporaryDirectory() as folder,
        installed(folder, config=config, project=project) as site,
    ):
        for number in range(count):
            site.machine(f"machine-{number}", slots=SLOTS).start()
        # Each run has a tree of its own, so that none can reuse another's check.
        prompts = [f"change {number}." for number in range(count * RUNS_EACH)]
        for number, prompt in enumerate(prompts):
            site.model.on(prompt, *change(f"fee_{number}.py"))
        psutil.cpu_percent()
        start = time.perf_counter()
        runs = list(map(site.member.start, prompts))
        cards = list(map(site.member.pending, runs))
        seconds, busy = time.perf_counter() - start, psutil.cpu_percent()
    assert {card["details"]["verdict"] for card in cards} == {"pass"}
    return len(cards) / seconds * 60, busy
