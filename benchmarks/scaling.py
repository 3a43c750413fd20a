"""What a minute of video costs in processor time and memory, and what `stemline batch` gains over a loop."""

import os
import subprocess
import sys
import time
from contextlib import closing, suppress
from typing import NamedTuple

import cv2
import numpy as np
import psutil
from common import WORK, fresh, stemline, table
from walks import walk

import stemline as sl
from stemline.io.video_writer import VideoWriter
from stemline.jobs.batch.machine import usable_cores
from stemline.jobs.batch.processes import THREAD_LIMITS
from stemline.jobs.line_demo import PART, VIDEO

HOME = WORK / "scaling"
ONE_THREAD = dict.fromkeys(THREAD_LIMITS, "1")  # as a full batch's workers run
START_FRAMES = 10
PLOTS, PLOT_FRAMES = 4, 150


class Cost(NamedTuple):
    wall_s: float
    core_s: float
    peak_mb: float


def cost(*arguments, variables=None):
    """Of a command, with all the processes that it starts. A run that had to compile is repeated."""
    before, began_s, peak = os.times(), time.perf_counter(), 0
    command = [sys.executable, "-m", "stemline", *map(str, arguments), "--overwrite"]
    process = psutil.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=os.environ | (variables or {})
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children())))
        time.sleep(0.1)
    spent = Cost(time.perf_counter() - began_s, sum(os.times()[2:4]) - sum(before[2:4]), peak / 1e6)
    said = process.stderr.read().decode()
    if process.returncode:
        raise SystemExit(said)
    return cost(*arguments, variables=variables) if "Compiling" in said else spent


def stereo_video(name, size, frames):
    """A simulated walk, side by side in H.264. For 720p its middle rows are enlarged."""
    recording, path = sl.open_recording(walk("slope"), end=frames), HOME / f"{name}.mp4"
    if not path.with_suffix(".yml").exists():
        focal_px, x_px, y_px, baseline_m = recording.rig.rectification(recording.size).pinhole
        zoom = size[0] / recording.size[0]
        top = round((recording.size[1] - size[1] / zoom) / 2)
        with closing(VideoWriter(path, (2 * size[0], size[1]))) as writer:
            for frame in recording:
                views = (cv2.resize(one[top : len(one) - top], size) for one in (frame.left, frame.right))
                writer.write(np.hstack(list(views)), frame.time_s)
        centre_px = (np.array([x_px, y_px - top]) + 0.5) * zoom - 0.5
        sl.save_rig(sl.Rig.from_pinhole(focal_px * zoom, *centre_px, baseline_m, size), path.with_suffix(".yml"))
    return path


def per_minute(name, video, *arguments):
    """Start-up is paid once for a recording, so it is measured on a few frames and taken off."""
    times_s = sl.open_recording(video, rig=False, layout="single").times_s()
    start, whole = (cost(*arguments, *more, variables=ONE_THREAD) for more in (["--end", START_FRAMES], []))
    core_s = (whole.core_s - start.core_s) * 60 / (times_s[-1] - times_s[START_FRAMES - 1])
    core_hours, rate_hz = 1000 * core_s / 60, (len(times_s) - 1) / times_s[-1]
    figures = (rate_hz, times_s[-1], core_s, start.core_s, whole.peak_mb, core_hours, core_hours / 64)
    return name, *map(format, figures, (".0f", ".0f", ".1f", ".1f", ".0f", ",.0f", ".1f"))


def throughput(video):
    home = fresh(HOME / "plots")
    plots = [home / f"{number}.mp4" for number in range(PLOTS)]
    for plot in plots:
        plot.symlink_to(video)
    singles = [cost("survey", plot, "--out", home / "loop" / plot.stem, "--end", PLOT_FRAMES) for plot in plots]
    loop = Cost(*np.sum(singles, axis=0)[:2], max(one.peak_mb for one in singles))
    batch = cost("batch", *plots, "--out", home / "batch", "--end", PLOT_FRAMES)
    if len({path.read_bytes() for path in home.glob("*/*/trees.csv")}) != 1:
        raise SystemExit("The batch's trees differ from the loop's.")
    for name, one in (("a loop of `stemline survey`", loop), ("`stemline batch`", batch)):
        figures = (*one, PLOTS * PLOT_FRAMES / one.wall_s, loop.wall_s / one.wall_s)
        yield name, *map(format, figures, (".1f", ".1f", ".0f", ".0f", ".2f"))


def main():
    HOME.mkdir(parents=True, exist_ok=True)
    vga, hd, line = stereo_video("vga", (640, 480), 300), stereo_video("hd", (1280, 720), 150), HOME / "line"
    if not (line / PART).exists():
        stemline("demo", "line", "--out", HOME, "--overwrite")
    rows = [
        per_minute("survey, stereo VGA", vga, "survey", vga, "--out", HOME / "out"),
        per_minute("survey, stereo 720p (enlarged from VGA)", hd, "survey", hd, "--out", HOME / "out"),
        per_minute("count, VGA", line / VIDEO, "count", line / PART, line / VIDEO),
    ]
    header = ["job", "frames/s", "clip s", "core-s a minute", "core-s to start", "peak MB"]
    header += ["core-hours for 1,000 h", "hours on 64 cores, by division"]
    table("The cost of H.264 video, on one thread (simulated)", header, rows)
    title = f"{PLOTS} stereo VGA plots of {PLOT_FRAMES} frames on {usable_cores()} cores, with start-up (simulated)"
    table(title, ["how", "s", "core-s", "peak MB", "frames/s", "times the loop"], throughput(vga))


if __name__ == "__main__":
    main()
