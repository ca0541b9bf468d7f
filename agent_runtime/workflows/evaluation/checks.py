"""Runs a worker's setup and checks in the sandbox."""

from collections.abc import Sequence

from agent_runtime.core.errors import SimdeongError
from agent_runtime.execution.job import Job
from agent_runtime.workflows.evaluation.copies import Copy
from agent_runtime.workflows.evaluation.trials import Trial, skipped

# What a shell answers for a program that it cannot run, or cannot find.
_NO_PROGRAM = (126, 127)


async def run_checks(job: Job, copy: Copy, commands: Sequence[str]) -> list[Trial]:
    return [await _run(job, copy, command) for command in commands]


async def _run(job: Job, copy: Copy, command: str) -> Trial:
    job.show(f"$ {command}")
    seconds = job.config.limits.check_seconds
    try:
        done = await copy.run(command)
    except SimdeongError as error:
        return skipped(command, str(error))
    output = done.output
    if done.exit_code is None:
        output += f"\nStopped at its limit of {seconds:g} seconds."
    job.log("check", command=command, text=output, exit_code=done.exit_code)
    return Trial(command, done.exit_code, output, started=done.exit_code not in _NO_PROGRAM)
