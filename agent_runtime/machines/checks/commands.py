"""Runs a check in the sandbox, and reads the test reports that it writes."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.sentences import say
from agent_runtime.engines.sandbox import Finished, SandboxError
from agent_runtime.machines.checks.check_results import CheckResult, not_started, skipped
from agent_runtime.machines.checks.reports import Watch

# A shell's exit codes for a program that it cannot run, or cannot find.
_NO_PROGRAM = (126, 127)


async def run_check(
    command: str,
    run: Callable[[str], Awaitable[Finished]],
    places: Mapping[str, Path],
    reports: Sequence[str],
    *,
    seconds: float,
) -> CheckResult:
    """`places` are host folders by their path in the repository. `seconds` is `run`'s limit."""
    watch = await asyncio.to_thread(Watch, places, reports)
    try:
        done = await run(command)
    except SandboxError as error:
        return skipped(command, error.message)
    except SimdeongError as error:
        return not_started(command, error.message)
    output = done.output
    if done.exit_code is None:
        output += "\n" + say("output.timed_out", seconds=f"{seconds:g}").en
    reported = await asyncio.to_thread(watch.written)
    started = reported is not None or done.exit_code not in _NO_PROGRAM
    return CheckResult(command, done.exit_code, output, started=started, reported=reported)
