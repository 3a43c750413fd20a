"""`calibrate` beside OpenCV's stock recipe, on real boards and on rendered ones with exact truth."""

import subprocess
import sys
from itertools import pairwise

import av
import cv2
import numpy as np
from common import DATA, ROOT, WORK, fresh, race, stemline, table
from stock_calibration import stock_calibration

import stemline as sl

sys.path.append(str(ROOT / "tests"))
from studio import SQUARE_MM, Camera, Studio

# The inner corners, the square in mm, and the published left focal length and baseline.
REAL = {
    "bumblebee2": ((4, 6), 30, (524.61, 0.12005)),
    "opencv": ((9, 6), 30, None),
    "sourishg": ((9, 6), 24.23, None),
}


def write_stills(folder, pairs):
    for number, pair in enumerate(pairs):
        for side, image in zip(("left", "right"), pair, strict=True):
            cv2.imwrite(str(folder / f"{side}{number:02}.jpg"), image)
    return folder


def write_film(path, studio, seconds):
    """Side by side at 30 frames/s, with a keyframe each second. The board rests for 2 s, and takes 0.5 s to move on."""
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", 30, options={"preset": "veryfast", "crf": "20", "g": "30"})
        stream.width, stream.height = 2 * studio.left.size[0], studio.left.size[1]
        for here, there in pairwise(studio.poses(round(seconds / 2.5) + 1)):
            way = (here.inverse() @ there).as_rotvec()
            for step in range(75):
                if step == 0 or step >= 60:
                    share = max(step - 59, 0) / 16
                    turn = (here @ sl.Pose.from_rotvec(share * way)).rotation
                    pose = sl.Pose(turn, here.translation + share * (there.translation - here.translation))
                    image = np.hstack(studio.shoot(pose, 3 if share else 0.8))
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="gray")))
        container.mux(stream.encode())
    return path


def rendered_inputs(folder):
    def truth(studio):
        return (9, 6), SQUARE_MM, (studio.left.matrix[0, 0], studio.right_from_left.distance_m)

    small, large = Studio(), Studio(left=Camera(1500, size=(1920, 1080)))
    pairs = [large.shoot(pose, 1.2) for pose in large.poses(20, width=(0.25, 0.45))]
    yield "20 pairs, 1080p", write_stills(fresh(folder / "large"), pairs), *truth(large)
    rng = np.random.default_rng(0)
    clutter = [cv2.resize(rng.integers(0, 255, (40, 53), np.uint8), small.left.size) for _ in range(20)]
    pairs = [*map(small.shoot, small.poses(15)), *zip(clutter, clutter, strict=True)]
    yield "15 pairs, and 20 with no board", write_stills(fresh(folder / "mixed"), pairs), *truth(small)
    filmed = Studio(left=Camera(1000, size=(1280, 720)))
    yield "a minute of 2560x720 video", write_film(folder / "film.mp4", filmed, 60), *truth(filmed)


def compare(name, path, board, square_mm, truth, rounds):
    found = sl.calibrate(path, square_mm=square_mm)
    ours = found.rms_all_px, found.rig.left.matrix[0, 0], found.rig.baseline_m
    accuracy = [name, f"{truth[0]:.2f}, {1000 * truth[1]:.2f}" if truth else ""]
    for rms_px, focal_px, baseline_m in (ours, stock_calibration(path, *board, square_mm)):
        accuracy += [f"{focal_px:.2f}, {1000 * baseline_m:.2f}", f"{rms_px:.3f}"]
    script = [sys.executable, ROOT / "benchmarks/stock_calibration.py", path, *map(str, (*board, square_mm))]
    calls = [lambda: sl.calibrate(path, square_mm=square_mm), lambda: stock_calibration(path, *board, square_mm)]
    commands = [
        lambda: stemline("calibrate", path, "--square-mm", square_mm, "--out", WORK / "rig.yml", "--overwrite"),
        lambda: subprocess.run(script, check=True, capture_output=True),
    ]
    speed = [name]
    for ours_s, stock_s in (race(calls, rounds), race(commands, min(rounds, 3))):
        speed += [f"{ours_s:.3f}", f"{stock_s:.3f}", f"{stock_s / ours_s:.1f}"]
    return [*accuracy, f"{found.row_rms_px:.3f}"], speed


def main():
    real = REAL if DATA.is_dir() else {}
    rows = [compare(f"{name} (real)", DATA / "stereo/chessboards" / name, *real[name], 9) for name in real]
    rows += [compare(f"{name} (rendered)", *rest, 3) for name, *rest in rendered_inputs(fresh(WORK / "calibrating"))]
    accuracy, speed = zip(*rows, strict=True)
    header = ["true or published", "ours", "RMS px", "OpenCV", "its RMS px", "our rows, px"]
    table("Calibration: left focal length in px, and baseline in mm", ["views", *header], accuracy)
    header = ["call, s", "OpenCV, s", "speed-up", "command, s", "OpenCV script, s", "speed-up"]
    table("Calibration: time from the files", ["views", *header], speed)


if __name__ == "__main__":
    main()
