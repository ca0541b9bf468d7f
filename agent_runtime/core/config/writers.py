"""The files that agents may deliver, and the write-agents' presets."""

from pathlib import PurePosixPath
from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from agent_runtime.core.config.agents import EngineName
from agent_runtime.core.config.base import Section
from write_agents import DEFAULT_EXTENSIONS, declare

Extension = Annotated[str, Field(pattern=r"^\.?[A-Za-z0-9]+$")]

_IMAGES = ("png", "jpg", "jpeg", "gif", "webp")


class Artifacts(Section):
    extensions: tuple[Extension, ...] = Field(DEFAULT_EXTENSIONS, min_length=1)
    max_bytes: PositiveInt = 20 * 2**20
    """For each file."""
    shown_extensions: tuple[Extension, ...] = Field(
        (*_IMAGES, "log", *DEFAULT_EXTENSIONS), min_length=1
    )
    """For the files that an agent attaches to its answer."""
    shown_files: int = Field(8, ge=1, le=50)
    """How many of those one answer or card may have."""


class Writer(Section):
    """A request's own `topic` and `paths` win over these."""

    description: str = ""
    instructions: str = ""
    topic: str | None = None
    paths: tuple[str, ...] | None = None
    engine: EngineName | None = None
    model: str | None = None
    effort: str | None = None

    @model_validator(mode="after")
    def _can_be_declared(self) -> Self:
        # The allowed extensions are in another section, so they are checked with each request.
        used = [PurePosixPath(path).suffix for path in self.paths or ()]
        declare(
            "topic" if self.topic is None else self.topic, self.paths, ["md", *filter(None, used)]
        )
        return self
