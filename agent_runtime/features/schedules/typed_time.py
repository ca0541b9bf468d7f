"""Reads a time as people type it, in English or Korean.

dateparser knows the words, but guesses where it is unsure: to it `9` is September, and
`내일 오전 9시 30분` is this time tomorrow. So it gets a delay, a day or a time of day, each
by itself and only in a shape that it reads correctly. Anything else is refused.
"""

import re
import unicodedata
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from agent_runtime.core.errors import Invalid
from agent_runtime.core.sentences import Sentence, say

if TYPE_CHECKING:
    from dateparser.date import DateDataParser

_LONGEST = 100
# dateparser keeps caches for every base that it is given, so it gets one: in a leap year.
_BASE = datetime.combine(date(2000, 1, 1), time())

_RESPELLINGS = {
    r"\b([ap])\.m\.?": r"\1m",
    r"(\d)\.(\d\d ?[ap]m)": r"\1:\2",
    r"\b(?:12 )?noon\b|정오": "12:00",
    r"(시간?) ?반": r"\1 30분",
    r"(?:내일 ?)?모레": "2일 후",
    r"\bthurs\b": "thu",
    r"주일(?= ?[뒤후]|$)": "주",
    r",(?!\d)|[()]|\b(?:at|on|and|the|of)\b|에(?= |$)": " ",
}

_SPAN = (
    r"(?:\d{1,5}(?:\.\d{1,2})? ?|an? )"
    r"(?:w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?|주|일|시간|분|초)"
    r"(?![a-z])"
)
_DELAY = re.compile(rf"(?:in |\+)?(?P<spans>(?:{_SPAN} ?)+)(?:later|from now|이?후|뒤)?")

_CLOCK = re.compile(
    r"(?:(?P<before>오전|아침|새벽|오후|낮|저녁|밤) ?)?(?<![\d:./-])(?P<hour>\d\d?)"
    r"(?::(?P<minute>\d\d(?::\d\d)?)| ?(?P<si>시)(?!간)(?: ?(?P<bun>\d\d?) ?분)?|(?= ?[ap]m\b))"
    r"(?: ?(?P<after>[ap]m)\b)?(?![\d:])"
)
_MIDNIGHT = re.compile(r"(?:12 )?midnight|자정|밤 ?12 ?시")
# The hours that each word can go with. Past midnight, 밤 leaves the day in doubt.
_MORNING = {"am": range(13), "오전": range(13), "아침": range(4, 12), "새벽": range(8)}
_AFTERNOON = {
    "pm": range(1, 13),
    "오후": range(1, 13),
    "낮": (12, 1, 2, 3, 4, 5),
    "저녁": range(4, 12),
    "밤": range(6, 12),
}

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_DATES = (
    r"(?P<year>\d{4})[-/.] ?(?P<month>\d\d?)[-/.] ?(?P<day>\d\d?)\.?",
    r"(?:(?P<year>\d{4}) ?년 ?)?(?P<month>\d\d?) ?월 ?(?P<day>\d\d?) ?일",
    rf"{_MONTH} {_DAY}(?: (?P<year>\d{{4}}))?",
    rf"{_DAY} {_MONTH}(?: (?P<year>\d{{4}}))?",
)
_DAYS_AHEAD = re.compile(
    r"yesterday|today|tonight|(?:day after )?tomorrow|어제|오늘|내일"
    r"|in \d{1,4} (?:day|week)s?|\d{1,4} ?[일주] ?[뒤후]"
)
_WEEKDAY = re.compile(
    r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b"
    r"|[월화수목금토일]요일|(?<=[일.] )[월화수목금토일]$"
)
_WEEKS_AHEAD = {
    "this week": 0,
    "이번 주": 0,
    "이번주": 0,
    "next week": 1,
    "다음 주": 1,
    "다음주": 1,
}


@cache
def parser() -> "DateDataParser":
    """It takes 9 MB and a quarter of a second, so it is loaded for the first typed time."""
    from dateparser.date import DateDataParser

    loaded = DateDataParser(["en", "ko"], settings={"RELATIVE_BASE": _BASE, "DATE_ORDER": "YMD"})
    loaded.get_date_data("내일")
    return loaded


def read(typed: str, zone: ZoneInfo, now: datetime) -> datetime:
    """The time that `typed` means in the zone. It may be in the past."""
    shown = " ".join(typed[:_LONGEST].split())
    try:
        if len(typed) > _LONGEST:
            raise ValueError
        return _meant(_respelled(shown), now.astimezone(zone))
    except _Unclear as unclear:
        fault = say("schedule.at.unclear", typed=shown, why=unclear.why)
    except (ValueError, OverflowError):
        fault = say("schedule.at.unreadable", typed=shown)
    raise Invalid(fault, code="bad_time")


class _Unclear(Exception):
    def __init__(self, why: Sentence) -> None:
        self.why = why


