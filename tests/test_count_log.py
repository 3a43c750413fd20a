import csv
import json
import os
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import datetime, time
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stemline.core.errors import OutputError, StemlineError
from stemline.io.count_log import CountLog, Stretch
from stemline.io.count_totals import read_totals
from stemline.io.picture_folder import PictureFolder
from stemline.jobs.count_reporter import Reporter

BERLIN = ZoneInfo("Europe/Berlin")
SHIFTS = [time(6), time(14), time(22)]


def at(text):
    return datetime.fromisoformat(text).timestamp()


def record(log, start, end, events=(), part="bolt", shown=None, **more):
    """One run on a camera. Each event is a time, which is a count, or a time, a kind and fields."""
    reporter = Reporter((shown if shown is not None else []).append, print, log, None)
    for event in events:
        moment, kind, fields = event if isinstance(event, tuple) else (event, "count", {"part": part, "change": 1})
        reporter.add(kind, moment, **fields)
    times = {"start_unix_s": start, "seen_unix_s": end, "end_unix_s": end, "finished": True}
    reporter.flush(Stretch("camera", {"parts": {part: ""}}, **times | more), "stopped")


@pytest.fixture
def log(tmp_path):
    with closing(CountLog(tmp_path / "log.db")) as log:
        yield log


@pytest.mark.parametrize(("night", "hours"), [("2027-03-27T22:00+01:00", 7), ("2027-10-30T22:00+02:00", 9)])
def test_the_night_shift_is_right_when_the_clock_changes(log, night, hours):
    start = at(night)
    record(log, start - 3600, start + 10 * 3600 - 1, [start + 60.0 * minute for minute in range(-60, 600)])
    by_shift = read_totals(log.path, SHIFTS, BERLIN)
    assert [row["count"] for row in by_shift] == [60, 60 * hours, 60 * (10 - hours)]
    assert [row["period"][11:16] for row in by_shift] == ["14:00", "22:00", "06:00"]
    by_hour = read_totals(log.path, zone=BERLIN)
    assert [row["count"] for row in by_hour] == [60] * 11
    assert sum(row["period"][11:13] == "02" for row in by_hour) == hours - 7
    assert not any(row["incomplete"] for row in by_hour + by_shift)


@settings(max_examples=20)
@given(
    st.sampled_from(["UTC", "Asia/Kathmandu", "America/Santiago", "Europe/Berlin", "America/St_Johns"]),
    st.sampled_from(["2027-03-13", "2027-03-27", "2027-04-03", "2027-09-04", "2027-10-30", "2027-11-06"]),
    st.sets(st.builds(time, st.integers(0, 23), st.sampled_from([0, 30])), max_size=4),
)
def test_every_count_is_in_the_one_period_that_holds_its_time(tmp_path_factory, zone, day, shifts):
    zone, start = ZoneInfo(zone), at(f"{day}T00:00Z")
    moments = [start + 1234.5 * step for step in range(200)]
    with closing(CountLog(tmp_path_factory.mktemp("log") / "log.db")) as log:
        record(log, start, moments[-1], moments)
    rows = read_totals(log.path, list(shifts), zone)
    assert sum(row["count"] for row in rows) == 200
    assert [row["to"] for row in rows[:-1]] == [row["from"] for row in rows[1:]]
    if not shifts:
        hours = (datetime.fromtimestamp(moment, zone).replace(minute=0, second=0, microsecond=0) for moment in moments)
        assert {row["period"]: row["count"] for row in rows} == Counter(hour.isoformat() for hour in hours)


def test_only_periods_with_missed_time_or_doubt_are_incomplete(log):
    start = at("2027-01-04T06:00Z")
    hour = [start + 3600.0 * number for number in range(9)]
    events = [
        hour[0] + 5,
        hour[0] + 6,
        (hour[0] + 7, "reversal", {"part": "bolt", "change": -1}),
        (hour[0] + 8, "unknown", {"part": "bolt"}),
        (hour[2] + 10, "gap", {"reason": "dark", "duration_s": 30}),
        (hour[3] + 1, "doubt", {}),
    ]
    record(log, start, hour[4] + 3500, events, seen_unix_s=hour[4] + 3400, finished=False)
    record(log, hour[6] + 50, hour[7] + 100)
    record(log, hour[7] + 100.04, hour[8] + 100, finished=False)
    rows = read_totals(log.path, zone=ZoneInfo("UTC"))
    assert [row["missed_s"] for row in rows] == [0, 20, 10, 0, 200, 3600, 50, 0, 0]
    assert [row["incomplete"] for row in rows] == [False] + [True] * 6 + [False] * 2
    assert (rows[0]["count"], rows[0]["unknown"], rows[3]["reason"]) == (1, 1, "doubt")
    assert read_totals(log.path, zone=ZoneInfo("UTC"), since_unix_s=hour[5] + 1) == rows[5:]
    log.close()
    assert read_totals(log.path)[-1]["reason"] == "cut off"


