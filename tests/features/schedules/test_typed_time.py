"""What people type as `at`: each is read as it was meant, or refused with the reason."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from agent_runtime.core.errors import Invalid
from agent_runtime.core.sentences import catalog
from agent_runtime.features.schedules.actions import ScheduleRequest
from agent_runtime.features.schedules.timing import first

# A Wednesday morning in Seoul, while it is still Tuesday in UTC.
NOW = datetime.fromisoformat("2030-01-01T23:20Z")


def due(typed, zone="Asia/Seoul", now=NOW):
    return first(None, ScheduleRequest(prompt="report", at=typed).at, zone, now)


def local(typed):
    return f"{due(typed).astimezone(ZoneInfo('Asia/Seoul')):%Y-%m-%d %H:%M}"


MEANINGS = {
    "2030-01-02 09:00": "9am|9 A.M.|09:00|9:00|오전 9시|아침 9시에|today 9am|wednesday 9am|９ＡＭ",
    "2030-01-02 09:50": "1h30m|90 mins|in 1.5 hours|1 hour and 30 mins|1시간 30분 후|1시간 반 뒤",
    "2030-01-02 08:50": "30m|30분 후|30분|30 분|in 30분|1800s|1800초 뒤",
    "2030-01-02 12:00": "noon|12pm|오후 12시|낮 12시|정오",
    "2030-01-02 18:00": "6pm|18:00|오후 6시|저녁 6시|18시|오후 18시|오늘 오후 6시|tonight 6pm",
    "2030-01-03 00:00": "midnight|12am|오전 12시|자정|밤 12시|2030-01-03",
    "2030-01-03 08:00": "8am|08:00|오전 8시",
    "2030-01-03 08:20": "1d|1일|a day|24h|08:20",
    "2030-01-03 09:00": "tomorrow 09:00|9am tomorrow|Tomorrow at 9am|내일 09:00|내일 9시|thurs 9am",
    "2030-01-03 09:30": "내일 오전 9시 30분|내일 오전 9시 반|tomorrow 9.30am|내일 오전 9:30",
    "2030-01-04 15:30": "모레 오후 3시 반|day after tomorrow 3:30pm|2 일 후 15:30|this fri 15:30",
    "2030-01-07 09:00": "next monday 9am|monday 9am|월요일 오전 9시|다음 주 월요일 9시|jan 7 9am|"
    "7th of January, 2030 at 9am|mon jan 7 9am|1월 7일 (월) 09:00|2030. 1. 7. 오전 9:00|"
    "2030년 1월 7일 9시|2030/1/7 9am|2030-01-07 09:00|2030-01-07T00:00Z|1893974400",
    "2030-01-09 08:00": "wednesday 8am|next wednesday 8am|in 1 week at 8am",
    "2030-01-11 14:00": "다음주 금요일 오후 2시|friday next week 2pm",
    "2031-01-01 09:00": "jan 1 9am|1월 1일 오전 9시",
}
REFUSALS = {
    "number": "9|0900|at 9|20300107",
    "day_passed": "yesterday|어제",
    "no_clock": "tomorrow|내일|monday|jan 7",
    "half_of_day": "9시|내일 3시|tonight 9:00",
    "midnight": "tomorrow midnight|오늘 자정|내일 밤 12시|tonight 1am",
    "which_week": "next friday 9am",
    "other_weekday": "friday jan 7 9am",
    "date_order": "01/02 9am|1/2/2031 9am",
    "passed": "today 8am|오늘 오전 8시|yesterday 9am|jan 2 8am|0m|이번 주 월요일 9시",
    "too_far": "99999d",
    "unreadable": "|soon|25:00|9:60|13am|밤 1시|-5m|2 hours ago|1h30|9am KST|9am-10am|daily 9am|"
    "feb 30 9am|jan 32 9am|2031-13-01 18:00|13월 1일 09:00|5일 오전 9시|next week 9am|1,5h|"
    f"9999-12-31 0:61|\x00|{'1h' * 60}",
}


@pytest.mark.parametrize("meant", MEANINGS)
def test_a_time_is_read_in_the_schedules_zone(meant):
    typed = MEANINGS[meant].split("|")
    assert {each: local(each) for each in typed} == dict.fromkeys(typed, meant)


@pytest.mark.parametrize("reason", REFUSALS)
def test_what_could_be_misread_is_refused_with_the_reason(reason):
    wording = catalog()[f"schedule.at.{reason}"].ko
    for typed in REFUSALS[reason].split("|"):
        with pytest.raises(Invalid) as refused:
            due(typed)
        assert re.search(re.sub(r"\\{\w+\\}", ".*", re.escape(wording)), refused.value.message.ko)


def test_every_hour_of_the_day_in_each_spelling():
    for hour in range(24):
        twelve, english, korean = hour % 12 or 12, ("am", "pm"), ("오전", "오후")
        for typed in (
            f"tomorrow {hour}:05",
            f"tomorrow {twelve}:05{english[hour // 12]}",
            f"내일 {korean[hour // 12]} {twelve}시 5분",
            f"내일 {hour:02}시 05분",
        ):
            assert local(typed) == f"2030-01-03 {hour:02}:05", typed


@pytest.mark.parametrize("unit", ["s", "m", "h", "d", "초", "분", "시간", "일"])
def test_a_delay_is_a_delay_whatever_its_number_looks_like(unit):
    seconds = {"s": 1, "초": 1, "m": 60, "분": 60, "h": 3600, "시간": 3600}.get(unit, 86400)
    for count in ("1", "007", "12", "31", "32", "1230", "2030", "36000"):
        assert due(f"{count}{unit}") == NOW + timedelta(seconds=int(count) * seconds), count


@pytest.mark.parametrize(
    ("now", "typed", "meant"),
    [
        # Spring leaves out 02:30, which becomes 03:30.
        ("2030-03-09T12:00-05:00", "tomorrow 2:30am", "2030-03-10T03:30-04:00"),
        ("2030-03-09T12:00-05:00", "tomorrow 9am", "2030-03-10T09:00-04:00"),
        ("2030-03-09T12:00-05:00", "1d", "2030-03-10T13:00-04:00"),
        # Autumn repeats 01:30.
        ("2030-11-02T12:00-04:00", "1:30am", "2030-11-03T01:30-04:00"),
        ("2030-11-03T01:10-05:00", "1:30am", "2030-11-03T01:30-05:00"),
        ("2030-11-03T01:50-04:00", "20m", "2030-11-03T01:10-05:00"),
    ],
)
def test_across_daylight_saving(now, typed, meant):
    at = due(typed, "America/New_York", datetime.fromisoformat(now))
    assert at == datetime.fromisoformat(meant)
