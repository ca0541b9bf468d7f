"""The Codex engine, driven through `codex app-server`."""

import asyncio
import contextlib
import hashlib
from collections.abc import Mapping
from functools import partial
from typing import Self

from codex_cli_bin import bundled_package_dir

from agent_runtime.core.config import EngineConfig
from agent_runtime.core.errors import SimdeongError
from agent_runtime.core.sentences import say
from agent_runtime.core.threads import to_thread_uncancelled
from agent_runtime.core.view import Mount, View
from agent_runtime.engines import codex_settings, codex_toolless, container
from agent_runtime.engines.channel import Json
from agent_runtime.engines.codex_home import CodexHome
from agent_runtime.engines.codex_login import Login
from agent_runtime.engines.codex_rpc import ARGUMENTS, AppServer, Rejected
from agent_runtime.engines.codex_turn import CodexTurn, developer_message
from agent_runtime.engines.images import encode_image
from agent_runtime.engines.process import Process
from agent_runtime.engines.protocol import EngineError, Launch, Prompt, Reply, TurnHandler
from agent_runtime.engines.sandbox import Sandbox
from agent_runtime.engines.turn_container import ENGINE_HOME, TurnContainer

THREAD_OPTIONS = {"historyMode": "legacy"}
"""The default mode copies each item into a database, for paging that we never do."""

_PROGRAM = "/srv/engine"
_PRIVATE = ("/tmp/codex-daemon-1000", "/tmp/codex-bwrap-synthetic-mount-targets-1000")
_NEW_INSTRUCTIONS = "These instructions replace all that Simdeong gave you before.\n\n"


