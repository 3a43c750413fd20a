"""Teaching and locating rigid parts: counts, poses, and speed beside OpenCV's `matchTemplate`."""

import json
import math
import time
from typing import NamedTuple

import cv2
import numpy as np
from common import DATA, WORK, fresh, race, stemline, table
from rotated_templates import RotatedTemplates
from scipy import ndimage

import stemline as sl
from stemline.core.frame import as_grey, size_of, size_text
from stemline.io.images import read_image
from stemline.simulate.belt import BeltVideo, Line, Placed
from stemline.simulate.belt_backdrop import make_conveyor
from stemline.simulate.belt_camera import Camera
from stemline.simulate.belt_parts import KINDS, make_part

COUNTS = {"leds": 36, "carriers": 15, "circlips": 3}
WARPS, NOISE_SD = 30, 5
THRESHOLDS = (0.9, 0.8, 0.7, 0.6, 0.5)
SEED = 4100  # of parts and belts that nothing was tuned on


class Trial(NamedTuple):
    """For each image, `truths` holds the whole parts' (N, 2) centres, and `fields` the corners of their area."""

    name: str
    taught: np.ndarray
    box: sl.Box
    images: list[np.ndarray]
    truths: list[np.ndarray]
    fields: list[np.ndarray]


def files_of(name):
    return DATA / "parts" / name / "part.png", next((DATA / "parts" / name).glob("scene.*"))


def teach(crop, **search):
    return sl.Part.teach([crop], [sl.Box(0, 0, *size_of(crop))], search=sl.SearchSettings(**search))


def field_of(image, box):
    """A part whose centre is outside it may be cut, and is neither right nor wrong."""
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    return np.float32(corners * np.subtract(size_of(image), box[2:]) + np.divide(box[2:], 2))


def timed(run, *arguments):
    start = time.perf_counter()
    return run(*arguments), time.perf_counter() - start


def counts():
    folder, rows = fresh(WORK / "locating"), []
    stemline("teach", files_of("circlips")[0], "--out", folder / "warm.part")
    for name, count in COUNTS.items():
        (crop, scene), path = files_of(name), folder / f"{name}.part"
        _, teach_s = timed(stemline, "teach", crop, "--out", path)
        printed, command_s = timed(stemline, "locate", path, scene)
        scores = [json.loads(line)["score"] for line in printed.splitlines()]
        part, image = sl.load_part(path), read_image(scene)
        further = round(3e8 / image.size)  # enough to outweigh how the start varies
        further_s = (timed(stemline, "locate", path, *[scene] * (1 + further))[1] - command_s) / further
        (python_s,) = race([lambda: part.locate(image)], 7)  # noqa: B023
        found = [len(part.locate(image)), len(scores), f"{min(scores, default=0):.2f}"]
        times = [f"{1000 * python_s:.1f}", f"{1000 * further_s:.1f}", f"{command_s:.1f}", f"{teach_s:.1f}"]
        rows.append([name, size_text(size_of(image)), count, *found, *times])
    header = ["scene", "size", "parts", "found in Python", "by the command", "lowest score", "Python, ms"]
    header += ["command, ms a further image", "whole command, s", "`teach`, s"]
    table("Real scenes, with default settings", header, rows)


def warped(crop, rng, scales):
    """The crop on a plain ground under other light, by SciPy's cubic splines; and its x, y, angle and scale."""
    scale, angle = rng.uniform(*scales), rng.uniform(-np.pi, np.pi)
    side = round(1.25 * math.hypot(*crop.shape))
    x, y = side / 2 + rng.uniform(-8, 8, 2)
    matrix = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) / scale  # of (row, column)
    offset = (np.array(crop.shape) - 1) / 2 - matrix @ (y, x)
    ground = np.median([*crop[[0, -1]].flat, *crop[:, [0, -1]].flat])
    image = ndimage.affine_transform(crop, matrix, offset, (side, side), float, mode="grid-constant", cval=ground)
    image = rng.uniform(0.6, 0.9) * image + 15 + rng.normal(0, NOISE_SD, image.shape)
    return np.rint(image).clip(0, 255).astype(np.uint8), (x, y, np.degrees(angle), scale)


def poses():
    rows = []
    for name in COUNTS:
        crop = read_image(files_of(name)[0])
        for low, high in ((1, 1), (0.85, 1.15)):
            part, rng, errors = teach(crop, min_scale=low, max_scale=high), np.random.default_rng(SEED), []
            for image, (x, y, angle, scale) in (warped(crop, rng, (low, high)) for _ in range(WARPS)):
                if len(matches := part.locate(image)) == 1:
                    turn = math.remainder(matches[0].angle_deg - angle, 360)
                    errors.append((math.dist(matches[0][:2], (x, y)), turn, 100 * (matches[0].scale / scale - 1)))
            rms = np.sqrt(np.square(errors).mean(axis=0))
            scales = "1" if low == high else f"{low} to {high}"
            rows.append([name, scales, f"{len(errors)} of {WARPS}", *(f"{error:.3f}" for error in rms)])
    title = f"Pose of real parts, warped to any angle under other light, with noise of {NOISE_SD} grey levels"
    table(title, ["part", "scales", "found", "RMS px (target 0.1)", "RMS degrees (0.1)", "RMS scale, %"], rows)


def large():
    crop, image = map(read_image, files_of("carriers"))
    part, peer = teach(crop), RotatedTemplates(crop, 0.85)
    contenders = {
        "one `matchTemplate` call, at one angle": lambda: cv2.matchTemplate(image, crop, cv2.TM_CCOEFF_NORMED),
        f"rotated `matchTemplate`, which finds {len(peer.locate(image))}": lambda: peer.locate(image),
        f"`Part.locate` (target 0.75), which finds {len(part.locate(image))}": lambda: part.locate(image),
    }
    times_s = race(list(contenders.values()), 5)
    rows = [[name, f"{1000 * s:.0f}", f"{s / times_s[0]:.2f}"] for name, s in zip(contenders, times_s, strict=True)]
    table("Any-angle search of carriers, 12 MP", ["method", "ms", "of the one call"], rows)


