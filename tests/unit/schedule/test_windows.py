import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.schedule.windows import next_slot, openings
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.settings import FleetSettings, read_settings


def read(value):
    return read_settings(FleetSettings, {"rollout_windows": value}).windows


def slot(windows, now, minutes=0):
    found = next_slot(read(windows), datetime.fromisoformat(f"{now}Z"), 60 * minutes)
    return found and " ".join(f"{moment.astimezone(UTC):%m-%dT%H:%M}" for moment in found)


@pytest.mark.parametrize(
    "text",
    [
        "saturday 22:00 - 6:00 europe/paris",
        "  Sat.\u00a022:00\u201306:00  Europe/Paris\r\n",
        "Saturdays, 22:00 to 06:00 (Europe/Paris)",
        '["SAT 22:00-06:00 Europe/Paris"]',
    ],
)
def test_a_window_as_people_type_it(text):
    assert slot(text, "2027-01-01T12:00") == "01-02T21:00 01-03T05:00"


@pytest.mark.parametrize(
    ("days", "numbers"),
    [("Mon-Fri", "01234"), ("Fri - Mon", "0456"), ("Tues, Thu and Sat", "135"), ("weekends", "56"), ("", "0123456")],
)
def test_days(days, numbers):
    assert sorted(read(f"{days} 01:00-02:00 UTC")[0].days) == list(map(int, numbers))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Sta 22:00-06:00 UTC", "'sta' is not a day. Did you mean Sat?"),
        ("Sat 22:00-06:00 Europe/Pariss", "'Europe/Pariss' is not a time zone. Did you mean Europe/Paris?"),
        ("Sat 22:00-06:00 Tokyo", "Did you mean Asia/Tokyo?"),
        ("Sat 22:00-06:00 EST", "America/New_York"),
        ("Sat 22:00-06:00 UTC+2", "is not a time zone"),
        ("Sat 22:00-06:00 ../../etc/passwd", "is not a time zone"),
        ("Sat 22:00-06:00", "lacks a time zone"),
        ("Sat", "With -e, as JSON"),
        ("Sat 10pm-6am UTC", "24-hour clock"),
        ("Sat 22:00-25:00 UTC", "no time 25:00"),
        ("Sat 01:00-02:00 UTC, Sun 01:00-02:00 UTC", "an item of its own"),
        (["Sat UTC"] * 101, "up to 100 windows"),
    ],
)
def test_a_slip_is_named(text, said):
    with pytest.raises(RolloutError, match="rollout_windows") as error:
        read(text)
    assert said in str(error.value)


@pytest.mark.parametrize(
    ("windows", "now", "minutes", "expected"),
    [
        ("Sat 22:00-06:00 UTC", "2027-01-03T05:00", 60, "01-03T05:00 01-03T06:00"),
        ("Sat 22:00-06:00 UTC", "2027-01-03T05:01", 60, "01-09T22:00 01-10T06:00"),
        ("Sat 22:00-06:00 UTC", "2027-01-01T00:00", 481, None),
        (["Sat 22:00-24:00 UTC", "Sun 00:00-01:00 UTC"], "2027-01-01T00:00", 150, "01-02T22:00 01-03T01:00"),
        ("Sat-Sun Pacific/Auckland", "2027-01-01T00:00", 0, "01-01T11:00 01-03T11:00"),
        # Paris skips 02:00-03:00 on 28 March 2027, and repeats it on 31 October.
        ("Sat 22:00-06:00 Europe/Paris", "2027-03-27T00:00", 0, "03-27T21:00 03-28T04:00"),
        ("Sat 22:00-06:00 Europe/Paris", "2027-10-30T00:00", 0, "10-30T20:00 10-31T05:00"),
        ("Sat 22:00-02:30 Europe/Paris", "2027-03-27T00:00", 0, "03-27T21:00 03-28T01:00"),
        ("Sun 02:00-03:00 Europe/Paris", "2027-03-27T00:00", 10, "04-04T00:00 04-04T01:00"),
    ],
)
def test_the_next_slot(windows, now, minutes, expected):
    assert slot(windows, now, minutes) == expected


def test_a_window_is_open_exactly_while_the_wall_clock_is_within_it():
    chance = random.Random(16)
    for _ in range(500):
        zone = chance.choice(["UTC", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu", "America/Santiago"])
        day, start, length = chance.randrange(7), chance.randrange(1440), chance.randrange(1, 1441)
        now = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(minutes=chance.randrange(366 * 1440))
        times = (f"{minute // 60 % 24}:{minute % 60:02}" for minute in (start, start + length))
        windows = read(f"{['Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat', 'Sun'][day]} {'-'.join(times)} {zone}")
        wall = now.astimezone(ZoneInfo(zone))
        since = ((wall.weekday() - day) * 1440 + wall.hour * 60 + wall.minute - start) % (7 * 1440)
        assert wall.fold or (openings(windows, now)[0].start <= now) == (since < length)
