"""Keeps a program running: `python -m tests.chaos.launcher runtime|bot|machine SABOTAGE...`.

It imports the program once and forks each life of it, so that a restart takes a fraction of a
second. SIGTERM ends the present life and the launcher.
"""

import contextlib
import gc
import importlib
import os
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.chaos.sabotage import SABOTAGE

_WITH_ENGINES = ("agent_runtime.cli.main", "agent_runtime.machines.remote.daemon")
PROGRAMS = {
    "runtime": (
        "agent_runtime",
        *_WITH_ENGINES,
        "agent_runtime.api.server",
        "agent_runtime.features.catalog",
        "agent_runtime.forges.github",
        "agent_runtime.machines.temporal.queues",
        "alembic.command",
    ),
    "bot": ("bot", "bot.app"),
    "machine": ("agent_runtime", *_WITH_ENGINES),
}
TEMPORAL_ADDRESS = "SIMDEONG_CHAOS_TEMPORAL"
_ARGUMENTS = {"runtime": ["runtime"], "bot": [], "machine": ["machine", "--slots", "3"]}


def watch_commits(trap):
    """While `trap` says `before|after EVENT`, the next commit of such an event stops the process.

    The harness then kills it, or kills the database and lets it go on.
    """
    from sqlalchemy.engine.default import DefaultDialect

    execute, commit, written = DefaultDialect.do_execute, DefaultDialect.do_commit, []

    def do_execute(self, cursor, statement, parameters, context=None):
        if statement.startswith(("INSERT", "UPDATE")):
            written.append(f"{statement} {parameters}")
        execute(self, cursor, statement, parameters, context)

    def do_commit(self, connection):
        moment = None
        with contextlib.suppress(FileNotFoundError):
            wanted, _, event = trap.read_text().partition(" ")
            if any(event in each for each in written):
                trap.unlink()
                moment = wanted
        written.clear()
        if moment == "before":
            signal.raise_signal(signal.SIGSTOP)
        commit(self, connection)
        if moment == "after":
            signal.raise_signal(signal.SIGSTOP)
            # With the database gone this raises, as a commit does whose answer is lost.
            connection.cursor().execute("SELECT 1")

    DefaultDialect.do_execute, DefaultDialect.do_commit = do_execute, do_commit


def watch_sandboxes(trap):
    """While `trap` holds a number of seconds, the process dies that long after starting one."""
    start = subprocess.Popen.__init__

    def started(self, command, *arguments, **options):
        start(self, command, *arguments, **options)
        if str(command[0]).endswith("bwrap"):
            with contextlib.suppress(FileNotFoundError):
                seconds = float(trap.read_text())
                trap.unlink()
                time.sleep(seconds)
                signal.raise_signal(signal.SIGKILL)

    subprocess.Popen.__init__ = started


def reroute_temporal(address):
    """The runtime gives all machines one address, but each needs a cable of its own."""
    from temporalio.client import Client

    connect = Client.connect
    Client.connect = lambda _, **options: connect(address, **options)


def supervise(name):
    """Returns in each child. Every ending goes into the file `NAME.exits`."""
    stopping = []

    def stop(*_):
        stopping.append(True)
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, signal.SIGTERM)

    while not stopping:
        if (child := os.fork()) == 0:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            return
        signal.signal(signal.SIGTERM, stop)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with Path(f"{name}.exits").open("a") as exits:
            print(status, file=exits)
        time.sleep(0.3 if status > 0 else 0)
    sys.exit()


def main(name, *sabotage):
    package, *heavy = PROGRAMS[name]
    for module in heavy:
        importlib.import_module(module)
    for each in sabotage:
        programs, sabotaged = SABOTAGE[each]
        if name in programs.split():
            sabotaged()
    if name == "runtime":
        watch_commits(Path("commit.trap").absolute())
    if name == "machine":
        reroute_temporal(os.environ[TEMPORAL_ADDRESS])
    if name != "bot":
        watch_sandboxes(Path("sandbox.trap").absolute())
    gc.freeze()
    supervise(name)
    sys.argv[1:] = _ARGUMENTS[name]
    runpy.run_module(package, run_name="__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
