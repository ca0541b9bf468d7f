"""What a step returns. The dispatcher commits it, once the step's processes are gone."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection

from agent_runtime.core.sentences import Sentence
from agent_runtime.runs.approval_details import Details
from agent_runtime.runs.results import Outcome
from approval_store import Approval


@dataclass(frozen=True)
class Finish:
    outcome: Outcome
    summary: Sentence | str | None = None
    """The runtime's sentence, or an agent's text. None keeps the summary in the run's report."""
    code: str | None = None
    also: Callable[[Connection], object] | None = None
    """Further writes, which commit together with the result."""


@dataclass(frozen=True)
class AwaitApproval:
    """Parks the run. If people approve, it is queued again at the step `then`."""

    details: Details
    then: str
    binding: str | None = None
    """With it, the details are final: they are not masked again."""
    also: Callable[[Connection, Approval], object] | None = None
    """Further writes, which commit together with the approval."""


@dataclass(frozen=True)
class Pause:
    """Stops the step where it is. The same run executes it again, with its memo and its files."""

    in_turn: bool
    """Whether a turn of the conversation's agent was cut short, or its answer not yet kept."""


Ending = Finish | AwaitApproval | Pause