def _respelled(typed: str) -> str:
    text = unicodedata.normalize("NFKC", typed).casefold()
    for pattern, replacement in _RESPELLINGS.items():
        text = re.sub(pattern, replacement, text)
    return " ".join(text.split())


def _meant(text: str, now: datetime) -> datetime:
    if delay := _DELAY.fullmatch(text):
        # A delay is elapsed time, whatever the zone's clocks do meanwhile.
        elapsed = sum(map(_span, re.findall(_SPAN, delay["spans"])), timedelta())
        return (now.astimezone(UTC) + elapsed).astimezone(now.tzinfo)
    if _MIDNIGHT.fullmatch(text):
        text = "00:00"
    elif _MIDNIGHT.search(text):
        raise _Unclear(say("schedule.at.midnight"))
    if not text:
        raise ValueError
    if text.isdecimal():
        raise _Unclear(say("schedule.at.number"))
    if (found := _CLOCK.search(text)) is None:
        if _day(text, time.max, now) < now.date():
            raise _Unclear(say("schedule.at.day_passed"))
        raise _Unclear(say("schedule.at.no_clock"))
    rest = _without(found)
    clock = _clock(found, rest)
    day = _day(rest, clock, now)
    # During the second pass of a repeated hour, its first pass is over.
    return datetime.combine(day, clock, now.tzinfo).replace(fold=now.fold * (day == now.date()))


def _span(text: str) -> timedelta:
    return _parsed(f"in {text}" if text.isascii() else f"{text} 후") - _BASE


def _clock(found: re.Match[str], day: str) -> time:
    hour, word = int(found["hour"]), found["before"] or found["after"]
    minute = found["minute"] or f"{int(found['bun'] or 0):02}"
    if word is None:
        # `9:00` is on the 24-hour clock, but whoever says 내일 3시 seldom means the night.
        casual = found["si"] and not found["hour"].startswith("0") and hour < (8 if day else 12)
        if casual or (day == "tonight" and hour < 13):
            raise _Unclear(say("schedule.at.half_of_day", hour=hour))
        return _parsed(f"{hour}:{minute}").time()
    half, hours = ("am", _MORNING[word]) if word in _MORNING else ("pm", _AFTERNOON[word])
    hour -= 12 if half == "pm" and 12 < hour < 24 else 0
    if hour not in hours or (found["before"] and found["after"]):
        raise ValueError
    if day == "tonight" and (half == "am" or hour == 12):
        raise _Unclear(say("schedule.at.midnight"))
    return _parsed(f"{hour or 12}:{minute} {half}").time()


def _day(text: str, clock: time, now: datetime) -> date:
    today = now.date()
    first_free = today + timedelta(days=clock <= now.time())
    if (named := _WEEKDAY.search(text)) is None:
        return _date(text, today) if text else first_free
    weekday = _parsed(f"{named[0]}요일" if len(named[0]) == 1 else named[0]).weekday()
    rest = _without(named)
    coming = first_free + timedelta(days=(weekday - first_free.weekday()) % 7)
    in_this_week = today + timedelta(days=weekday - today.weekday())
    if rest in ("", "this", "이번"):
        return today if rest and weekday == today.weekday() else coming
    if rest in _WEEKS_AHEAD:
        return in_this_week + timedelta(weeks=_WEEKS_AHEAD[rest])
    if rest in ("next", "다음"):
        later = in_this_week + timedelta(weeks=1)
        if in_this_week > today:
            raise _Unclear(say("schedule.at.which_week", one=str(coming), other=str(later)))
        return later
    if (day := _date(rest, today)).weekday() != weekday:
        raise _Unclear(say("schedule.at.other_weekday", day=str(day)))
    return day


def _date(text: str, today: date) -> date:
    if _DAYS_AHEAD.fullmatch(text):
        return today + (_parsed(text).date() - _BASE.date())
    if re.fullmatch(r"\d\d?[-/.]\d\d?(?:[-/.]\d{2,4})?", text):
        raise _Unclear(say("schedule.at.date_order"))
    found = next(filter(None, (re.fullmatch(shape, text) for shape in _DATES)), None)
    if found is None:
        raise ValueError
    day = _parsed(text if found["year"] or "월" in text else f"{text} {_BASE.year}").date()
    # It would take a thirteenth month for a day, and a thirty-second day for a year.
    if any(
        digits and getattr(day, part) != int(digits) for part, digits in found.groupdict().items()
    ):
        raise ValueError
    if found["year"]:
        return day
    return day.replace(year=today.year + ((day.month, day.day) < (today.month, today.day)))


def _without(found: re.Match[str]) -> str:
    return " ".join(f"{found.string[: found.start()]} {found.string[found.end() :]}".split())


def _parsed(text: str) -> datetime:
    text = re.sub(r"(?<=\d) (?=[가-힣])", "", text)  # It reads 30분, but not 30 분.
    if (parsed := parser().get_date_data(text).date_obj) is None:
        raise ValueError
    return parsed
