"""A throwaway checkout of one exact tree. Nothing of the worker's own checkout is in it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from agent_runtime.core.config import Worker
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.view import View
from agent_runtime.engines.sandbox import Finished
from agent_runtime.execution.agents import scratch
from agent_runtime.execution.job import Job
from agent_runtime.execution.workbench import set_up, worker_view
from agent_runtime.policy.scopes import Scope
from agent_runtime.runs.store import Diff
from agent_runtime.workspace.checkout import Checkout, State, kept_name

_KEY = "evaluation"


class Copy:
    def __init__(self, job: Job, worker: Worker, checkout: Checkout, diff: Diff) -> None:
        self._job, self._worker, self._checkout, self._diff = job, worker, checkout, diff
        self._scope = checkout.state.scope
        self._used = False
        self.path = checkout.path

    async def set_up(self) -> None:
        """What the worker's `setup` leaves is part of the clean state."""
        if self._worker.setup:
            await set_up(self._job, self._worker, await self.for_command())
            self._diff = Diff(base=self._diff.base, tree=await self._checkout.snapshot())
            self._used = False

    async def run(self, command: str) -> Finished:
        seconds = self._job.config.limits.check_seconds
        return await self._job.runtime.sandbox.run(
            await self.for_command(), command, timeout=seconds
        )

    def places(self) -> dict[str, Path]:
        """Where commands' files are on the host, by the folder that they see them in.

        The keys start at the repository's root, which is the empty one.
        """
        return {"": self.path}

    async def for_command(self) -> View:
        await self._tidy()
        self._used = True
        return worker_view(self._worker, self._scope, self._checkout.mounts(writable=True))

    async def for_reading(self) -> View:
        await self._tidy()
        return View(self._checkout.mounts(writable=False))

    async def _tidy(self) -> None:
        """Undoes what the last command did, but for ignored files such as a build's."""
        if self._used:
            await self._checkout.snapshot()
            await self._checkout.show(_KEY, self._diff.base, self._diff.tree, self._scope)
            self._used = False


@asynccontextmanager
async def clean_copy(job: Job, worker: Worker, cwd: str, diff: Diff) -> AsyncIterator[Copy]:
    """It holds the whole tree, also where the worker sees only a part."""
    repository = job.repository
    async with scratch(job) as folder:
        checkout = Checkout(folder, repository, State(repository=repository.root))
        try:
            await checkout.show(_KEY, diff.base, diff.tree, Scope(cwd=cwd))
            yield Copy(job, worker, checkout, diff)
        finally:
            with suppress(SimdeongError):
                await repository.forget(kept_name(folder))
