"""A clean copy of one exact tree on a machine, in which a job runs a worker's checks."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from agent_runtime.core.config import Worker
from agent_runtime.execution import placing, untrusted
from agent_runtime.execution.environment import JobListener
from agent_runtime.execution.job import Job
from agent_runtime.machines.checks.check_results import CheckResult
from agent_runtime.machines.lease import Lease
from agent_runtime.policy.scopes import Scope
from agent_runtime.runs.run import Diff
from agent_runtime.workspace.checkouts import copy_key


class Copy:
    def __init__(self, job: Job, lease: Lease) -> None:
        self.lease, self.key = lease, copy_key()
        self.granted_hosts: tuple[str, ...] = ()
        """The approved hosts that `setup` needed beyond those in the config."""
        self._job, self._listener = job, JobListener(job)

    async def set_up(self) -> None:
        self.granted_hosts = await self.lease.machine.set_up(self.key, self._listener)

    async def run_all(self, worker: Worker) -> list[CheckResult]:
        """The worker's checks, and then its web flows."""
        job, machine, results = self._job, self.lease.machine, []
        for command in worker.checks:
            job.show(f"$ {command}")
            results.append(self._logged(await machine.check(self.key, command, self._listener)))
        # On a shared loopback, these services would also answer the base's checks.
        await machine.stop_services(self.key)
        if worker.preview:
            job.show(f"$ {worker.preview.command}")
            results += map(self._logged, await machine.preview(self.key, self._listener))
        return results

    def _logged(self, result: CheckResult) -> CheckResult:
        text = result.error or result.output
        self._job.log("check", command=result.command, text=text, exit_code=result.exit_code)
        return result


@asynccontextmanager
async def clean_copy(
    job: Job, scope: Scope, diff: Diff, beside: Copy | None = None
) -> AsyncIterator[Copy]:
    """Has the whole tree, even if the worker's own checkout is sparse.

    It is on a free machine, or on that of `beside`, so that their results can be compared.
    """
    base = diff.base
    if job.untrusted:
        untrusted.require_sandbox(job.config)
        base = (await untrusted.files_of(job.repository, base)).base
    async with AsyncExitStack() as stack:
        if beside:
            lease = beside.lease
        else:
            lease = await stack.enter_async_context(placing.on_free_machine(job, scope.worker))
        copy, whole = Copy(job, lease), Scope(cwd=scope.cwd)
        target = placing.target(job, copy.key, scope.worker, base, diff.tree, whole)
        await lease.machine.open_copy(target)
        stack.push_async_callback(lease.machine.close_copy, copy.key)
        yield copy
