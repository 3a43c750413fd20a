"""What others' libraries do with the files of `inputs`, in the current folder. Each gives the function to be timed."""

import sqlite3
from contextlib import closing
from pathlib import Path

import av
import cv2
import numpy as np
from rotated_templates import RotatedTemplates
from stereo import sgbm
from stock import captured, stock_detector, stock_survey
from stock_calibration import stock_calibration

import stemline as sl


def decoding(patterns):
    """Merely reading those files into arrays or rows."""

    def read(path):
        if path.suffix == ".mp4":
            with av.open(path) as container:
                container.streams.video[0].thread_type = "AUTO"
                for frame in container.decode(video=0):
                    frame.to_ndarray(format="bgr24")
        elif path.suffix == ".db":
            with closing(sqlite3.connect(path)) as log:
                log.execute("SELECT * FROM events").fetchall()
        elif path.suffix in (".csv", ".txt"):
            np.loadtxt(path, object, delimiter=",")
        else:
            cv2.imread(path)

    paths = [path for pattern in patterns.split() for path in Path().glob(pattern)]
    return lambda: [read(path) for path in paths]


def darknet_19():
    from stock_network import darknet_file

    detect = stock_detector(darknet_file())
    detect(cv2.imread("left.jpg"))
    return lambda: detect(cv2.imread("left.jpg"))


def opencv_sgbm():
    return lambda: sgbm(128).compute(*(cv2.imread(name, cv2.IMREAD_GRAYSCALE) for name in ("left.jpg", "right.jpg")))


def opencv_capture():
    return lambda: sum(1 for _ in captured("walk.mp4"))


def stock_odometry():
    rig = sl.load_rig("walk.yml")
    return lambda: stock_survey("walk.mp4", rig.rectification(rig.size).pinhole)


def opencv_calibration():
    return lambda: stock_calibration("boards", 9, 6, 30)


def opencv_csrt():
    def follow():
        images, tracker = captured("object.mp4"), cv2.TrackerCSRT.create()
        tracker.init(next(images), (60, 120, 64, 64))
        return [tracker.update(image) for image in images]

    return follow


def rotated_templates():
    templates = RotatedTemplates(cv2.imread("part.png", cv2.IMREAD_GRAYSCALE), 0.6)
    return lambda: templates.locate(cv2.imread("still.png"))


def stock_counting():
    from counting import stock_count

    from stemline.simulate.shift import Example

    image = cv2.imread("part.png")
    example = Example("part", image, sl.Box(0, 0, *image.shape[1::-1]))
    return lambda: stock_count(example, list(captured("belt.mp4")))
