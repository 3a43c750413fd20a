"""Counting: the real belts, ten thousand simulated parts, speed beside a stock pipeline, and memory over a long run."""

import argparse
import multiprocessing
import resource
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from common import DATA, race, table
from rotated_templates import RotatedTemplates

import stemline as sl
from stemline.core.cores import core_count
from stemline.core.frame import as_grey, size_text
from stemline.line.counter import KEYFRAME_VIEWS
from stemline.simulate.belt import BeltVideo
from stemline.simulate.belt_backdrop import BELT_LENGTH
from stemline.simulate.belt_scenes import RATE_HZ
from stemline.simulate.shift import ShiftSettings, simulate_shift

FIRST_SEED = 7000  # the counter was developed on lower seeds
LESSONS = {"one picture": (0,), "three angles": (0, 120, 240)}
SHIFT_PARTS = 250
LOOP_FRAMES = 384  # one turn of the belt, at 8 px a frame


def count(parts, frames):
    counter = sl.Counter(parts)
    return [event for frame in frames for event in counter.update(frame).events] + counter.finish()


def teach(shift, angles_deg=(0,)):
    shown = {name: [shift.example(name, angle)[1:] for angle in angles_deg] for name, *_ in shift.examples}
    return [sl.Part.teach(*zip(*examples, strict=True), name=name) for name, examples in shown.items()]


def real():
    plugs, mixed = (DATA / "parts/belt" / name for name in ("plugs.mp4", "mixed.mp4"))
    frame = next(frame for index, frame in enumerate(sl.open_recording(plugs)) if index == 280)
    plug, rows = sl.Part.teach([frame.left], [sl.Box(465, 165, 265, 152)]), []
    for path, truth in ((plugs, "3 plugs, 1 cone"), (mixed, "0 plugs, 7 other items")):
        frames = list(sl.open_recording(path))
        backward = [sl.Frame(shown.left, None, frame.time_s) for shown, frame in zip(frames[::-1], frames, strict=True)]
        for played, these in (("as it is", frames), ("every 10th frame", frames[::10]), ("backward", backward)):
            sorts = [event.event for event in count(plug, these)]
            rows.append([path.name, truth, played, *map(sorts.count, ("count", "unknown", "reversal", "doubt"))])
    header = ["video", "what crosses (model-counted)", "played", "counts", "unknowns", "reversals", "doubts"]
    table("Real belts, with the plug taught from one box and default settings", header, rows)


def one_shift(seed):
    cv2.setNumThreads(1)
    load = {"parts": SHIFT_PARTS, "kinds": 1 + seed % 2, "strangers": 10, "spacing": (56, 64, 80)[seed % 3]}
    shift = simulate_shift(ShiftSettings(seed=seed, speed=(300, 400, 500, 350, 450)[seed % 5], **load))
    video = shift.video
    counters, events = [sl.Counter(teach(shift, angles_deg)) for angles_deg in LESSONS.values()], [[] for _ in LESSONS]
    for index, time_s in enumerate(video.times_s):
        frame = sl.Frame(video.image(index), None, time_s)
        for counter, told in zip(counters, events, strict=True):
            told += counter.update(frame).events
    scores, kinds = [], list(shift.parts.values())
    for counter, told in zip(counters, events, strict=True):
        score = shift.score(told + counter.finish())
        scores.append([*score, sum(abs(total - kinds.count(kind)) for kind, total in counter.totals.items())])
    return scores


