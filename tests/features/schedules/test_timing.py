from datetime import datetime

import pytest

from agent_runtime.core.errors import Invalid
from agent_runtime.features.schedules.timing import first, following

NOW = datetime.fromisoformat("2030-01-01T00:00Z")


def series(cron, zone, start, count):
    at = datetime.fromisoformat(start)
    return [f"{(at := following(cron, zone, at)):%d %H:%M}" for _ in range(count)]


def test_a_time_that_spring_leaves_out_fires_once_right_after():
    times = series("30 2 * * *", "America/New_York", "2030-03-09T00:00Z", 3)
    assert times == ["09 07:30", "10 07:00", "11 06:30"]


def test_a_time_that_autumn_repeats_fires_once():
    assert series("30 1 * * *", "America/New_York", "2030-11-03T00:00Z", 2) == [
        "03 05:30",
        "04 06:30",
    ]
    # Even if it is computed during the hour's second pass.
    assert series("30 1 * * *", "America/New_York", "2030-11-03T06:10Z", 1) == ["04 06:30"]


def test_an_hourly_schedule_keeps_its_pace_through_the_repeated_hour():
    times = series("0 * * * *", "America/New_York", "2030-11-03T04:30Z", 3)
    assert times == ["03 05:00", "03 06:00", "03 07:00"]


@pytest.mark.parametrize("at", ["2030-01-02 09:00", "2030-01-02T01:00+01:00"])
def test_a_time_is_in_the_zone_unless_it_has_an_offset(at):
    due = first(None, datetime.fromisoformat(at), "Asia/Seoul", NOW)
    assert due.isoformat() == "2030-01-02T00:00:00+00:00"


@pytest.mark.parametrize(
    ("cron", "at", "zone", "cause"),
    [
        (None, None, "UTC", "either"),
        ("* * * * *", "2031-01-01", "UTC", "either"),
        ("* * * * * *", None, "UTC", "expected minute"),
        ("61 * * * *", None, "UTC", "“61” does not fit the minute"),
        ("0 9 * * funday", None, "UTC", "fit the weekday"),
        ("² * * * *", None, "UTC", "cron: "),
        ("0 0 30 2 *", None, "UTC", "no date"),
        ("0 0 */20 * 1L", None, "UTC", "no date"),
        ("* * * * *", None, "Seoul", "timezone"),
        ("* * * * *", None, "Asia", "timezone"),
        ("* * * * *", None, "../UTC", "timezone"),
        (None, "0001-01-01", "Asia/Seoul", "passed"),
        (None, "9999-12-31T23:59", "America/New_York", "100 years"),
    ],
)
def test_bad_timing_is_refused_with_its_cause(cron, at, zone, cause):
    with pytest.raises(Invalid, match=cause):
        first(cron, at and datetime.fromisoformat(at), zone, NOW)
