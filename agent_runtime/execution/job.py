"""`Job`: the state of a run while a step executes it, and what a step can do with it."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar, Unpack

from pydantic import BaseModel
from sqlalchemy import Connection

from agent_runtime.conversations import sessions
from agent_runtime.conversations.store import Conversation, Files, Mode
from agent_runtime.core.causes import clip
from agent_runtime.core.config import Config, Project, Worker
from agent_runtime.core.errors import ConfigError, Unavailable
from agent_runtime.core.random_words import start_of
from agent_runtime.core.schema import new_id
from agent_runtime.core.sentences import Sentence, edited, say, sentence_of
from agent_runtime.engines.protocol import Spent
from agent_runtime.execution import file_paths, request_text, transcript
from agent_runtime.execution.countdown import Countdown
from agent_runtime.execution.endings import Ending, Finish, Pause
from agent_runtime.execution.runtime import Runtime
from agent_runtime.machines.lease import Lease, OpenAgent
from agent_runtime.policy.scopes import Scope
from agent_runtime.policy.untrusted import restricted
from agent_runtime.runs import offers
from agent_runtime.runs import store as runs
from agent_runtime.runs.results import Offer, OfferedPart, ReportUpdate, Usage, checked_update
from agent_runtime.runs.run import Diff, Part, Run
from agent_runtime.workspace.repository import Repository
from approval_store import Person

T = TypeVar("T")

_AGENT_WRITTEN = frozenset({"summary", "sentence", "proposals", "review", "findings"})
"""The fields of a report whose text comes from an agent."""
_PROGRESS_LINES = 5
_PROGRESS_WIDTH = 200
_SCANNED_WIDTH = 8000
_PROGRESS_SECONDS = (0.5, 2.0)
"""Before the first save of progress, and between later ones. Discord edits no faster."""


@dataclass(frozen=True)
class Tool:
    """A function that an agent can call. A `SimdeongError` is returned to it as a failed call."""

    name: str
    description: str
    arguments: type[BaseModel]
    call: Callable[["Job", Any], Awaitable[str]]
    modes: tuple[Mode, ...]
    """The conversation modes that get it. An engine fixes a thread's tools at its start."""
    for_untrusted: bool = False
    """It starts nothing and reveals nothing, so an agent that reads untrusted code may have it."""


