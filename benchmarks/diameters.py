"""Diameters and basal area on the simulated walks, with a sound rig and with faulty ones; and real single shots."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import treevision
from common import DATA, WORK, race, table
from rigs import MISTIMED, knocked, mistimed_walk
from walks import WALKS, walk

import stemline as sl
from stemline.jobs.scores import score
from stemline.jobs.survey import run_survey

HEADER = [
    *("walk", "clear stems measured", "measured trees real", "bias cm", "RMSE cm", "within 2 sd %", "median sd cm"),
    *("seen m2", "basal area error %"),
]


def surveyed(folder):
    with tempfile.TemporaryDirectory() as out:
        run_survey(sl.open_recording(folder), Path(out), sl.SurveySettings())
        return score(Path(out), folder, with_tracks=False)


def knocked_walk(name):
    """The same walk with its right camera turned by 0.1 degree in yaw and in pitch."""
    folder, recording = WORK / "walks" / f"{name}-knocked", sl.open_recording(walk(name))
    if not (folder / "rig.yml").exists():
        (folder / "right").mkdir(parents=True, exist_ok=True)
        for index, frame in enumerate(recording):
            cv2.imwrite(str(folder / f"right/{index:06}.jpg"), knocked(frame, recording.rig, 0.1).right)
        for part in ("left", "truth", "times.txt", "rig.yml"):
            (folder / part).symlink_to(walk(name) / part)
    return folder


def row(name, scores):
    """Several walks are pooled by their stems, and their basal areas by area."""

    def total(key):
        return sum(s[key] for s in scores)

    def mean(key, weight="stems_clear_measured", power=1):
        return np.average([s[key] ** power for s in scores], weights=[s[weight] for s in scores])

    basal = mean("basal_area_m2_ha", "seen_area_m2") / mean("true_basal_area_m2_ha", "seen_area_m2")
    return [
        name,
        f"{total('stems_clear_measured')} of {total('stems_clear')}",
        f"{total('trees_measured_real')} of {total('trees_measured')}",
        f"{mean('dbh_bias_cm'):+.2f}",
        f"{mean('dbh_rmse_cm', power=2) ** 0.5:.2f}",
        f"{100 * mean('dbh_within_2sd'):.0f}",
        f"{np.median([s['dbh_sd_median_cm'] for s in scores]):.2f}",
        f"{total('seen_area_m2'):.0f}",
        f"{100 * (basal - 1):+.1f}",
    ]


def rows():
    sound = {name: surveyed(walk(name)) for name in WALKS}
    yield from (row(name, [scores]) for name, scores in sound.items())
    yield row("**those five**", list(sound.values()))
    yield row("the five, knocked", [surveyed(knocked_walk(name)) for name in WALKS])
    yield from (row(f"dense, {fault}", [surveyed(mistimed_walk(fault))]) for fault in MISTIMED)
    yield row("long", [surveyed(walk("long"))])


def shot_times():
    """Beside OpenCV's matcher alone, which is the least that any stock way to measure a shot takes."""
    recording = sl.open_recording(walk("dense"))
    shots = [(next(iter(recording)), recording.rig, 128)]
    if DATA.is_dir():
        left, right = (cv2.imread(str(treevision.FOLDER / side / "T01.jpg")) for side in ("left", "right"))
        shots.append((sl.Frame(left, right, 0), sl.load_rig(treevision.FOLDER / "stereo_trunks.yml", unit="mm"), 256))
    for frame, rig, reach in shots:
        peer = cv2.StereoSGBM_create(0, reach, 3, 72, 288, 1, 15, 5, 50, 2, cv2.STEREO_SGBM_MODE_SGBM_3WAY)
        greys = [cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in (frame.left, frame.right)]
        runs = [lambda f=frame, r=rig: sl.measure(f.left, f.right, r), lambda p=peer, g=greys: p.compute(*g)]
        yield ["x".join(map(str, greys[0].shape[::-1])), *(f"{1000 * s:.0f}" for s in race(runs, rounds=9))]


def main():
    table("Diameters (simulated)", HEADER, rows())
    if DATA.is_dir():
        treevision.main()
    table("One shot", ["image", "`measure` ms", "SGBM alone ms"], shot_times())


if __name__ == "__main__":
    main()
