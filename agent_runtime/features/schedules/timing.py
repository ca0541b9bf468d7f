"""When a schedule is due. Results are in UTC, where no hour repeats or is left out."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from agent_runtime.core.errors import Invalid
from agent_runtime.core.sentences import Sentence, say
from agent_runtime.features.schedules import typed_time

_CRON_FIELDS = ("minute", "hour", "day", "month", "weekday")


def first(cron: str | None, at: datetime | str | None, timezone: str, now: datetime) -> datetime:
    """Validates the input and returns the first due time. A naive `at` is read in the time zone."""
    zone = _zone(timezone)
    if at is not None and cron is None:
        return _once(typed_time.read(at, zone, now) if isinstance(at, str) else at, zone, now)
    if cron is None or at is not None:
        raise Invalid(say("schedule.when"))
    if len(cron.split()) != len(_CRON_FIELDS):
        raise Invalid(say("schedule.cron.fields"), code="bad_cron")
    try:
        due = following(cron, timezone, now)
    except (CronSimError, ValueError):
        due = None
    if due is None:
        raise Invalid(_cron_fault(cron, now), code="bad_cron")
    return due


def following(cron: str, timezone: str, after: datetime) -> datetime | None:
    times = (each.astimezone(UTC) for each in CronSim(cron, after.astimezone(_zone(timezone))))
    # While an hour repeats, cronsim's next match can lie in the hour's first pass.
    return next((each for each in times if each > after), None)


def _cron_fault(cron: str, now: datetime) -> Sentence:
    """Tries each field by itself, to name the one that is wrong."""
    for name, typed in zip(_CRON_FIELDS, cron.split(), strict=True):
        try:
            CronSim(" ".join(typed if each == name else "*" for each in _CRON_FIELDS), now)
        except (CronSimError, ValueError):
            return say(f"schedule.cron.{name}", typed=typed)
    return say("schedule.cron.never")


def _once(at: datetime, zone: ZoneInfo, now: datetime) -> datetime:
    at = at if at.tzinfo else at.replace(tzinfo=zone)
    if at <= now:
        shown = at.replace(tzinfo=None).isoformat(" ", "minutes")
        passed = say("schedule.at.passed", time=shown, zone=str(at.tzinfo))
        raise Invalid(passed, code="time_passed")
    if at.year > now.year + 100:
        raise Invalid(say("schedule.at.too_far"))
    return at.astimezone(UTC)


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise Invalid(say("schedule.zone", name=name), code="bad_timezone") from None
