"""A throwaway checkout of one exact tree. Nothing of the worker's own checkout is in it."""

from contextlib import AsyncExitStack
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
from agent_runtime.workspace.checkout import Checkout


class CleanCheckout:
    def __init__(
        self, environments: Environments, worker: Worker, checkout: Checkout, watcher: Watcher
    ) -> None:
        """`checkout` must be freshly opened, and not sparse."""
        self._environments, self._worker, self._watcher = environments, worker, watcher
        self._checkout, self._placement = checkout, Placement(checkout)
        self._tree = self._original_tree = checkout.state.shown
        self._installed = AsyncExitStack()
        self._container: Container | None = None
        self._used = False

    async def set_up(self) -> list[str]:
        """Runs `setup`, whose output joins the clean state. Returns the paths that it edited."""
        what = (self._checkout, self._worker, self._tree, self._watcher)
        installing = self._environments.install(*what, with_edits=True)
        tree = await self._installed.enter_async_context(installing)
        edited, self._tree = await self._changed(tree), tree
        return edited

    async def run(self, command: str) -> Finished:
        """Commands share one container and its services, as the steps of a CI job do."""
        await self.revert_changes()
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
        """The approved hosts that `setup` needed beyond those in the config."""
        return placed.granted_hosts if (placed := self._placement.placed) else ()

    def places(self) -> dict[str, Path]:
        """The host folders that commands write to, by repository path ("" for the root)."""
        return {"": self._checkout.path, **self._placement.written()}

    async def for_command(self) -> View:
        await self._reset()
        self._used = True
        mounts = self._placement.mounts(writable=True)
        return worker_view(self._worker, self._checkout.state.scope.cwd, mounts)

    async def for_reading(self) -> View:
        """A read-only view without `setup`'s edits, so that `git diff` is the change."""
        self._used |= self._tree != self._original_tree
        self._tree = self._original_tree
        await self._reset()
        return View(self._placement.mounts(writable=False))

    async def stop_services(self) -> None:
        if self._container:
            await self._container.close()

    async def aclose(self) -> None:
        await self.stop_services()
        await self._installed.aclose()

    async def _reset(self) -> None:
        """Stops the container and resets the files. An overlay fits one sandbox at a time."""
        await self.stop_services()
        await self.revert_changes()

    async def revert_changes(self) -> list[str]:
        """Reverts the last command's changes, except to ignored files. Returns their paths."""
        if not self._used:
            return []
        state, changed = self._checkout.state, await self._changed(await self._checkout.snapshot())
        await self._checkout.show(state.key or "", state.base, self._tree, state.scope)
        self._used = False
        return changed

    async def _changed(self, tree: str) -> list[str]:
        return [change.path for change in await self._checkout.repository.changes(self._tree, tree)]
