"""Reports of a small survey, a large one and a year's count: their size, and the time to write and open them."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import closing

import cv2
import numpy as np
import shapely
from common import WORK, fresh, table
from playwright.sync_api import sync_playwright

import stemline as sl
from stemline.forest.trees import Tree
from stemline.io.areas import write_seen_area
from stemline.io.count_log import CountLog, Entry, Stretch
from stemline.io.portraits import Portrait, write_portraits
from stemline.io.sequences import write_trajectory
from stemline.io.terrain import write_terrain
from stemline.io.tree_lists import write_trees
from stemline.jobs.survey_folder import write_run

PER_M2, LANE_M, DAY_S, NEW_YEAR_UNIX_S = 0.06, 12, 86400, 1798761600
# In a new process, so that loading Jinja and compiling the templates are counted.
WRITE = """
import sys, time
from pathlib import Path
from stemline.jobs import exports, placing, survey_folder
source, out = map(Path, sys.argv[1:])
survey = source.is_dir() and survey_folder.open_folder(source)
start = time.perf_counter()
if survey:
    from stemline.jobs.recompute import rewrite_report
    rewrite_report(survey, out)
else:
    from stemline.io.count_history import read_history
    from stemline.jobs.count_report import write_count_report
    write_count_report(out, source, read_history(source), False, None, None)
print(time.perf_counter() - start)
"""


def survey(folder, count):
    """Walked in lanes. The photos are noise of the full size, which takes more room than bark."""
    rng, side_m = np.random.default_rng(0), (count / PER_M2) ** 0.5

    def on_ground(xy_m, above_m):
        return np.column_stack([xy_m, 3 * np.sin(xy_m[:, 0] / 40) + 0.05 * xy_m[:, 1] + above_m])

    stems = np.column_stack([on_ground(rng.uniform(0, side_m, (count, 2)), 1.3), 25 * rng.lognormal(0, 0.28, count)])
    trees = [Tree(number, *stem, 0.5, 9, "located", "", 0.05, 0.9, 0) for number, stem in enumerate(stems.tolist())]
    write_trees(fresh(folder) / "trees.csv", trees)
    along_m = np.arange(0, side_m, 0.3)
    lanes = enumerate(np.arange(LANE_M / 2, side_m, LANE_M))
    path_m = np.vstack([np.column_stack([x + np.sin(along_m / 5), along_m])[:: (-1) ** lane] for lane, x in lanes])
    poses = [sl.Pose(np.eye(3), place) for place in on_ground(path_m, 1.5)]
    write_trajectory(folder / "trajectory.txt", 0.3 * np.arange(len(poses)), poses)
    write_seen_area(folder / "area.json", shapely.box(0, 0, side_m, side_m))
    write_terrain(folder, on_ground(np.mgrid[0.5:side_m, 0.5:side_m].reshape(2, -1).T, 0))
    noises = (cv2.resize(rng.integers(0, 255, (60, 40, 3), np.uint8), (160, 240)) for _ in range(50))
    jpegs = [cv2.imencode(".jpg", noise, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes() for noise in noises]
    lines = [(60.1, 50.2), (62.3, 150.4)], [(100.5, 50.6), (101.7, 150.8)], (80.9, 99.1)
    write_portraits(folder, [(str(n), Portrait(jpegs[n % 50], (160, 240), *lines, n, 3)) for n in range(count)])
    write_run(folder, {"settings": {"min_dbh_cm": 5}, "lost_frames": []})
    return folder


def year_of_counts(path, days=365):
    """Two kinds of part, one each 30 s for 16 hours a day, with a break; one in 200 is doubtful."""
    seconds = [second for second in range(15, 16 * 3600, 30) if not 8 * 3600 < second < 8.5 * 3600]
    text, seq = json.dumps({"part": "plug", "score": 0.6}), 0
    with closing(CountLog(path)) as log:
        for start in range(NEW_YEAR_UNIX_S + 6 * 3600, NEW_YEAR_UNIX_S + days * DAY_S, DAY_S):
            entries = [
                Entry(
                    number, "", "count", start + second, ("plug", "socket")[number % 3 == 0], 1, not number % 200, text
                )
                for number, second in enumerate(seconds, seq + 1)
            ]
            end, seq = start + 16 * 3600, seq + len(entries)
            setup = {"parts": {"plug": "", "socket": ""}}
            log.commit(entries, Stretch("camera", setup, None, None, start, end, end, finished=True), False)
    return f"a year's log of {seq:,} parts", path


def measure(browser, name, source):
    out = source.with_suffix(".html")
    writing_s = float(subprocess.check_output([sys.executable, "-c", WRITE, source, out]))
    with closing(browser.new_page()) as page:
        start = time.perf_counter()
        page.goto(out.as_uri())
        page.click("#trees tbody tr" if source.is_dir() else "#periods th button")
        page.wait_for_selector("#card.open #photo" if source.is_dir() else "#periods [aria-sort]")
        usable_s, scene = time.perf_counter() - start, ""
        if source.is_dir():
            start = time.perf_counter()
            page.click("#show-scene")
            page.wait_for_selector("#scene[aria-busy=false]")
            scene = f"{time.perf_counter() - start:.1f}"
    return name, f"{out.stat().st_size / 1e6:.1f}", f"{writing_s:.2f}", f"{usable_s:.1f}", scene


def main():
    home = fresh(WORK / "reporting")
    sources = [(f"{count:,} trees with photos", survey(home / str(count), count)) for count in (40, 5000)]
    sources.append(year_of_counts(home / "year.db"))
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"])
        header = ["report of", "MB", "writing, s", "opening and a first click, s", "then 3D, without a GPU, s"]
        table("Reports", header, (measure(browser, *source) for source in sources))


if __name__ == "__main__":
    main()