def real_trial(name, shrink):
    """The scene made small, as it is and turned. The truth is where the right count was found at full size."""
    crop, scene = map(read_image, files_of(name))
    places = (np.array([match[:2] for match in teach(crop).locate(scene)]) + 0.5) / shrink - 0.5
    assert len(places) == COUNTS[name]
    crop, scene = (cv2.resize(one, None, None, 1 / shrink, 1 / shrink, cv2.INTER_AREA) for one in (crop, scene))
    box, size = sl.Box(0, 0, *size_of(crop)), np.array(size_of(scene))
    images, truths, fields = [scene], [places], [field_of(scene, box)]
    for angle in (33, -112):
        turn = cv2.getRotationMatrix2D(size / 2, angle, 1)
        extent = np.ceil(np.abs(turn[:, :2]) @ size).astype(int)
        turn[:, 2] += (extent - size) / 2
        images.append(cv2.warpAffine(scene, turn, extent, borderValue=float(np.median(scene))))
        truths.append(cv2.transform(places[None], turn)[0])
        fields.append(cv2.transform(fields[0][None], turn)[0])
    return Trial(f"real {name}, {size_text(size_of(scene))}", crop, box, images, truths, fields)


def simulated_trial(kind, seed):
    """Eight parts at any angle among four of other kinds, taught from another picture."""
    rng = np.random.default_rng(seed)
    conveyor, shape = make_conveyor(rng, (340, 260), 230), make_part(kind, seed)
    others = [make_part(other, seed + 1) for other in KINDS if other != kind]

    def shoot(riders):
        line = Line(conveyor, lambda _: 0, riders, camera=lambda _: Camera(defocus_px=0.8, noise_sd=4))
        return BeltVideo(line, np.zeros(1), seed=int(rng.integers(2**31)))[0]

    first = shoot([Placed(shape, 0, 0, part_id=0)])
    left, top, right, bottom = np.rint(first.parts[0].box.as_xyxy()).astype(int).tolist()
    box = sl.Box.from_xyxy(left - 3, top - 3, right + 3, bottom + 3)
    offset = np.array([[(left + right - 1) / 2 - first.parts[0].x_px, (top + bottom - 1) / 2 - first.parts[0].y_px]])
    images, truths = [], []
    for _ in range(3):
        spots = rng.permutation([(x, y) for x in (-222, -74, 74, 222) for y in (-145, 0, 145)]) + rng.uniform(
            -18, 18, (12, 2)
        )
        riders = [Placed(shape, *spot, rng.uniform(0, 360), part_id=number) for number, spot in enumerate(spots[:8])]
        frame = shoot(
            riders + [Placed(other, *spot, rng.uniform(0, 360)) for other, spot in zip(others, spots[8:], strict=False)]
        )
        images.append(frame.image)
        truths.append(np.vstack([sl.Match(*true[1:5], 1, kind).place(offset) for true in frame.parts.values()]))
    return Trial(f"simulated {kind}, 640x480", first.image, box, images, truths, [field_of(first.image, box)] * 3)


def tally(locate, trial):
    """The parts found, to a tenth of their size, and the matches that are none."""
    found = wrong = 0
    for image, truth, field in zip(trial.images, trial.truths, trial.fields, strict=True):
        places = np.reshape([match[:2] for match in locate(image)], (-1, 2))
        near = np.linalg.norm(places[:, None] - truth, axis=2) < 0.1 * max(trial.box[2:])
        judged = near.any(axis=1) | np.array([cv2.pointPolygonTest(field, place, False) > 0 for place in places], bool)
        found, wrong = found + near.any(axis=0).sum(), wrong + judged.sum() - near.any(axis=0).sum()
    return found, wrong


def compare(trial):
    """The baseline gets the threshold that suits each trial best. Teaching sets its own."""
    left, top, right, bottom = trial.box.as_xyxy()
    part, template = sl.Part.teach([trial.taught], [trial.box]), as_grey(trial.taught)[top:bottom, left:right]
    peers = {peer: tally(peer.locate, trial) for peer in (RotatedTemplates(template, least) for least in THRESHOLDS)}
    peer = max(peers, key=lambda peer: peers[peer][0] - peers[peer][1])
    searches = [lambda finder=finder: [finder.locate(image) for image in trial.images] for finder in (part, peer)]
    ours_ms, theirs_ms = 1000 * race(searches, 5) / len(trial.images)
    found = (f"{right} ({wrong})" for right, wrong in (tally(part.locate, trial), peers[peer]))
    times = [f"{ours_ms:.1f}", f"{theirs_ms:.1f}", f"{theirs_ms / ours_ms:.1f}"]
    return [trial.name, sum(map(len, trial.truths)), *found, peer.min_score, *times]


def small():
    trials = [simulated_trial(kind, seed) for seed, kind in enumerate(KINDS, SEED)]
    if DATA.is_dir():
        trials[:0] = [real_trial(*each) for each in (("circlips", 1), ("leds", 2.5), ("carriers", 6.4))]
    header = ["images", "parts", "found (false)", "baseline's", "its threshold", "ms", "baseline's ms", "times as fast"]
    table("Small images beside a coarse-to-fine rotated `matchTemplate` (target 2x)", header, map(compare, trials))


def main():
    if DATA.is_dir():
        counts()
        poses()
        large()
    small()


if __name__ == "__main__":
    main()
