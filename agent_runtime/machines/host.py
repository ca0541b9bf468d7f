"""What outlasts one use of a machine: its sandbox, checkouts, environments and warm engines."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from agent_runtime.core.config import Config
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.storage import Storage, remove_tree
from agent_runtime.engines.sandbox import Sandbox
from agent_runtime.environments.provider import Environments
from agent_runtime.environments.setup import Setup
from agent_runtime.machines.engine_pool import EnginePool
from agent_runtime.machines.spares import Spares
from agent_runtime.workspace.checkouts import Checkouts
from agent_runtime.workspace.repository import Repository


class Host:
    def __init__(
        self, config: Config, secrets: Secrets, repository: Callable[[str], Repository]
    ) -> None:
        """`repository` gives a project's, by name."""
        self.config, self.secrets, self.repository = config, secrets, repository
        self.storage = Storage(config.data_dir)
        self.sandbox = Sandbox.of(config)
        self.checkouts = Checkouts(self.storage.checkouts)
        setup = Setup(config, self.sandbox, secrets)
        self.environments = Environments(self.storage.environments, setup, self.checkouts)
        self.engines = EnginePool(config, self.sandbox)
        self.spares = Spares()

    def adopt(self, config: Config, sandbox: Sandbox) -> None:
        """Running processes keep their settings."""
        sandbox.owner = self.sandbox.owner
        self.config, self.sandbox = config, sandbox
        self.environments.adopt(Setup(config, sandbox, self.secrets))
        self.engines.adopt(config, sandbox)

    def take_over(self) -> None:
        """Clears away what an earlier process left. Call it with the data directory locked."""
        self.sandbox.take_over(self.storage.lock)
        remove_tree(self.storage.scratch)
        self.storage.create()

    def prepare_spare_checkout(self, project: str) -> None:
        """Makes a checkout in the background, since that takes seconds on a large repository."""
        prepare = partial(self.checkouts.prepare, self.repository(project))
        self.spares.later(f"checkout:{project}", prepare)

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[Path]:
        """A temporary folder. If the process is killed, its next start removes the folder."""
        folder = Path(tempfile.mkdtemp(dir=self.storage.scratch))
        try:
            yield folder
        finally:
            await asyncio.to_thread(remove_tree, folder)

    async def close(self) -> None:
        await self.spares.close()
        await self.engines.close()
