"""A `Machine` in the test's own process: the local one, or a remote one at the end of two queues.

The remote one is real from `Connection` to `Server`, and has a data directory of its own.
"""

import asyncio
import contextlib
import os
import secrets
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from agent_runtime.core.config import AgentChoice, Config, EngineConfig, Project
from agent_runtime.core.schema import new_id
from agent_runtime.core.secrets import Secrets
from agent_runtime.demo.model import ScriptedModel
from agent_runtime.engines import launch
from agent_runtime.machines.host import Host
from agent_runtime.machines.members import OwnHost
from agent_runtime.machines.protocol import AgentSpec, MachineLost, Message, Sight, Target
from agent_runtime.machines.remote.connection import Connection
from agent_runtime.machines.remote.link import MachineEnd
from agent_runtime.machines.remote.served import Depot, Server
from agent_runtime.machines.remote.wire import ROOT, Wire
from agent_runtime.policy.scopes import scope_for
from agent_runtime.workspace.checkouts import copy_key
from agent_runtime.workspace.repository import Repository
from tests.support.engines import KEY, RecordingHandler
from tests.support.repos import make_origin
from tests.support.scripted_engine import ScriptedEngine
from tests.support.web import web_server

CONVERSATION = "cnv_one"
TOKEN = "-".join(["dummy", "registry", "token"])
_NEVER_SILENT = 600


class RecordingListener:
    def __init__(self, granted_hosts=()):
        self.granted_hosts = list(granted_hosts)
        self.refusals, self.setups, self.notices, self.steps = [], [], [], []

    def refused(self, address):
        self.refusals.append(str(address))

    def setup_started(self, command):
        self.setups.append(command)

    def setup_ended(self, command, done):
        self.setups.append((done.exit_code, done.output.strip()))

    def notice(self, text):
        self.notices.append(text)

    def progress(self, text):
        self.steps.append(text)


class MachineRig:
    """`host` is the runtime's own, and `working` is where the work is done."""

    def __init__(self, folder, model, web):
        self.folder, self.model, self.web = folder, model, web
        self.origin = make_origin(folder)
        self.repository = Repository(folder / "repository", str(self.origin.path), "main", {})
        self.handler = RecordingHandler()
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder / "home")}
        self.environment["HTTP_PROXY"] = web.url
        engine = EngineConfig(model="gpt-5.5", base_url=model.url, api_key_env="KEY")
        config = Config(data_dir=folder / "runtime-data", engines={"codex": engine})
        config = config.with_environment(self.environment | {"KEY": KEY, "REGISTRY": TOKEN})
        self.host = self.working = Host(config, Secrets(), lambda _: self.repository)
        self.host.storage.create()
        self.machine = self.depot = self.connection = None
        self._link = contextlib.AsyncExitStack()

    def configure(self, **sections):
        """Each keyword names a section of the config, and gives its changes."""
        config = self.host.config
        changed = {k: getattr(config, k).model_copy(update=v) for k, v in sections.items()}
        self.adopt(config.model_copy(update=changed))

    def adopt(self, config):
        self.host.adopt(config, self.host.sandbox)

    async def connect(self, *, restart=False):
        """Ends the link, if there is one, and makes another."""
        await self._link.aclose()
        if restart or not self.depot:
            await self.working.close()
            self.depot = Depot(self.folder / "machine-data", self.environment)
            self.working = self.depot.host
        down, up = asyncio.Queue(), asyncio.Queue()
        temporal = SimpleNamespace(access=SimpleNamespace(lost_seconds=_NEVER_SILENT))
        pool = SimpleNamespace(queues=SimpleNamespace(temporal=temporal))
        self.connection = Connection(pool, self.host, "far", down.put, up.get)
        wire = Wire(up.put, down.get, partial(MachineLost, "the runtime"))
        wire.offer(ROOT, server := Server(self.depot, wire), MachineEnd)
        ends = asyncio.gather(self.connection.run(), wire.run(lambda: _NEVER_SILENT))
        self._link.push_async_callback(server.aclose)
        self._link.push_async_callback(lambda: ends)
        self._link.callback(wire.hang_up)
        self._link.callback(self.connection.hang_up)
        self.machine = await self.connection.begin()

    async def begin(self):
        """Closes the machine, and starts its next use."""
        if self.machine:
            await self.machine.close()
        self.machine = await self.reach.begin()

    @property
    def reach(self):
        return self.connection or OwnHost(self.host)

    async def aclose(self):
        await self.machine.close()
        await self._link.aclose()
        await self.working.close()

    async def target(self, key=CONVERSATION, base=None, tree=None, untrusted=False, **worker):
        """At the branch's head, unless told. Other keywords are the worker's settings."""
        head = await self.repository.head()
        settings = {"cwd": "wallet-api", "writeAllowlist": ["wallet-api/**"], **worker}
        project = Project(repo=self.repository.source, workers={"wallet": settings})
        tree = tree or await self.repository.tree_of(base or head)
        scope, given = scope_for(project, "wallet"), project.workers["wallet"]
        return Target("payments", key, base or head, tree, scope, given, untrusted)

    async def open(self, **settings):
        self.last_target = await self.target(**settings)
        return await self.machine.open(self.last_target)

    async def copy(self, **settings):
        await self.machine.open_copy(await self.target(key := copy_key(), **settings))
        return key

    async def checkout(self, key=CONVERSATION):
        """Its folder, on the host that does the work."""
        repository = self.working.repository("payments")
        return (await self.working.checkouts.reopen(repository, key)).path

    async def agent(self, sight=None, thread=None, mcp=(), **spec):
        sight = sight or Sight(CONVERSATION, writable=True)
        spec, agent = AgentSpec(AgentChoice(engine="codex", mcp=mcp), sight, **spec), new_id("agt")
        self.started = await self.machine.start_agent(agent, spec, thread)
        return agent

    async def play(self, agent, *steps, **message):
        self.model.on(marker := f"script-{secrets.token_hex(4)}", *steps)
        return await self.machine.turn(agent, Message(marker, **message), self.handler)

    @property
    def printed(self):
        """By each command that an agent ran."""
        return [output.text.strip() for output in self.handler.activities("output")]


@contextlib.asynccontextmanager
async def machine_rig(folder, *, remote):
    def scripted(config, sandbox, how, login):
        return ScriptedEngine.start(config, sandbox, how)

    with ScriptedModel() as model, web_server() as web, patch.object(launch, "_start", scripted):
        rig = MachineRig(folder, model, web)
        await (rig.connect() if remote else rig.begin())
        try:
            yield rig
        finally:
            await rig.aclose()
