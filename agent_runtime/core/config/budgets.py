"""Daily budgets, and the prices that costs are worked out from."""

from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field, NonNegativeFloat, NonNegativeInt, field_validator

from agent_runtime.core.config.base import Section

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Budget(Section):
    """What a project, and each person in it, may spend in a day. Tokens are input plus output."""

    daily_tokens: NonNegativeInt | None = None
    daily_usd: Dollars | None = None
    person_daily_tokens: NonNegativeInt | None = None
    person_daily_usd: Dollars | None = None
    timezone: str = "UTC"

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f'{name!r} is not a time zone, such as "Asia/Seoul"') from None
        return name


class Price(Section):
    """US dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None

    def of(self, input_tokens: int, cached_tokens: int, output_tokens: int) -> float:
        """`input_tokens` includes the cached ones."""
        cached = self.input if self.cached is None else self.cached
        fresh = (input_tokens - cached_tokens) * self.input
        return (fresh + cached_tokens * cached + output_tokens * self.output) / 1e6
