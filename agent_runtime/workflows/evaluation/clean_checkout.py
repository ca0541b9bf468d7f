"""A throwaway checkout of one exact tree. Nothing of the worker's own checkout is in it."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from agent_runtime.core.config import Worker
from agent_runtime.core.view import View
from agent_runtime.engines.container import Container
from agent_runtime.engines.sandbox import Finished
from agent_runtime.engines.services import start_services
from agent_runtime.environments.placement import Placement
from agent_runtime.environments.provider import Environments
from agent_runtime.environments.setup import Watcher
from agent_runtime.environments.views import worker_view
from agent_runtime.execution.environment import watcher
from agent_runtime.execution.job import Job
from agent_runtime.policy.scopes import Scope
from agent_runtime.runs.run import Diff
from agent_runtime.workspace.checkout import Checkout
from agent_runtime.workspace.checkouts import copy_key


class CleanCheckout:
    def __init__(
        self, environments: Environments, worker: Worker, checkout: Checkout, watcher: Watcher
    ) -> None:
        """The checkout is whole, and has just been opened."""
        self._environments, self._worker, self._watcher = environments, worker, watcher
        self._checkout, self._placement = checkout, Placement(checkout)
        self._tree = self._as_it_would_land = checkout.state.shown
        self._installed = AsyncExitStack()
        self._container: Container | None = None
        self._used = False
        self.path = checkout.path

    async def set_up(self) -> list[str]:
        """What the worker's `setup` leaves is part of the clean state. Names what it edited."""
        what = (self._checkout, self._worker, self._tree, self._watcher)
        installing = self._environments.install(*what, with_edits=True)
        tree = await self._installed.enter_async_context(installing)
        edited, self._tree = await self._changed(tree), tree
        return edited

    async def run(self, command: str) -> Finished:
        """Commands share one container and its services, as the steps of a CI job do."""
        await self.tidy()
        if not (self._container and self._container.alive):
            view, sandbox = await self.for_command(), self._environments.setup.sandbox
            self._container = await Container(sandbox, view, self._watcher.traffic).start()
            try:
                await start_services(self._container)
            except BaseException:
                await self._container.close()
                raise
        self._used = True
        seconds = self._environments.setup.config.limits.check_seconds
        return await self._container.run(command, timeout=seconds)

    @property
    def granted_hosts(self) -> tuple[str, ...]:
        """Those that its `setup` needed beyond the config's."""
        return placed.granted_hosts if (placed := self._placement.placed) else ()

    def places(self) -> dict[str, Path]:
        """Where commands' files are on the host, by the folder that they see them in.

        The keys start at the repository's root, which is the empty one.
        """
        return {"": self.path, **self._placement.written()}

    async def for_command(self) -> View:
        await self._settle()
        self._used = True
        mounts = self._placement.mounts(writable=True)
        return worker_view(self._worker, self._checkout.state.scope.cwd, mounts)

    async def for_reading(self) -> View:
        """Without what `setup` did to tracked files, so that `git diff` is the change."""
        self._used |= self._tree != self._as_it_would_land
        self._tree = self._as_it_would_land
        await self._settle()
        return View(self._placement.mounts(writable=False))

    async def stop_services(self) -> None:
        if self._container:
            await self._container.close()

    async def aclose(self) -> None:
        await self.stop_services()
        await self._installed.aclose()

    async def _settle(self) -> None:
        """An overlay's layer can be in one sandbox at a time."""
        await self.stop_services()
        await self.tidy()

    async def tidy(self) -> list[str]:
        """Undoes and names what the last command changed, but for ignored files, as a build's."""
        if not self._used:
            return []
        state, changed = self._checkout.state, await self._changed(await self._checkout.snapshot())
        await self._checkout.show(state.key or "", state.base, self._tree, state.scope)
        self._used = False
        return changed

    async def _changed(self, tree: str) -> list[str]:
        return [change.path for change in await self._checkout.repository.changes(self._tree, tree)]


@asynccontextmanager
async def clean_checkout(
    job: Job, worker: Worker, cwd: str, diff: Diff
) -> AsyncIterator[CleanCheckout]:
    """It holds the whole tree, also where the worker sees only a part."""
    runtime, key = job.runtime, copy_key()
    async with AsyncExitStack() as stack:
        # Cleaning it for its next use takes time, for which the card need not wait.
        stack.callback(runtime.spares.later, key, partial(runtime.checkouts.release, key))
        checkout = await runtime.checkouts.open(
            job.repository, key, diff.base, diff.tree, Scope(cwd=cwd)
        )
        copy = CleanCheckout(runtime.environments, worker, checkout, watcher(job))
        stack.push_async_callback(copy.aclose)
        yield copy
