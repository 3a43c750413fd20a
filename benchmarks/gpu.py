"""The device cuda beside the same machine's CPU. Every call starts from an image in host memory and ends there."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from common import race, table
from walks import walk

import stemline as sl
from stemline.core.frame import as_grey

DEVICES = ("cpu", "cuda")
THREADS = 4
CASES = (((320, 240), 64), ((640, 480), 64), ((640, 480), 128), ((1280, 720), 128), ((2208, 1242), 256))


def median_ms(run, rounds=200):
    return 1e3 * race([run], rounds)[0]


def calls_a_second(run, seconds=1.0):
    """With THREADS callers at once."""

    def until(end):
        return sum(run() is not None for _ in iter(lambda: time.perf_counter() < end, False))

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(until, [time.perf_counter() + seconds / 2] * THREADS))
        start = time.perf_counter()
        return sum(pool.map(until, [start + seconds] * THREADS)) / (time.perf_counter() - start)


def matcher(frame):
    for size, limit in CASES:
        pair = [cv2.resize(as_grey(image), size) for image in (frame.left, frame.right)]
        runs = [partial(sl.disparity, *pair, limit, device) for device in DEVICES]
        same = np.array_equal(*(run() for run in runs), equal_nan=True)
        single, many = (f"{median_ms(run, 100):.2f}" for run in runs), (f"{calls_a_second(run):.0f}" for run in runs)
        yield f"{size[0]}x{size[1]}", limit, "yes" if same else "NO", *single, *many


def survey(rig, frames, device):
    run = sl.Survey(rig, sl.SurveySettings(device=device))
    for frame in frames:
        run.update(frame)
    return run.trees()


def main(folder=None):
    folder = folder or walk("open")
    recording = sl.open_recording(folder)
    frames = list(islice(recording, 300))
    header = ["pair", "range", "same", "cpu ms", "cuda ms", *(f"{name} pairs/s, {THREADS} threads" for name in DEVICES)]
    table("Matcher (simulated)", header, matcher(frames[0]))

    detect = [median_ms(partial(sl.StemDetector(device=device).detect, frames[0].left)) for device in DEVICES]
    surveys = [partial(survey, recording.rig, frames, device) for device in DEVICES]
    *surveys_s, reading_s = race([*surveys, lambda: list(islice(sl.open_recording(folder), len(frames)))], rounds=3)
    rows = [
        ["detect, ms", *(f"{ms:.2f}" for ms in detect)],
        ["Survey on frames in memory, frames/s", *(f"{len(frames) / seconds:.0f}" for seconds in surveys_s)],
        ["only reading the frames, frames/s", f"{len(frames) / reading_s:.0f}", ""],
    ]
    table("Detector and survey (simulated)", ["", *DEVICES], rows)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
