"""The service that turns voice messages into text."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from agent_runtime.core.config.base import Section, Url, Variable


class Transcription(Section):
    base_url: Annotated[Url, Field(min_length=1)]
    """The part of the address before `/audio/transcriptions`."""
    model: str = Field(min_length=1)
    api_key_env: Variable | None = None
    language: str | None = None
    prompt: str | None = None
    max_seconds: PositiveFloat = 600
    # The bot waits 60 seconds for an upload's answer, and masking takes some of them.
    timeout_seconds: float = Field(45, gt=0, le=50)
