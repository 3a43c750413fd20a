"""How fast each layout is read, beside the plain loop that one would write for it."""

import sys

import cv2
import numpy as np
from common import ROOT, WORK, fresh, race, table
from rosbags.highlevel import AnyReader

import stemline as sl
from stemline.jobs.simulation import write_walk
from stemline.simulate.settings import WalkSettings
from stemline.simulate.walk import Walk

sys.path.append(str(ROOT / "tests"))
import layouts

FRAMES = 120


def plain_folders(path):
    for files in zip(
        *(sorted(folder.rglob("*.png")) for folder in sorted(path.iterdir()) if folder.is_dir()), strict=True
    ):
        images = [cv2.imread(str(file), cv2.IMREAD_UNCHANGED) for file in files]
        yield [image / np.float32(1000) if image.dtype == np.uint16 else image for image in images]


def plain_video(path, start=0):
    capture = cv2.VideoCapture(str(path))
    capture.set(cv2.CAP_PROP_POS_FRAMES, start)
    while (image := capture.read()[1]) is not None:
        yield [np.ascontiguousarray(half) for half in np.hsplit(image, 2)]


def plain_bag(path):
    """It pairs nothing, and builds no rig."""
    with AnyReader([path]) as reader:
        for connection, _, content in reader.messages([one for one in reader.connections if "Image" in one.msgtype]):
            message = reader.deserialize(content, connection.msgtype)
            if hasattr(message, "format"):
                yield cv2.imdecode(message.data, cv2.IMREAD_COLOR)
            else:
                yield message.data.reshape(message.height, message.width, -1).copy()


def row(name, path, peer, read_plainly, start=0):
    def use_up(items):
        return sum(1 for _ in items)

    ours_s, peer_s = race([lambda: use_up(sl.open_recording(path, start=start)), lambda: use_up(read_plainly(path))], 5)
    count = FRAMES - start
    return name, f"{count / ours_s:.0f}", peer, f"{count / peer_s:.0f}", f"{peer_s / ours_s:.2f}"


def main():
    folder, walk = fresh(WORK / "reading"), Walk(WalkSettings(seed=1, frames=FRAMES))
    write_walk(walk, folder / "walk")
    frames, rig = list(sl.open_recording(folder / "walk")), walk.rig
    disparities = (sl.disparity(frame.left, frame.right) for frame in frames)
    with_depth = [
        sl.Frame(frame.left, None, frame.time_s, rig.stated.depth_m(np.maximum(disparity, 1)))
        for frame, disparity in zip(frames, disparities, strict=True)
    ]
    video = layouts.write_stereo_video(frames, rig, folder / "walk.mp4", crf="23", preset="veryfast", g="30")
    cases = [
        ("left and right PNG", layouts.write_folders(frames, rig, folder / "pairs"), "cv2.imread", plain_folders),
        ("EuRoC", layouts.write_euroc(frames, rig, folder / "euroc") / "mav0", "cv2.imread", plain_folders),
        ("colour and depth", layouts.write_folders(with_depth, rig, folder / "rgbd"), "cv2.imread", plain_folders),
        ("side-by-side H.264", video, "cv2.VideoCapture", plain_video),
        ("its last 20 frames", video, "cv2.VideoCapture", lambda path: plain_video(path, FRAMES - 20), FRAMES - 20),
        ("ROS 2 bag, raw", layouts.write_bag(frames, rig, folder / "raw"), "rosbags", plain_bag),
        ("ROS 1 bag, JPEG", layouts.write_bag(frames, rig, folder / "jpeg.bag", jpeg=True), "rosbags", plain_bag),
    ]
    table(
        f"Reading {FRAMES} simulated VGA frames, opening included",
        ["layout", "frames/s", "peer", "peer's frames/s", "speed-up"],
        (row(*case) for case in cases),
    )


if __name__ == "__main__":
    main()