def test_totals_prints_three_formats_while_the_log_is_open(stemline, log):
    start = at("2027-01-04T21:30+01:00")
    record(log, start, start + 3600, [start + 1, start + 2000, start + 2001], part="=1+1")
    options = ["totals", log.path, "--timezone", "Europe/Berlin", "--shifts", "6, 14:00;22:00"]
    assert stemline(*options)[1].splitlines()[-1].split() == ["total", "=1+1", "3", "0", "0", "0"]
    rows = csv.DictReader(stemline(*options, "--format", "csv")[1].splitlines())
    assert [(row["part"], row["count"]) for row in rows] == [("'=1+1", "1"), ("'=1+1", "2")]
    last = json.loads(stemline(*options, "--format", "json")[1])["totals"][-1]
    assert (last["from"], last["to"]) == ("2027-01-04T22:00:00+01:00", "2027-01-04T22:30:00+01:00")
    for option, value in [("--shifts", "6,25"), ("--timezone", "../Mars"), ("--since", "monday")]:
        code, out, err = stemline("totals", log.path, option, value)
        assert (code, out) == (1, "") and option in err


def test_a_log_has_one_writer_under_any_name(log, tmp_path):
    (tmp_path / "link.db").symlink_to(log.path)
    with pytest.raises(OutputError, match="in use"):
        CountLog(tmp_path / "link.db")
    log.close()
    CountLog(log.path).close()


def test_a_file_that_is_no_sound_log_is_refused_and_left_alone(log, tmp_path):
    record(log, 1.8e9, 1.8e9 + 500, [1.8e9 + second for second in range(500)])
    log.close()
    whole = log.path.read_bytes()
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE events (x)")
    for content, cause in [
        (b"\n", "not a count log"),
        (b"part,count\n" * 100, "not a count log"),
        ((tmp_path / "other.db").read_bytes(), "not a count log"),
        (whole[:63] + b"\x02" + whole[64:], "newer"),
        (whole[: len(whole) // 2], "damaged"),
        (whole[:4096] + bytes(len(whole) - 4096), "damaged"),
    ]:
        log.path.write_bytes(content)
        for use in (CountLog, read_totals):
            with pytest.raises(StemlineError, match=cause):
                use(log.path)
        assert log.path.read_bytes() == content


def test_a_full_disk_is_named_and_nothing_is_shown_that_was_not_saved(log):
    log._db.execute("PRAGMA max_page_count = 20")
    shown = []
    with pytest.raises(OutputError, match="disk is full"):
        for _ in range(1000):
            record(log, 1.8e9, 1.8e9 + 1, [1.8e9], shown=shown)
    log.close()
    assert read_totals(log.path)[0]["count"] == len(shown) > 10


def test_the_picture_folder_keeps_the_newest_and_deletes_only_its_own(tmp_path):
    pictures = iter(np.random.default_rng(0).integers(0, 255, (9, 40, 40, 3), np.uint8))
    folder = PictureFolder(tmp_path, 3)
    saved = [folder.save(next(pictures), "unknown", 1.8e9 + second) for second in range(3)]
    for age, path in enumerate(saved):
        os.utime(path, (age, age))
    saved[0].write_bytes(b"marked up by someone")
    others = [tmp_path / "holiday.jpg", tmp_path / "20200101T000000Z-unknown-0123456789abcdef.jpg"]
    for path in others:
        path.write_bytes(saved[1].read_bytes())
    folder = PictureFolder(tmp_path, 3)
    saved += [folder.save(picture, "count", 1.8e9) for picture in pictures]
    assert {*tmp_path.iterdir()} == {saved[0], *others, *saved[-3:]}
