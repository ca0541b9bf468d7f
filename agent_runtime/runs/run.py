"""Everything that a run carries."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    computed_field,
    model_serializer,
)

from agent_runtime.attachments.store import Attachment
from agent_runtime.conversations.store import Files, Place
from agent_runtime.core.schema import Record, one_of
from agent_runtime.core.sentences import Sentence
from agent_runtime.policy.roles import Actor
from agent_runtime.policy.scopes import Scope
from agent_runtime.runs.context import RunContext
from agent_runtime.runs.results import RefusedFile, Report, Result, ShownFile, Usage
from approval_store import Person

Kind = Annotated[str, one_of("run kinds")]
State = Literal["queued", "running", "awaiting_approval", "awaiting_input", "finished"]

UNFINISHED = ("queued", "running", "awaiting_approval", "awaiting_input")

LAND = "land"
"""The step of a run whose change has a card, or is approved."""
REPLY = "reply"
"""The step of a reply to a card. The card stays unless files change, and cannot land meanwhile."""
RESTORE = "restore"
"""The step of a run that asks for a blocked change's paths, and then puts those edits back."""
CARD_STEPS = (LAND, RESTORE)
"""The steps whose cards stay through a reply."""

DEADLINES = "deadlines"
"""The topic that is notified when an approval, a question or a run gets a time to wait for."""


class Diff(Record):
    base: str
    tree: str


class Message(Record):
    """A change's own words, for its card, its commit and its pull request."""

    title: str
    description: str = ""


class PartialMessage(Record):
    """A joint change's message from before some workers added their parts."""

    message: Message
    lacks: tuple[str, ...] = ()
    """Those workers."""


class Outline(Record):
    """A plan, as its agent gave it."""

    title: str
    steps: tuple[str, ...]
    paths: tuple[str, ...]


class NamedBranch(Record):
    """As a request gave it. The pull request may be a URL."""

    branch: str | None = None
    pull_request: int | str | None = None


class WantedPaths(Record):
    paths: tuple[str, ...]
    reason: str


class RefusedEdits(Record):
    """What can become of a change that the diff guard blocked for its paths."""

    in_scope: tuple[str, ...]
    """The changed files that could land by themselves."""
    paths: tuple[str, ...]
    """The paths with which the whole change would pass. Empty if no approval could make it."""
    offers: tuple[str, ...]
    """The ids of the offers that hand refused edits to their owners."""


class RunPart(Record):
    """One worker's share of a joint change."""

    worker: str
    prompt: str = ""
    """Its task in this change. Empty if it was given none of its own."""
    state: Literal["waiting", "working", "done"] = "done"
    """A run that ends early leaves it as it was."""
    paths: tuple[str, ...] = ()
    """The files that it has changed, which no other worker may alter."""
    usage: Usage = Usage()
    """What its turns in this run have spent."""
    conversation_id: str
    """The conversation that has its session."""


class Part(Record):
    """What a run keeps for each worker of a joint change. `RunPart` is what people see of it."""

    worker: str
    conversation_id: str
    scope: Scope
    prompt: str = ""
    unmasked_prompt: str | None = None
    owed: bool = False
    """It has not finished its task, so the change gets no card yet."""
    inherited: bool = False
    """Its task came with an earlier request than this run's."""
    paths: tuple[str, ...] = ()
    usage: Usage = Usage()
    hosts: tuple[str, ...] = ()
    repaired: bool = False


class Turn(Record):
    worker: str
    prompt: str | None = None
    """None for the run's request."""


