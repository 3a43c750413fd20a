"""Surveys with frames that you fetch yourself: here by OpenCV, from a stereo camera that sends its views side by side.

python examples/own_camera.py CAMERA_NUMBER_OR_VIDEO RIG
"""

import sys
import time
from contextlib import suppress

import cv2
import numpy as np

import stemline as sl

source, rig = sys.argv[1], sl.load_rig(sys.argv[2])
is_live = source.isdigit()
camera = cv2.VideoCapture(int(source) if is_live else source)
if not camera.isOpened():
    sys.exit(f"OpenCV cannot open {source}.")


def grab() -> sl.Frame | None:
    has_frame, image = camera.read()
    if not has_frame:
        return None
    left, right = np.hsplit(image, 2)
    return sl.Frame(left, right, time.monotonic() if is_live else camera.get(cv2.CAP_PROP_POS_MSEC) / 1000)


survey = sl.Survey(rig)
with suppress(KeyboardInterrupt):
    # A camera waits for nobody, so its newest frame is taken. Of a video, every one is.
    for frame in sl.NewestFrames(grab) if is_live else iter(grab, None):
        survey.update(frame)
print("tree_id,x_m,y_m,dbh_cm")
for tree in survey.trees():
    print(f"{tree.tree_id},{tree.x_m:.2f},{tree.y_m:.2f},{'' if tree.dbh_cm is None else round(tree.dbh_cm, 1)}")