class Job:
    def __init__(
        self, runtime: Runtime, run: Run, conversation: Conversation, tools: Sequence[Tool] = ()
    ) -> None:
        self.runtime, self.db = runtime, runtime.db
        self.run, self.conversation = run, conversation
        self.tools = [tool for tool in tools if conversation.mode in tool.modes]
        self.report, self.diff, self.memo = run.report, run.diff, run.memo.model_copy()
        self.lease: Lease | None = None
        """The conversation's machine, while the step has it."""
        self.unsaved_turn = False
        """Whether the conversation's agent has begun a turn of which only its machine knows."""
        self.would_resend = False
        """Whether its agent has a prompt that the step would send again after a pause."""
        self.engine: OpenAgent | None = None
        """The conversation's engine while it is in a turn, so that people can steer it."""
        self.context_usage: tuple[str, float, int] | None = None
        """The session's id, the share of its context window in use, and that window's size."""
        self.work: asyncio.Future[Ending] | None = None
        self.aborted: Finish | Pause | None = None
        self.can_pause = runtime.rules_for(run).cancel_refusal is None
        """False while the step is better left to finish, such as during a push."""
        self.open_waits = 0
        """How many questions, approvals and machines the step is waiting for."""

        seconds = self.config.limits.run_seconds
        overdue = Finish("timed_out", say("ending.timed_out", seconds=seconds))
        self.clock = Countdown(seconds, lambda: self.abort(overdue))
        self._deferred: list[Callable[[Connection], object]] = []
        self._unpriced: Counter[str | None] = Counter()
        self.has_acted = False
        self._unscanned: list[str] = []
        self._unshown: list[Sentence | str] = []
        worded = {each.en: each for each in run.progress_sentences}
        self._progress = tuple(worded.get(line, line) for line in run.progress)
        self._progressed = asyncio.Event()
        self._started = time.monotonic() - run.report.usage.seconds

    @property
    def config(self) -> Config:
        """As of now: a reload can replace it between two `await`s."""
        return self.runtime.config

    @property
    def untrusted(self) -> bool:
        return bool(self.conversation.files and self.conversation.files.untrusted)

    @property
    def offered_tools(self) -> list[Tool]:
        return [tool for tool in self.tools if tool.for_untrusted or not self.untrusted]

    @property
    def project(self) -> Project:
        """On untrusted files, its workers have lost their secrets and privileges."""
        if (project := self.config.projects.get(self.run.project)) is None:
            raise ConfigError(say("run_error.project_gone", project=self.run.project))
        return restricted(project) if self.untrusted else project

    @property
    def repository(self) -> Repository:
        assert self.project  # Raises if the project has left the config.
        return self.runtime.repositories[self.run.project]

    @property
    def scope(self) -> Scope:
        assert self.run.scope, "this kind of run has no scope"
        return self.run.scope

    @property
    def worker(self) -> Worker:
        if (worker := self.project.workers.get(self.run.worker or "")) is None:
            raise ConfigError(say("run_error.worker_gone", worker=str(self.run.worker)))
        return worker

    @property
    def part(self) -> Part | None:
        """That of the worker at work, in a joint change."""
        return next((each for each in self.memo.parts if each.worker == self.run.worker), None)

    def update_part(self, **changes: object) -> None:
        self.memo.parts = tuple(
            each.model_copy(update=changes) if each.worker == self.run.worker else each
            for each in self.memo.parts
        )

    def note_owners(self, files: Files | None) -> None:
        """Lists in each part the files that belong to its worker."""
        owners = files.owners.items() if files else ()

        def with_paths(part: Part) -> Part:
            paths = tuple(path for path, worker in owners if worker == part.worker)
            return part.model_copy(update={"paths": self.runtime.masked(paths)})

        self.memo.parts = tuple(map(with_paths, self.memo.parts))

    def abort(self, ending: Finish | Pause) -> None:
        """Stops the step. It is cancelled only once, so that it can clean up undisturbed."""
        if self.aborted is None:
            self.aborted = ending
            if self.work:
                self.work.cancel()
        elif isinstance(self.aborted, Pause) and isinstance(ending, Finish):
            self.aborted = ending

    def pause(self) -> None:
        self.abort(Pause(in_turn=self.would_resend))

    async def steer(self, person: Person, text: str) -> bool:
        """Adds a person's message to the turn in progress. Returns False if there is no turn."""
        said = request_text.added_by(self.run, person, text)
        if not (self.engine and await self.engine.steer(said)):
            return False
        self.memo.steered_by += (person,)
        self.log("steer", by=person.name, text=text)
        self.show(f"↪ {text}")
        return True

    def update_report(self, **fields: Unpack[ReportUpdate]) -> None:
        found = checked_update(fields)
        found |= {name: self.with_root_paths(found[name]) for name in _AGENT_WRITTEN & found.keys()}
        self.report = self.report.model_copy(update=self.runtime.masked(found))

    def with_root_paths(self, value: T) -> T:
        """Rewrites the sandbox paths in an agent's output as paths from the repository's root."""
        return file_paths.rewritten(value, self.runtime.storage)

    def log(self, type: str, **fields: Any) -> None:
        """Adds an entry to the transcript. Its `text` may be a sentence."""
        path = self.runtime.storage.transcript(self.run.id)
        try:
            transcript.append(path, type, **self.runtime.masked(fields))
        except OSError as error:
            self.abort(disk_failure(error))
        if type == "output":
            self._unscanned.append(str(fields["text"]))

    def show(self, line: Sentence | str) -> None:
        """Adds a line to the live status."""
        self._unshown.append(
            self.with_root_paths(edited(line, lambda text: start_of(text, _SCANNED_WIDTH)))
        )
        self._progressed.set()

    def clear_progress(self) -> None:
        self._progress = ()

    def begin_acting(self) -> None:
        """Notes that secrets may now be read or files changed, and starts the secret scanner."""
        self.has_acted = True
        self.runtime.secrets.warm()

    async def scrub(self) -> None:
        """Masks the new progress lines and the summary, also for keys that commands printed."""
        printed, self._unscanned = self._unscanned, []
        count, lines = len(self._unshown), self._unshown[-_PROGRESS_LINES:]
        secrets = self.runtime.secrets
        if self.has_acted:
            with suppress(Unavailable, OSError):  # They are masked when they leave in any case.
                await secrets.learn("\n".join((*printed, *map(str, lines), self.report.summary)))
            self.report = self.runtime.masked(self.report)
        del self._unshown[:count]  # Only now, in case the scan was cancelled.
        shown = (*self._progress, *lines)[-_PROGRESS_LINES:]
        self._progress = tuple(edited(secrets.mask_words(line), _one_line) for line in shown)

    def spend(self, spent: Spent, model: str | None) -> None:
        cost = spent.cost_usd
        if price := self.config.prices.get(model or ""):
            cost = price.of(spent.input_tokens, spent.cached_tokens, spent.output_tokens)
        # Claude Code reports a cost only at the end of a turn, covering all its earlier tokens.
        if cost is None:
            self._unpriced[model] += (unpriced := spent.input_tokens + spent.output_tokens)
        else:
            unpriced = 0 if price else -self._unpriced.pop(model, 0)

        def added(before: Usage) -> Usage:
            costs = [each for each in (before.cost_usd, cost) if each is not None]
            return Usage(
                input_tokens=before.input_tokens + spent.input_tokens,
                cached_tokens=before.cached_tokens + spent.cached_tokens,
                output_tokens=before.output_tokens + spent.output_tokens,
                cost_usd=sum(costs) if costs else None,
                unpriced_tokens=before.unpriced_tokens + unpriced,
                cut_short=before.cut_short,
            )

        self._update_usage(added)

    def note_cut_short(self) -> None:
        """An engine counts a model's answer only once it is whole."""
        self._update_usage(Usage.as_cut_short)

    def _update_usage(self, change: Callable[[Usage], Usage]) -> None:
        self.update_report(usage=change(self.report.usage))
        if self.engine and self.part:  # A reviewer's turn is no worker's.
            self.update_part(usage=change(self.part.usage))
        self._progressed.set()

    @property
    def usage(self) -> Usage:
        """As of this moment. What is saved can be some seconds old, and its time much older."""
        seconds = round(time.monotonic() - self._started, 3)
        return self.report.usage.model_copy(update={"seconds": seconds})

    async def offer(
        self,
        worker: str,
        task: Sentence | str,
        paths: tuple[str, ...] = (),
        diff: Diff | None = None,
        parts: tuple[OfferedPart, ...] = (),
    ) -> None:
        offer = Offer(
            id=new_id("ofr"),
            worker=worker,
            task=str(task),
            sentence=sentence_of(task),
            paths=paths,
            parts=parts,
        )
        offer = self.runtime.masked(self.with_root_paths(offer))
        await self.db.transact(offers.add, offer, self.run.id, diff)
        # A step that goes on after a pause can make an offer again.
        others = (o for o in self.report.offers if o.model_copy(update={"id": offer.id}) != offer)
        self.update_report(offers=(*others, offer))

    async def transact(self, work: Callable[[Connection, Run], T]) -> T:
        """Saves the job's state, and calls `work` with the run in the same transaction."""
        self.update_report(usage=self.usage)
        worded = tuple(filter(None, map(sentence_of, self._progress)))
        state = {
            "report": self.report,
            "diff": self.diff,
            "memo": self.memo.model_copy(update={"progress_sentences": worded}),
            "progress": tuple(map(str, self._progress)),
        }

        deferred = list(self._deferred)

        def saved(conn: Connection) -> T:
            for write in deferred:
                write(conn)
            if self.context_usage:
                session_id, ratio, window = self.context_usage
                sessions.update(conn, session_id, usage_ratio=ratio, context_window=window)
            run = runs.get(conn, self.run.id)
            changes = {name: new for name, new in state.items() if new != getattr(run, name)}
            return work(conn, runs.update(conn, run, **changes) if run.held and changes else run)

        result = await self.db.transact(saved)
        self._deferred = [write for write in self._deferred if write not in deferred]
        return result

    def defer(self, write: Callable[[Connection], object]) -> None:
        """Adds a write to the job's next save or its ending.

        It must be idempotent: saves can overlap, and one that is cancelled still commits.
        """
        self._deferred.append(write)

    async def save(self) -> None:
        await self.transact(lambda conn, run: None)

    async def publish_progress(self) -> None:
        pause, later = _PROGRESS_SECONDS
        while True:
            await asyncio.sleep(pause)
            await self._progressed.wait()
            self._progressed.clear()
            await self.scrub()
            with suppress(Unavailable):
                await self.save()
            pause = later


def _one_line(text: str) -> str:
    return clip(" ".join(text.split()), _PROGRESS_WIDTH)


def disk_failure(error: OSError) -> Finish:
    return Finish("failed", say("ending.disk", cause=error.strerror or str(error)), "disk")
