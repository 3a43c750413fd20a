"""Stems listed and identities kept, beside ByteTrack and Norfair, which get our detections on every frame."""

import sys
import tempfile
from pathlib import Path

import norfair
import numpy as np
import supervision
from common import table
from norfair.camera_motion import MotionEstimator
from trackers import ByteTrackTracker
from walks import WALKS, walk

import stemline as sl
from stemline.io.sequences import TRACK_ROW, read_tracks
from stemline.jobs.scores import score
from stemline.jobs.survey import run_survey
from stemline.scoring.tracks import score_tracks

RATE_HZ = 10


def survey(folder, method):
    with tempfile.TemporaryDirectory() as out:
        run_survey(sl.open_recording(folder), Path(out), sl.SurveySettings(method=method))
        return score(Path(out), folder)


def peers(folder):
    """ByteTrack gets the weak detections too, which its second stage is for."""
    detector, motion = sl.StemDetector(min_confidence=0.1), MotionEstimator()
    byte = ByteTrackTracker(
        frame_rate=RATE_HZ, lost_track_buffer=90, track_activation_threshold=0.6, high_conf_det_threshold=0.5
    )
    nor = norfair.Tracker("iou", 0.8, hit_counter_max=30, initialization_delay=2)
    byte_rows, nor_rows = [], []
    for index, frame in enumerate(sl.open_recording(folder)):
        found = detector.detect(frame.left)
        tracked = byte.update(supervision.Detections(found.xyxy, confidence=found.confidence, class_id=found.class_id))
        byte_rows += [_row(index, i, box) for i, box in zip(tracked.tracker_id, tracked.xyxy, strict=True) if i >= 0]
        sure = [norfair.Detection(box.reshape(2, 2), data=index) for box in found.xyxy[found.confidence >= 0.5]]
        for thing in nor.update(sure, coord_transformations=motion.update(frame.left)):
            if thing.last_detection.data == index:
                nor_rows.append(_row(index, thing.id, thing.last_detection.points.ravel()))
    truth = read_tracks(folder / "truth/tracks.txt")
    return [score_tracks(np.array(rows, TRACK_ROW), truth) for rows in (byte_rows, nor_rows)]


def _row(frame, track_id, xyxy):
    return frame, track_id, sl.Box.from_xyxy(*xyxy), 1


def main(folders=()):
    results = {
        folder.name: [survey(folder, "landmarks"), survey(folder, "paper"), *peers(folder)]
        for folder in folders or map(walk, WALKS)
    }
    table(
        "Identity (simulated): IDF1 / HOTA / id switches",
        ["walk", "default", "--method paper", "ByteTrack", "Norfair"],
        (
            [name, *(f"{s['idf1']:.3f} / {s['hota']:.3f} / {s['id_switches']}" for s in row)]
            for name, row in results.items()
        ),
    )
    table(
        "Tree list (simulated)",
        ["walk", "clear stems listed", "listed trees real", "position RMSE m", "height RMSE m", "up error deg"],
        (
            [
                name,
                f"{s['stems_clear_listed']} of {s['stems_clear']}",
                f"{s['trees_real']} of {s['trees_listed']}",
                *(f"{s[key]:.2f}" for key in ("position_rmse_m", "height_rmse_m", "up_error_deg")),
            ]
            for name, (s, *_) in results.items()
        ),
    )


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
