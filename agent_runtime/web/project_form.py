"""The search and the filters of a project's page, as its address gives them."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Literal, Self, get_args
from urllib.parse import urlencode

from agent_runtime.features.search.tokenizer import MOST_CHARACTERS, MOST_WORDS, fold
from agent_runtime.runs.listing import OutcomeFilter, RunFilter
from agent_runtime.runs.run import State
from agent_runtime.web.visits import number

STATES: dict[str, State] = {each: each for each in get_args(State)}
OUTCOMES: dict[str, OutcomeFilter] = {each: each for each in get_args(OutcomeFilter)}

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


@dataclass(frozen=True)
class Form:
    """It is no `Record`, so it is shown unmasked. A mask on it would confirm a guessed secret."""

    q: str = ""
    state: str = ""
    """A state, or the outcome of a finished run."""
    worker: str = ""
    person: str = ""
    cursor: int | None = None

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        def text(name: str) -> str:
            # One character more than is allowed still shows that there were too many.
            return _CONTROL.sub(" ", query.get(name, "")).strip()[: MOST_CHARACTERS + 1]

        cursor = number(query.get("cursor"))
        return cls(text("q"), text("state"), text("worker"), text("person"), cursor)

    @property
    def mistake(self) -> Literal["too_long", "unknown_state"] | None:
        if len(self.q) > MOST_CHARACTERS or len(fold(self.q).split()) > MOST_WORDS:
            return "too_long"
        return None if self.state in ("", *STATES, *OUTCOMES) else "unknown_state"

    @property
    def narrows(self) -> bool:
        return any((self.q, self.state, self.worker, self.person))

    @property
    def filter(self) -> RunFilter:
        return RunFilter(
            state=STATES.get(self.state),
            outcome=OUTCOMES.get(self.state),
            worker=self.worker or None,
            requester=self.person or None,
        )

    def address(self, cursor: int | None = None) -> str:
        """A relative link to another page of the same list."""
        fields = asdict(replace(self, cursor=cursor))
        return "?" + urlencode({name: value for name, value in fields.items() if value})
