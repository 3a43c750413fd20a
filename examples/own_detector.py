"""Gives lasting ids to what your own detector finds. Here that is anything bright on a dark ground.

python examples/own_detector.py VIDEO_OR_FOLDER
"""

import sys

import cv2
import numpy as np

import stemline as sl

SMALLEST_PX2 = 100


def detect(image: np.ndarray) -> sl.Detections:
    """Put your model here. From supervision's detections, return sl.Detections.from_supervision(them)."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.ndim == 3 else image
    blobs = cv2.connectedComponentsWithStats((grey > 128).astype(np.uint8))[2][1:]
    return sl.Detections([(x, y, x + width, y + height) for x, y, width, height, area in blobs if area >= SMALLEST_PX2])


tracker = sl.Tracker()
print("frame,track_id,x,y,width,height,state")
for number, frame in enumerate(sl.open_recording(sys.argv[1])):
    for track in tracker.update(detect(frame.left)):
        if track.confirmed:
            print(number, track.track_id, *(f"{side:.1f}" for side in track.box), track.state, sep=",")