class Memo(BaseModel):
    """A run's private state, for its later steps and for runs that continue its work.

    A step assigns to `job.memo`, which is saved with the job. The field names are stored.
    """

    model_config = ConfigDict(extra="forbid", validate_assignment=True)

    approval: str | None = None
    """The id of the approval that queued the run at its current step."""
    context: RunContext | None = None
    """What was said around the request."""
    context_told: bool = False
    """The conversation's session has it, so that later requests need not bring it again."""
    begun: bool = False
    """The agent has been given the request, so it must not be sent again."""
    prompt: str | None = None
    """A later prompt than the request, until the agent has answered it."""
    paused: Literal["in_turn", "between_turns"] | None = None
    """The run was paused in the middle of its step, and has not been taken up yet."""
    earlier_try: str | None = None
    """Why the run that this one resumes ended, until the agent has a note of it."""
    written_by: str | None = None
    """The name of whoever wrote the request, if another person has sent it again."""
    failed_tree: str | None = None
    """The tree that failed its evaluation, after which the agent gets one more try."""
    rounds: tuple[tuple[str, ...], ...] = ()
    """For a consultation: what the advisers have said so far."""
    staged: bool = False
    """For a write run: its folder is prepared, and may hold drafts."""
    new_request: bool = False
    """For a write run: start without the drafts of an earlier attempt."""
    asked: bool = False
    """For a hand-off: a person asked for it, so a failure is announced."""
    files: Files | None = None
    """Set while the agent can write: the starting point for a snapshot after a crash."""
    proposal: Diff | None = None
    """Edits to apply before the next turn: another worker's, or its own that were refused."""
    wanted: WantedPaths | None = None
    """Paths outside the scope that are requested and not yet approved."""
    planning: bool = False
    """The agent may only read, until people start its plan."""
    outline: Outline | None = None
    """The plan that is proposed and not yet started."""
    plan: str | None = None
    """The id of the approval with which people started this run's plan."""
    follow_up: bool = False
    """The run goes on with earlier work, as a reply does, and is no new task."""
    refused: RefusedEdits | None = None
    beside_block: bool = False
    """The request came after a blocked change, which it has not taken up."""
    repaired: bool = False
    """The one turn for repairing a diff guard violation has been used."""
    steered_by: tuple[Person, ...] = ()
    """People who steered a turn, or answered its question. They count as its requesters."""
    authors: tuple[Person, ...] = ()
    """Those behind the earlier work that this run takes up."""
    edited: bool = False
    """The run changed the conversation's files."""
    reopened: bool = False
    """The run only puts a denied change up again, which makes nobody an author."""
    waived: bool = False
    """Not read. Stored runs have it, beside `begun`."""
    hosts: tuple[str, ...] = ()
    """Hosts that people allowed this run to reach."""
    host_requests: int = 0
    verified: int = 0
    """How often the lead has called `verify_run`."""
    title: str | None = None
    """A title that was given with the request. It outranks the agent's."""
    message: Message | None = None
    partial: PartialMessage | None = None
    pushed_as: str | None = None
    """The run id in the pushed commit, so that a resumed run does not push a second commit."""
    named: NamedBranch | None = None
    """The branch to work on, until the thread has moved onto it."""
    update: Literal["asked", "begun"] | None = None
    """The run brings the thread's branch up to date."""
    update_tool_used: bool = False
    untrusted: bool = False
    """Its agents had read untrusted code, so no briefing passes their words on."""
    keeps_approval: bool = False
    """A passing fault ended the landing, so that Resume needs no new votes."""
    parts: tuple[Part, ...] = ()
    """Empty unless the change is joint. `begun` and `prompt` are about the worker at work."""
    addressed: tuple[str, ...] = ()
    """In a joint change: the workers that the request is for. Empty for all of them."""
    arranged: bool = False
    """`parts` and `due` have been brought up to date for this run."""
    due: tuple[Turn, ...] = ()
    """The turns that come after the one in progress."""
    left: tuple[str, ...] = ()
    """Workers that were removed from the config while their parts were owed."""
    machine: str | None = None
    machines_lost: int = 0
    unsent_edits: bool = False
    """A remote machine may have edits that no snapshot has. They end with its lease."""
    prompt_sentence: Sentence | None = None
    progress_sentences: tuple[Sentence, ...] = ()

    def note_proposal_applied(self) -> None:
        """Call once the conversation's files hold the proposal, so that it is not applied again."""
        self.edited |= self.proposal is not None
        self.proposal = None

    def keep_approval(self, run_id: str) -> None:
        """Resume lands under this run's trailer, and so finds a push that arrived unseen."""
        self.keeps_approval, self.pushed_as = True, self.pushed_as or run_id

    @model_serializer(mode="wrap")
    def _without_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in dump(self).items() if value}