def simulated(parts=10_000, first_seed=FIRST_SEED):
    seeds = np.arange(max(parts // SHIFT_PARTS, 1)) + first_seed
    with multiprocessing.get_context("spawn").Pool(core_count()) as pool:
        by_lesson = np.array(pool.map(one_shift, seeds.tolist(), chunksize=1)).transpose(1, 0, 2)
    header = ["taught from", "parts", "missed", "counted in excess", "strangers", "of them unreported"]
    header += ["false unknowns", "doubtful", "doubts", "totals off by", "shifts with 10 or more wrong"]
    rows = []
    for lesson, scores in zip(LESSONS, by_lesson, strict=True):
        rows.append([lesson, *scores.sum(axis=0), f"{np.sum(scores[:, 1] + scores[:, 2] >= 10)} of {len(seeds)}"])
    table("Simulated shifts with stops, jitter, reversals, arms, touching parts and drops (target: 1)", header, rows)


def loop(size):
    """Frames of one turn of the belt with ten parts in view, whose end joins their start, and the parts in a turn."""
    view = size[0] * 480 / size[1]
    calm = {"strangers": 0, "stops": False, "arms": False, "drops": False, "width_px": size[0], "height_px": size[1]}
    shift = simulate_shift(
        ShiftSettings(seed=FIRST_SEED, parts=round(10 * BELT_LENGTH / view), spacing=view / 10, **calm)
    )
    line, first = shift.video.line, min(rider.x for rider in shift.video.line.riders)
    turn = [rider._replace(x=rider.x - first) for rider in line.riders if rider.x - first < BELT_LENGTH - 95]
    riders = [rider._replace(x=rider.x + lap * BELT_LENGTH) for rider in turn for lap in (-2, -1, 0)]
    line = replace(line, riders=riders, travel=lambda time_s: time_s * RATE_HZ * BELT_LENGTH / LOOP_FRAMES)
    video = BeltVideo(line, np.arange(LOOP_FRAMES) / RATE_HZ, size)
    return shift, [video.image(index) for index in range(LOOP_FRAMES)], len(turn)


def stock_count(example, images):
    """Phase correlation for the belt, a rotated `matchTemplate` on keyframes as far apart as ours, and the nearest."""
    left, top, right, bottom = example.box.as_xyxy()
    templates = RotatedTemplates(as_grey(example.image)[top:bottom, left:right], 0.6)
    height, width = images[0].shape[:2]
    before, travel, searched, waiting, counted = None, 0, -np.inf, [], []
    for image in images:
        belt = as_grey(image[height // 4 : -height // 4])  # it is told where the belt is, and which way it runs
        now = np.float32(cv2.resize(belt, None, fx=160 / width, fy=160 / width, interpolation=cv2.INTER_AREA))
        travel += 0 if before is None else cv2.phaseCorrelate(before, now)[0][0] * width / 160
        before = now
        if travel - searched > KEYFRAME_VIEWS * width:
            searched, places = travel, [complex(x - travel, y) for x, y, *_ in templates.locate(image)]
            for place in places:
                if place.real + travel > width / 2 and any(
                    abs(place - other) < templates.apart_px for other in waiting
                ):
                    counted.append(place)
                    waiting = [other for other in waiting if abs(place - other) >= templates.apart_px]
            waiting = waiting[-60:] + [place for place in places if place.real + travel <= width / 2]
    return len(counted)


def speed():
    rows = []
    for size in ((640, 480), (1280, 720)):
        shift, images, crossing = loop(size)
        parts, frames = teach(shift), [sl.Frame(image, None, n / RATE_HZ) for n, image in enumerate(images)]
        runs = [
            lambda parts=parts, frames=frames: sum(event.change for event in count(parts, frames)),
            lambda shift=shift, images=images: stock_count(shift.examples[0], images),
        ]
        ours, theirs = len(frames) / race(runs, 5)
        rows.append([size_text(size), crossing, *(run() for run in runs), f"{ours:.0f}", f"{theirs:.0f}"])
        rows[-1].append(f"{ours / theirs:.1f}")
    header = ["frame", "parts", "counted", "by the stock pipeline", "frames/s", "stock frames/s", "times as fast"]
    table("Counting without decoding, ten parts in view, 200 px/s at VGA (simulated; target 500)", header, rows)


def memory(frames=1_000_000):
    shift, images, crossing = loop((640, 480))
    counter, rows, start = sl.Counter(teach(shift)), [], time.perf_counter()
    marks = {LOOP_FRAMES * -(-frames // LOOP_FRAMES // part) for part in (100, 10, 2, 1)}
    for index in range(max(marks) + 1):
        counter.update(images[index % LOOP_FRAMES], index / RATE_HZ)
        if index in marks:
            megabytes = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
            rate = index / (time.perf_counter() - start)
            truth = crossing * index // LOOP_FRAMES
            rows.append([index, truth, sum(counter.totals.values()), f"{megabytes:.1f}", f"{rate:.0f}"])
    header = ["frames", "parts", "counted", "MB, with the loop's 354", "frames/s"]
    table("One Counter on a loop of frames (simulated)", header, rows)


def main(tables=("real", "simulated", "speed"), parts=10_000, frames=1_000_000, seed=FIRST_SEED):
    if "real" in tables and DATA.is_dir():
        real()
    if "simulated" in tables:
        simulated(parts, seed)
    if "speed" in tables:
        speed()
    if "memory" in tables:
        memory(frames)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=["real", "simulated", "speed", "memory"])
    parser.add_argument("--parts", type=int, default=10_000, help="how many to simulate")
    parser.add_argument("--seed", type=int, default=FIRST_SEED, help="of the first simulated shift")
    parser.add_argument("--frames", type=int, default=1_000_000, help="of the run for memory, which takes half an hour")
    main(**vars(parser.parse_args()))
