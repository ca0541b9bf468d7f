"""The machine that this process runs on."""

from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

from agent_runtime.artifacts.staging import STAGING
from agent_runtime.attachments.intake import INBOX
from agent_runtime.core.config import Worker
from agent_runtime.core.errors import SimdeongError, Unavailable
from agent_runtime.core.view import OUTBOX, WORKSPACE, Mount, View
from agent_runtime.engines.protocol import Launch, Prompt, TurnHandler
from agent_runtime.engines.proxy import Traffic
from agent_runtime.environments.placement import Placement
from agent_runtime.environments.setup import Watcher
from agent_runtime.environments.views import worker_view
from agent_runtime.machines.checks import preview
from agent_runtime.machines.checks.check_results import CheckResult
from agent_runtime.machines.checks.clean_checkout import CleanCheckout
from agent_runtime.machines.checks.commands import run_check
from agent_runtime.machines.engine_pool import OpenEngine
from agent_runtime.machines.host import Host
from agent_runtime.machines.protocol import (
    AgentSpec,
    Folder,
    Listener,
    Message,
    Opened,
    Sight,
    Started,
    Target,
)
from agent_runtime.policy.untrusted import restricted_worker
from agent_runtime.workspace.checkout import Checkout

_NO_WORKER = Worker(write_allowlist=())
_FOLDERS: dict[Folder, str] = {"inbox": INBOX, "outbox": OUTBOX, "staging": STAGING}


@dataclass
class _Own:
    """A conversation's checkout."""

    target: Target
    checkout: Checkout
    tree: str
    """What it was opened at, or last found to hold."""


@dataclass
class _Copy:
    clean: CleanCheckout
    worker: Worker


@dataclass
class _Agent:
    opened: OpenEngine
    session: str | None
    scratch: AsyncExitStack