class Options(Record):
    """The type of `Run.options`. Each kind of run declares its own subclass, beside its step."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    @classmethod
    def of(cls, run: "Run") -> Self:
        return cls.model_validate(run.options)

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


def _with_later_fields_optional(schema: dict[str, Any]) -> None:
    """Pydantic lists computed fields as required, but an earlier release does not send these."""
    lists = ("progress_sentences", "shown_files", "refused_files", "parts")
    optional = ("prompt_sentence", "machine", *lists)
    schema["required"] = [name for name in schema["required"] if name not in optional]
    for name in lists:
        schema["properties"][name]["default"] = []


class Run(Record):
    model_config = ConfigDict(json_schema_extra=_with_later_fields_optional)

    id: str
    conversation_id: str
    parent_id: str | None = None
    project: str
    kind: Kind
    worker: str | None = None
    state: State = "queued"
    prompt: str
    attachments: tuple[Attachment, ...] = ()
    options: dict[str, Any] = {}
    """What its kind adds to a request, such as a write run's `topic` and `paths`."""
    requester: Person
    scope: Scope | None = None
    progress: tuple[str, ...] = ()
    queue_place: int | None = None
    """Its approved change's place in the landing queue, from 1."""
    not_before: datetime | None = None
    """While it is queued: the time for which it waits. Later requests do not wait for it."""
    result: Result | None = None
    created_at: datetime
    finished_at: datetime | None = None

    unmasked_prompt: str | None = Field(None, exclude=True)
    roles: tuple[str, ...] = Field(exclude=True)
    place: Place | None = Field(None, exclude=True)
    step: str = Field(exclude=True)
    """The step to execute when the run next leaves the queue."""
    held: bool = Field(False, exclude=True)
    """Whether a job is executing it."""
    supersedes: bool = Field(True, exclude=True)
    memo: Memo = Field(default_factory=Memo, exclude=True)
    diff: Diff | None = Field(None, exclude=True)
    report: Report = Field(Report(), exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def paused(self) -> bool:
        """It was stopped in the middle of its step, as for a restart, and goes on by itself."""
        return bool(self.memo.paused) and self.state in ("queued", "awaiting_input")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def machine(self) -> str | None:
        """Where its agent last worked, or else its checks ran. `local` is the runtime's host."""
        return self.memo.machine

    @computed_field  # type: ignore[prop-decorator]
    @property
    def prompt_sentence(self) -> Sentence | None:
        """The `prompt` in each language, if the runtime wrote it, as for a rollback."""
        return self.memo.prompt_sentence

    @computed_field  # type: ignore[prop-decorator]
    @property
    def progress_sentences(self) -> tuple[Sentence, ...]:
        """The runtime's own lines in `progress`. Each one's `en` is such a line."""
        return tuple(each for each in self.memo.progress_sentences if each.en in self.progress)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def shown_files(self) -> tuple[ShownFile, ...]:
        """The files that its agent has attached so far. They download like artifacts."""
        return self.report.shown_files

    @computed_field  # type: ignore[prop-decorator]
    @property
    def refused_files(self) -> tuple[RefusedFile, ...]:
        """The files that its agent could not attach."""
        return self.report.refused_files

    @computed_field  # type: ignore[prop-decorator]
    @property
    def parts(self) -> tuple[RunPart, ...]:
        """Empty unless it makes a joint change. `worker` and `scope` then follow the work."""
        memo = self.memo
        due = {turn.worker for turn in memo.due}
        in_turn = memo.arranged and bool(memo.prompt or not memo.begun)

        def state(part: Part) -> str:
            if part.worker == self.worker and in_turn:
                return "working"
            return "waiting" if part.owed or part.worker in due else "done"

        listed = memo.parts if self.kind == "code" else ()
        return tuple(RunPart.model_validate(dict(p) | {"state": state(p)}) for p in listed)

    @property
    def part(self) -> Part | None:
        """That of its `worker`, in a joint change."""
        return next((each for each in self.memo.parts if each.worker == self.worker), None)

    @property
    def agent_conversation_id(self) -> str:
        """The conversation that has the session, the notes and the checkout of its `worker`."""
        return self.part.conversation_id if self.part else self.conversation_id

    @property
    def actor(self) -> Actor:
        return Actor(id=self.requester.id, name=self.requester.name, roles=self.roles)

    @property
    def written_by(self) -> str:
        """Whose words the prompt is."""
        return self.memo.written_by or self.requester.name

    @property
    def raw_prompt(self) -> str:
        """The prompt with secrets unmasked. Only the agent may see it."""
        return self.unmasked_prompt or self.prompt

    @property
    def request(self) -> Sentence | str:
        """What to queue to ask the same again."""
        return self.unmasked_prompt or self.prompt_sentence or self.prompt

    @property
    def all_files(self) -> tuple[Attachment, ...]:
        """The files of the request's context, and then its own."""
        return (*(self.memo.context.files if self.memo.context else ()), *self.attachments)

    @property
    def parked(self) -> bool:
        """Whether it waits for people between two steps."""
        waits = self.state in ("awaiting_approval", "awaiting_input")
        return waits and not (self.held or self.memo.paused)
