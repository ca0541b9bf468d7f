"""The URLs that are told of events."""

import re
from fnmatch import fnmatchcase

from pydantic import Field, HttpUrl, field_validator

from agent_runtime.core.config.base import Name, Section, Variable


class Webhook(Section):
    url: HttpUrl
    secret_env: Variable
    events: tuple[str, ...] = ("*",)
    projects: tuple[Name, ...] | None = None
    timeout_seconds: float = Field(10, gt=0, le=60)

    def wants(self, type: str, project: str) -> bool:
        if self.projects is not None and project not in self.projects:
            return False
        # Progress comes every two seconds, so a star does not ask for it.
        if type == "run.progress":
            return type in self.events
        return any(fnmatchcase(type, pattern) for pattern in self.events)

    @field_validator("events")
    @classmethod
    def _types(cls, events: tuple[str, ...]) -> tuple[str, ...]:
        for each in events:
            if not re.fullmatch(r"\*|[a-z_]+\.(\*|[a-z_]+)", each):
                raise ValueError(f'{each!r}: write it like "run.finished", "approval.*" or "*"')
        return events