class LocalMachine:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._own: dict[str, _Own] = {}
        self._copies: dict[str, _Copy] = {}
        self._agents: dict[str, _Agent] = {}
        self._listeners: dict[str, Listener] = {}
        """That of each copy's latest call. A container outlasts the call that started it."""
        self._environments = AsyncExitStack()
        """Those in use, which the cache must keep."""

    async def open(self, target: Target) -> Opened:
        host, checkout = self._host, await self._checkout(target)
        self._own[target.key] = _Own(target, checkout, target.tree)
        if checkout.fresh:
            await host.engines.evict(target.key)
            host.prepare_spare_checkout(target.project)
        folders = host.storage.conversations / target.key
        mounts = (Mount(folders / name, shown) for name, shown in _FOLDERS.items())
        visible = partial(host.sandbox.visible, View((Mount(checkout.path, WORKSPACE), *mounts)))
        shown_as = {name: visible(shown) for name, shown in _FOLDERS.items()}
        return Opened(visible(WORKSPACE), shown_as, checkout.fresh, checkout.warning)

    async def install(
        self, key: str, listener: Listener | None, as_for: str | None = None, build: bool = True
    ) -> tuple[str, ...]:
        own = self._own[key]
        placement, worker = Placement(own.checkout), _worker(own.target) or _NO_WORKER
        watcher = _watcher(lambda: listener) if listener else Watcher()
        watcher = watcher if build else replace(watcher, waiting=_refuse_to_build)
        before = placement.placed
        try:
            await self._environments.enter_async_context(
                self._host.environments.install(
                    own.checkout, worker, own.tree, watcher, as_for=as_for
                )
            )
        finally:
            if (placed := placement.placed) != before:
                await self._host.engines.evict(key)
        return placed.unignored if placed else ()

    async def snapshot(self, key: str) -> str:
        own = self._own[key]
        own.tree = await own.checkout.snapshot()
        return own.tree

    def assume_unchanged(self, key: str) -> None:
        self._own[key].checkout.assume_tree(self._own[key].tree)

    async def open_copy(self, target: Target) -> None:
        try:
            checkout = await self._checkout(target)
        except BaseException:
            self._release(target.key)
            raise
        watcher = _watcher(lambda: self._listeners[target.key])
        worker = _worker(target) or _NO_WORKER
        clean = CleanCheckout(self._host.environments, worker, checkout, watcher)
        self._copies[target.key] = _Copy(clean, worker)

    async def set_up(self, key: str, listener: Listener) -> tuple[str, ...]:
        clean = self._heard_by(key, listener).clean
        await clean.set_up()
        return clean.granted_hosts

    async def check(self, key: str, command: str, listener: Listener) -> CheckResult:
        copy, seconds = self._heard_by(key, listener), self._host.config.limits.check_seconds
        clean, reports = copy.clean, copy.worker.reports
        if reports:
            # Undoing the last check can restore a committed report, which would look newly
            # written, so that happens now. If it cannot, `run` fails too, and says why.
            with suppress(SimdeongError):
                await clean.revert_changes()
        return await run_check(command, clean.run, clean.places(), reports, seconds=seconds)

    async def stop_services(self, key: str) -> None:
        await self._copies[key].clean.stop_services()

    async def preview(self, key: str, listener: Listener) -> list[CheckResult]:
        copy = self._heard_by(key, listener)
        assert copy.worker.preview
        return await preview.walk(self._host, copy.clean, copy.worker.preview, listener.progress)

    async def close_copy(self, key: str) -> None:
        try:
            await self._copies[key].clean.aclose()
        finally:
            del self._copies[key]
            self._release(key)

    async def start_agent(self, agent: str, spec: AgentSpec, thread: str | None) -> Started:
        host = self._host
        async with AsyncExitStack() as scratch:
            view = await self._view(spec.sight, scratch)
            if spec.session:
                home = host.storage.folder(spec.session, spec.choice.engine)
            else:
                home = await scratch.enter_async_context(host.scratch())
            launch = Launch(spec.choice, home, view, spec.instructions, spec.tools, spec.text_only)
            if spec.session:
                opened = await host.engines.take(spec.session, launch, thread)
            else:
                opened = await host.engines.start(launch)
            opened = replace(opened, unused=opened.thread != thread)
            self._agents[agent] = _Agent(opened, spec.session, scratch.pop_all())
        return Started(opened.thread, opened.engine.model, view.cwd)

    async def turn(self, agent: str, message: Message, handler: TurnHandler) -> str:
        running, blob = self._agents[agent], self._host.storage.blob
        running.opened = replace(running.opened, unused=False)
        prompt = Prompt(message.text, tuple(map(blob, message.images)), message.output_schema)
        return (await running.opened.engine.turn(prompt, handler)).text

    async def steer(self, agent: str, text: str) -> bool:
        return agent in self._agents and await self._agents[agent].opened.engine.steer(text)

    async def stop_agent(self, agent: str, keep_warm: bool = False) -> None:
        if (running := self._agents.pop(agent, None)) is None:
            return
        async with running.scratch:
            if keep_warm and running.session:
                self._host.engines.keep(running.session, running.opened)
            else:
                await running.opened.engine.close()

    async def close(self) -> None:
        async with AsyncExitStack() as closing:
            closing.push_async_callback(self._environments.aclose)
            for key in self._copies:
                closing.push_async_callback(self.close_copy, key)
            for agent in self._agents:
                closing.push_async_callback(self.stop_agent, agent)

    async def _checkout(self, target: Target) -> Checkout:
        repository = self._host.repository(target.project)
        return await self._host.checkouts.open(
            repository, target.key, target.base, target.tree, target.scope
        )

    def _release(self, key: str) -> None:
        """In the background, so that a card does not wait for the clean-up."""
        checkouts = self._host.checkouts
        checkouts.abandon(key)
        self._host.spares.later(key, partial(checkouts.release, key))

    def _heard_by(self, key: str, listener: Listener) -> _Copy:
        self._listeners[key] = listener
        return self._copies[key]

    async def _view(self, sight: Sight, scratch: AsyncExitStack) -> View:
        if sight.checkout is None:
            empty = await scratch.enter_async_context(self._host.scratch())
            view = View((Mount(empty, sight.cwd or WORKSPACE),))
        elif copy := self._copies.get(sight.checkout):
            view = await copy.clean.for_reading()
        else:
            own = self._own[sight.checkout]
            mounts = Placement(own.checkout).mounts(sight.writable)
            view = worker_view(_worker(own.target), own.target.scope.cwd, mounts)
        folder = partial(self._host.storage.folder, sight.conversation)
        shared = (Mount(folder(name), _FOLDERS[name], name != "inbox") for name in sight.folders)
        return replace(
            view,
            mounts=(*view.mounts, *shared),
            cwd=sight.cwd or view.cwd,
            untrusted=sight.untrusted,
        )


def _worker(target: Target) -> Worker | None:
    return restricted_worker(target.worker) if target.worker and target.untrusted else target.worker


def _watcher(listener: Callable[[], Listener]) -> Watcher:
    return Watcher(
        Traffic(lambda: listener().granted_hosts, lambda address: listener().refused(address)),
        lambda command: listener().setup_started(command),
        lambda command, done: listener().setup_ended(command, done),
        lambda text: listener().notice(text),
    )


def _refuse_to_build(command: str) -> NoReturn:
    raise Unavailable("Its dependencies are not built yet. The next run does that.")
