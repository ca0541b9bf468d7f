"""When a schedule is due. Results are in UTC, where no hour repeats or is left out."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from agent_runtime.core.errors import Invalid

_EXAMPLE = '"0 9 * * 1-5" is 09:00 on weekdays'


def first(cron: str | None, at: datetime | None, timezone: str, now: datetime) -> datetime:
    """Validates the input and returns the first due time. A naive `at` is read in the time zone."""
    zone = _zone(timezone)
    if at is not None and cron is None:
        return _once(at if at.tzinfo else at.replace(tzinfo=zone), now)
    if cron is None or at is not None:
        raise Invalid("Give either `cron`, to repeat, or `at`, to run once.")
    if len(cron.split()) != 5:
        fields = "minute, hour, day, month and weekday"
        raise Invalid(f"cron: expected {fields}: {_EXAMPLE}.", code="bad_cron")
    try:
        due = following(cron, timezone, now)
    except (CronSimError, ValueError) as error:
        raise Invalid(f"cron: {error}. For example, {_EXAMPLE}.", code="bad_cron") from None
    if due is None:
        raise Invalid("cron: no date ever matches this.", code="bad_cron")
    return due


def following(cron: str, timezone: str, after: datetime) -> datetime | None:
    times = (each.astimezone(UTC) for each in CronSim(cron, after.astimezone(_zone(timezone))))
    # While an hour repeats, cronsim's next match can lie in the hour's first pass.
    return next((each for each in times if each > after), None)


def _once(at: datetime, now: datetime) -> datetime:
    if at <= now:
        raise Invalid(f"at: {at.isoformat(' ', 'seconds')} has already passed.", code="time_passed")
    if at.year > now.year + 100:
        raise Invalid("at: this is more than 100 years away.")
    return at.astimezone(UTC)


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        fault = f"timezone: {name!r} is not a zone's name, such as Asia/Seoul."
        raise Invalid(fault, code="bad_timezone") from None
