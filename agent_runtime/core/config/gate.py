"""A project's additions to the command gate."""

import datetime as dt
import shlex
from typing import Annotated, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, model_validator

from agent_runtime.core.config.base import Section

Decision = Literal["allow", "ask", "deny"]
DefaultRule = Literal[
    "rm-recursive-force",
    "rm-root",
    "git-force-push",
    "git-delete-remote",
    "git-discard",
    "aws-delete",
    "aws-iam",
    "aws-security-group",
    "production-path",
    "deploy-freeze",
    "dynamic",
    "unparsed",
]
Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_DAYS: tuple[Day, ...] = get_args(Day)
_DAY = 24 * 60


def _pattern(text: str) -> str:
    if not shlex.split(text):
        raise ValueError("a command pattern needs a program, as in 'terraform apply'")
    return text


def _path(text: str) -> str:
    if not text.strip():
        raise ValueError("a production path cannot be empty")
    return text


Pattern = Annotated[str, AfterValidator(_pattern)]
# TOML has its own dates and times, which people write without quotes.
Moment = Annotated[str, BeforeValidator(str)]


def _minutes(text: str) -> tuple[int | None, int]:
    """The weekday, if one is named, and the minute of the day in '18:00' or 'Fri 18:00'."""
    *named, clock = text.lower().split() or [""]
    day = _DAYS.index(" ".join(named)[:3]) if named else None
    if clock == "24:00":
        return day, _DAY
    time = dt.time.fromisoformat(clock.zfill(5))
    return day, time.hour * 60 + time.minute


class Freeze(Section):
    """Dated ('2027-01-01 09:00'), weekly ('Fri 18:00') or daily ('22:00', on `days`)."""

    start: Moment
    end: Moment
    timezone: ZoneInfo
    days: tuple[Day, ...] = ()

    def covers(self, now: dt.datetime) -> bool:
        if self._is_dated:
            start, end = self._dates()
            return start <= now < end
        local = now.astimezone(self.timezone)
        minute = local.weekday() * _DAY + local.hour * 60 + local.minute
        return any((minute - start) % (7 * _DAY) < length for start, length in self._spans())

    @property
    def _is_dated(self) -> bool:
        return "-" in self.start

    def _dates(self) -> tuple[dt.datetime, dt.datetime]:
        start, end = (dt.datetime.fromisoformat(text) for text in (self.start, self.end))
        if ":" not in self.end:
            end += dt.timedelta(days=1)
        return (
            start.replace(tzinfo=start.tzinfo or self.timezone),
            end.replace(tzinfo=end.tzinfo or self.timezone),
        )

    def _spans(self) -> list[tuple[int, int]]:
        """Each start, as a minute of the week, with its length."""
        (first, start), (last, end) = _minutes(self.start), _minutes(self.end)
        if first is None and last is None:
            length = (end - start) % _DAY or _DAY
            return [(_DAYS.index(day) * _DAY + start, length) for day in self.days or _DAYS]
        if first is None or last is None or self.days:
            raise ValueError
        length = ((last - first) * _DAY + end - start) % (7 * _DAY) or 7 * _DAY
        return [(first * _DAY + start, length)]

    @model_validator(mode="after")
    def _readable(self) -> Self:
        try:
            if not self._is_dated:
                self._spans()
                return self
            start, end = self._dates()
        except ValueError:
            raise ValueError(
                f"cannot read the window {self.start!r} to {self.end!r}: write both ends as "
                "'2027-01-01 09:00', as 'Fri 18:00', or as '22:00' (only this form takes `days`)"
            ) from None
        if end <= start or self.days:
            raise ValueError("a dated window ends after it starts, and takes no `days`")
        return self


class GateConfig(Section):
    allow: tuple[Pattern, ...] = ()
    ask: tuple[Pattern, ...] = ()
    deny: tuple[Pattern, ...] = ()
    rules: dict[DefaultRule, Decision] = {}
    production_paths: tuple[Annotated[str, AfterValidator(_path)], ...] = ()
    deploy_commands: tuple[Pattern, ...] = ()
    freeze: tuple[Freeze, ...] = ()
    mcp: dict[str, dict[str, Decision]] = {}

    @model_validator(mode="after")
    def _fails_closed(self) -> Self:
        if self.rules.get("unparsed") == "allow":
            raise ValueError("rules.unparsed is 'ask' or 'deny': unread commands are never allowed")
        if self.freeze and not self.deploy_commands:
            raise ValueError("a freeze window stops nothing without `deploy_commands`")
        return self
