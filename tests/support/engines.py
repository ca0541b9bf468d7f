"""A real engine on a scripted model, and a host that records what it is asked."""

import asyncio
import contextlib
import dataclasses
import secrets

import psutil

from agent_runtime.core.config import AgentChoice, Config, EngineConfig
from agent_runtime.core.view import WORKSPACE, Mount, View
from agent_runtime.demo.model import ScriptedModel
from agent_runtime.engines.launch import start_engine
from agent_runtime.engines.protocol import Activity, Launch, Permission, Prompt, ToolResult
from agent_runtime.engines.sandbox import Sandbox
from tests.support.scripted_engine import ScriptedEngine

KEY = "-".join(["dummy", "model", "key"])
ENGINES = {
    "codex": ("codex", "gpt-5.5"),
    # These two get the engine's default model. Codex's calls its tools from JavaScript.
    "codex-js": ("codex", None),
    "claude": ("claude", None),
    "scripted": ("codex", "gpt-5.5", ScriptedEngine.start),
}


class RecordingHandler:
    """Refuses what mentions `unwelcome`, and grants the rest."""

    def __init__(self):
        self.events, self.actions, self.calls, self.questions = [], [], [], []
        self.granted_hosts = []

    def observe(self, event):
        self.events.append(event)

    async def permit(self, action):
        self.actions.append(action)
        return Permission("unwelcome" not in repr(action), "금요일에는 안 됩니다.")

    async def call_tool(self, name, arguments):
        self.calls.append((name, arguments))
        return ToolResult(f"{name} was called")

    async def ask(self, questions):
        self.questions += questions
        return [question.options[-1] for question in questions]

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def activities(self, kind):
        return [event for event in self.of(Activity) if event.kind == kind]


class Rig:
    def __init__(self, folder, model, engine, model_name=None, start=start_engine):
        self._start = start
        self.folder, self.model, self.name = folder, model, engine
        self.workspace = folder / "ws"
        self.workspace.mkdir()
        self.host = RecordingHandler()
        self.sandbox = Sandbox(True)
        url = model.claude_url if engine == "claude" else model.url
        settings = EngineConfig(model=model_name, base_url=url, api_key_env="KEY")
        self.config = Config(data_dir=folder / "data", engines={engine: settings})
        self.config = self.config.with_environment({"KEY": KEY})
        view = View((Mount(self.workspace, WORKSPACE, writable=True),))
        self.launch = Launch(AgentChoice(engine=engine), folder / "home", view)
        self.started = []

    def configure(self, **changes):
        settings = self.config.engine(self.name).model_copy(update=changes)
        self.config = self.config.model_copy(update={"engines": {self.name: settings}})

    async def start(self, **changes):
        launch = dataclasses.replace(self.launch, **changes)
        self.started.append(await self._start(self.config, self.sandbox, launch))
        return self.started[-1]

    async def open(self, resume=None, **changes):
        engine = await self.start(**changes)
        self.thread = await engine.open_thread(resume)
        return engine

    async def play(self, engine, *steps, **prompt):
        marker = f"script-{secrets.token_hex(4)}"
        self.model.on(marker, *steps)
        return await engine.turn(Prompt(marker, **prompt), self.host)

    @property
    def last(self):
        return self.model.requests[-1]


@contextlib.asynccontextmanager
async def rigged(folder, engine, model_name=None, start=start_engine):
    with ScriptedModel() as model:
        rig = Rig(folder, model, engine, model_name, start)
        try:
            yield rig
        finally:
            for started in rig.started:
                await started.close()


def descendants():
    """This process's living descendants."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def sleeper():
    """A command that lasts, and a function that lists the processes running it, anywhere."""
    seconds = f"600.{secrets.randbelow(10**9)}"

    def running():
        everything = psutil.process_iter(["cmdline"])
        return [process for process in everything if process.info["cmdline"] == ["sleep", seconds]]

    return f"sleep {seconds}", running


async def eventually(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110 (what it watches cannot signal)
            await asyncio.sleep(0.01)