class Codex:
    def __init__(
        self,
        process: Process,
        settings: EngineConfig,
        sandbox: Sandbox,
        launch: Launch,
        login: Login | None,
    ) -> None:
        self.model: str | None = None
        self._server = AppServer(process, self._receive)
        self._settings = settings
        self._sandbox = sandbox
        self._launch = launch
        self._home = CodexHome(launch.home)
        self._login = login
        self._tokens: Json = {}
        self._renewals: set[asyncio.Task[None]] = set()
        self._login_error: SimdeongError | None = None
        self._thread = ""
        self._sent_digest = ""
        self._total: Json | None = None
        self._closed = False
        self._turn: CodexTurn | None = None

    @classmethod
    async def start(
        cls,
        settings: EngineConfig,
        sandbox: Sandbox,
        launch: Launch,
        environment: Mapping[str, str],
        login: Login | None,
    ) -> Self:
        own = (
            Mount(bundled_package_dir(), _PROGRAM),
            Mount(launch.home, ENGINE_HOME, writable=True),
        )
        view = View((*launch.view.mounts, *own, *container.programs()), launch.view.cwd)
        home, program = sandbox.visible(view, ENGINE_HOME), sandbox.visible(view, _PROGRAM)
        chosen = codex_settings.settings(settings, sandbox, launch.view, home)
        if launch.text_only:
            chosen |= await codex_toolless.settings(sandbox, launch, home)
        CodexHome(launch.home).configure(chosen)
        # With no git on PATH, Codex cannot be made to run what a checkout's git config names.
        # Nor is bubblewrap there: Codex would try it out at each start, and wait 50 ms for that.
        env = {**environment, "HOME": home, "CODEX_HOME": home}
        env["PATH"] = f"{program}/codex-path"
        view = View(view.mounts, view.cwd, env, network=True, untrusted=launch.view.untrusted)
        process = await sandbox.spawn(view, (f"{program}/bin/codex", *ARGUMENTS), piped=True)
        codex = cls(process, settings, sandbox, launch, login)
        try:
            await codex._server.initialize()
            if sandbox.enabled:
                codex._home.divert_commands(f"{program}/bin/codex")
            if login:
                codex._tokens = login.tokens()
                credentials = {"type": "chatgptAuthTokens", **codex._tokens}
                await codex._server.call("account/login/start", credentials)
        except BaseException:
            await codex.close()
            raise
        return codex

    @property
    def alive(self) -> bool:
        return self._server.alive

    def adopt(self, launch: Launch) -> None:
        self._launch = launch

    async def open_thread(self, resume: str | None) -> str:
        launch = self._launch
        params: Json = {
            "cwd": self._sandbox.visible(launch.view, launch.view.cwd),
            "approvalPolicy": "untrusted",
            "model": launch.choice.model or self._settings.model,
            "developerInstructions": launch.instructions or None,
        }
        if launch.text_only:
            params |= codex_toolless.thread_options(launch.instructions)
        tools = [{"type": "function", **tool.as_json()} for tool in launch.tools]
        if resume and not await asyncio.to_thread(self._home.lost_history, resume):
            try:
                await asyncio.to_thread(self._home.replace_tools, resume, tools)
            except OSError as error:
                raise EngineError(
                    say("engine_error.thread_not_saved", cause=str(error.strerror))
                ) from error
            with contextlib.suppress(Rejected):
                again = {**params, "threadId": resume, "excludeTurns": True}
                self._opened(await self._server.call("thread/resume", again))
                self._sent_digest = self._home.saved_digest(self._thread)
                return self._thread
        fresh = {**params, **THREAD_OPTIONS, "dynamicTools": tools}
        try:
            self._opened(await self._server.call("thread/start", fresh))
        except Rejected as refusal:
            raise self._login_error or refusal from None
        self._remember(_digest(launch.instructions))
        return self._thread

    async def turn(self, prompt: Prompt, handler: TurnHandler) -> Reply:
        target = partial(self._sandbox.target, self._launch.view)
        process, ripgrep = self._server.process, f"{_PROGRAM}/codex-path"
        commands = TurnContainer(
            self._sandbox, self._launch, process, handler, extra_path=ripgrep, private=_PRIVATE
        )
        cwd = self._sandbox.visible(self._launch.view, self._launch.view.cwd)
        options = {
            "effort": self._launch.choice.effort or self._settings.effort,
            "outputSchema": prompt.output_schema and dict(prompt.output_schema),
        }
        turn = CodexTurn(handler, target, self._server, self._thread, commands, cwd, options)
        self._turn = turn
        try:
            await self._instruct()
            images = map(encode_image, prompt.images)
            await turn.start(prompt.text, [f"data:{kind};base64,{data}" for kind, data in images])
            reply = await self._server.until(turn.outcome)
            if turn.ran_commands:
                await commands.close()
                await self._end_commands()
            if turn.compacted:
                self._remember("")
            return reply
        except BaseException:
            await self.close()
            raise
        finally:
            self._turn = None
            await turn.close()

    async def steer(self, text: str) -> bool:
        return await self._turn.steer(text) if self._turn else False

    async def close(self) -> None:
        sound = self.alive and bool(self._thread)
        await self._server.close()
        if not self._closed:  # By the second call, another process may be using the home.
            self._closed = True
            # If it crashed or opened no thread, an index may be the cause.
            home = self._home
            await to_thread_uncancelled(home.compact_indexes if sound else home.drop_indexes)
        if self._renewals:  # Cancelled, one could use up the refresh token and lose the next.
            await asyncio.wait(self._renewals)

    def _opened(self, answer: Json) -> None:
        self._thread, self.model = answer["thread"]["id"], answer["model"]

    def _remember(self, digest: str) -> None:
        self._sent_digest = digest
        self._home.save_digest(self._thread, digest)

    async def _instruct(self) -> None:
        """Injects changed instructions. Codex itself sends them only when a thread starts."""
        instructions = self._launch.instructions
        if (digest := _digest(instructions)) != self._sent_digest:
            message = developer_message(self._thread, _NEW_INSTRUCTIONS + instructions)
            await self._server.call("thread/inject_items", message)
            self._remember(digest)

    async def _end_commands(self) -> None:
        await self._server.call("thread/backgroundTerminals/clean", {"threadId": self._thread})
        await self._server.process.sweep("codex", "codex-code-mode-host")

    def _receive(self, message: Json) -> None:
        turn = self._turn
        if message["method"] == "thread/tokenUsage/updated":
            # Codex can report one request twice: on a resume, or with a rate limit update.
            known, self._total = self._total, message["params"]["tokenUsage"]["total"]
            if known == self._total or not (turn and turn.input.turn_id):
                return
        if message["method"] == "account/chatgptAuthTokens/refresh":
            # Also between turns: an Enterprise or Edu plan's settings are fetched before a thread.
            self._renewals.add(renewal := asyncio.create_task(self._renew(message)))
            renewal.add_done_callback(self._renewals.discard)
        elif turn and not ("id" in message and turn.outcome.done()):
            turn.receive(message)
        elif "id" in message:
            self._server.reject(message, "No turn is in progress.")

    async def _renew(self, request: Json) -> None:
        assert self._login
        try:
            self._tokens = await self._login.renewed(self._tokens)
        except SimdeongError as error:
            self._login_error = error
            self._server.reject(request, str(error))
            if self._turn:
                self._turn.end(error)
        else:
            self._login_error = None
            self._server.answer(request, self._tokens)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
