"""`stemline count` through kills and broker restarts, and what the command costs beyond its loop. Needs Mosquitto."""

import subprocess
import sys
from collections import Counter
from contextlib import closing
from datetime import datetime
from itertools import pairwise

from common import ROOT, WORK, fresh, race, stemline, table

import stemline as sl
from stemline.io.count_totals import read_totals

sys.path.append(str(ROOT / "tests"))
from brokers import MOSQUITTO, Mosquitto
from shifts import Belt, Camera, ordeal

KILLS, PARTS, TIMED_PARTS = 20, 800, 300
LOOP = """
import sys
import stemline as sl

counter = sl.Counter(sl.load_part(sys.argv[1]))
for frame in sl.open_recording(sys.argv[2]):
    counter.update(frame)
counter.finish()
"""


def survive(name, part, recording, is_live):
    folder = fresh(WORK / "shift" / name)
    outcome = ordeal(folder, part, recording, KILLS, is_live)
    counts = [event for event in outcome.logged if event["event"] == "count"]
    logged, heard = {event["id"] for event in outcome.logged}, Counter(event["id"] for event in outcome.heard)
    # Neighbours ride in different lanes. A camera's parts pass unseen while the count is down, but five take 2.5 s.
    twice = sum(abs(a["y_px"] - b["y_px"]) < 5 and abs(_unix_s(a) - _unix_s(b)) < 2 for a, b in pairwise(counts))
    rows = read_totals(folder / "ordeal.db")
    return (
        name,
        "-" if is_live else PARTS,
        len(counts),
        twice,
        sum(event["id"] not in logged for event in outcome.printed + outcome.heard),
        len(logged - heard.keys()),
        heard.total() - len(heard),
        "yes" if list(heard) == [event["id"] for event in outcome.logged] else "no",
        f"{sum(row['missed_s'] for row in rows):.1f}",
    )


def _unix_s(event):
    return datetime.fromisoformat(event["time"]).timestamp()


def cost(part, video):
    folder = fresh(WORK / "shift" / "cost")
    with closing(Mosquitto(folder)) as broker:
        runs = {
            "the Python loop, with decoding": lambda: subprocess.run(
                [sys.executable, "-c", LOOP, part, video], check=True
            ),
            "`stemline count`": lambda: stemline("count", part, video),
            "with `--log` and `--mqtt`": lambda: stemline(
                "count", part, video, "--log", fresh(folder / "log") / "counts.db", "--mqtt", broker.url
            ),
        }
        seconds = race(list(runs.values()), 3)
    frames = sl.open_recording(video).frame_count
    return [
        (name, f"{one:.2f}", f"{frames / one:.0f}", f"{one / seconds[0]:.3f}")
        for name, one in zip(runs, seconds, strict=True)
    ]


def main():
    if not MOSQUITTO:
        print("Mosquitto is absent, so the shift is not run.")
        return
    home, belt = fresh(WORK / "shift"), Belt((640, 480))
    part, video = belt.teach(home / "bracket.part"), belt.record(home / "belt.mp4", TIMED_PARTS)
    header = ["run", "s", "frames/s", "share of the loop's time"]
    table("A whole process on a VGA video, with start-up (simulated; target: 1.15)", header, cost(part, video))
    rows = [survive("video", part, belt.record(home / "long.mp4", PARTS), False)]
    with closing(Camera(belt, goal_px=10**9)) as camera:
        rows.append(survive("camera", part, camera.url, True))
    header = ["source", "parts", "logged", "logged twice", "told but not logged", "logged but never sent"]
    header += ["sent again", "in order", "s marked as missed"]
    table(f"{KILLS} kills and {KILLS} broker restarts in one run (simulated belt, real Mosquitto)", header, rows)


if __name__ == "__main__":
    main()
