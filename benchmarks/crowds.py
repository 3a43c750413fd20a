"""`Tracker.update` with 10 to 1,000 things in view, beside ByteTrack and Norfair on the same detections."""

import time

import norfair
import numpy as np
import supervision
from common import table
from trackers import ByteTrackTracker

import stemline as sl
from stemline.io.sequences import TRACK_ROW
from stemline.scoring.tracks import score_tracks

FRAMES, SETTLING_FRAMES, ROUNDS = 40, 10, 3
PITCH_PX = 110
FOUND_SHARE = 0.95


def crowd(count):
    """For each frame, the true and the detected boxes. More things take more room."""
    rng = np.random.default_rng(count)
    centres, halves = rng.uniform(0, PITCH_PX * count**0.5, (count, 2)), rng.uniform(12, 30, (count, 2))
    velocities = rng.normal(0, 2, (count, 2))
    for _ in range(FRAMES):
        velocities += rng.normal(0, 0.2, (count, 2))
        centres = centres + velocities
        true, seen = np.hstack([centres - halves, centres + halves]), rng.random(count) < FOUND_SHARE
        yield true, rng.permutation(rng.normal(true[seen], 1))


def ours():
    """Like the peers below: what takes a frame's boxes, and what reads ids and boxes from its answer."""
    tracker = sl.Tracker()
    return (
        lambda xyxy: tracker.update(sl.Detections(xyxy)),
        lambda tracks: [(track.track_id, track.box.as_xyxy()) for track in tracks if track.confirmed],
    )


def byte_track():
    tracker = ByteTrackTracker()
    return (
        lambda xyxy: tracker.update(supervision.Detections(xyxy, confidence=np.ones(len(xyxy)))),
        lambda tracks: [pair for pair in zip(tracks.tracker_id, tracks.xyxy, strict=True) if pair[0] >= 0],
    )


def norfair_tracker():
    tracker = norfair.Tracker("iou", 0.8, initialization_delay=2)
    return (
        lambda xyxy: tracker.update([norfair.Detection(box) for box in xyxy.reshape(-1, 2, 2)]),
        lambda tracks: [(track.id, track.estimate.ravel()) for track in tracks],
    )


def run(start, frames):
    """The processor's milliseconds for a frame, and the found and the true tracks."""
    (update, read), spent_s, found, truth = start(), [], [], []
    for number, (true, detected) in enumerate(frames):
        began = time.process_time()
        tracks = update(detected)
        if number >= SETTLING_FRAMES:
            spent_s.append(time.process_time() - began)
            for rows, named in ((found, read(tracks)), (truth, enumerate(true))):
                rows.append(np.array([(number, name, sl.Box.from_xyxy(*xyxy), 1) for name, xyxy in named], TRACK_ROW))
    return 1e3 * np.mean(spent_s), np.concatenate(found), np.concatenate(truth)


def main():
    rows = []
    for count in (10, 100, 1000):
        frames = list(crowd(count))
        laps = [[run(start, frames) for start in (ours, byte_track, norfair_tracker)] for _ in range(ROUNDS)]
        ms = np.median([[result[0] for result in lap] for lap in laps], axis=0)
        idf1 = " / ".join(f"{score_tracks(*result[1:])['idf1']:.3f}" for result in laps[0])
        rows.append([count, *(f"{one:.2f}" for one in ms), *(f"{one / ms[0]:.1f}" for one in ms[1:]), idf1])
    header = ["things", "ms", "ByteTrack ms", "Norfair ms", "x ByteTrack", "x Norfair", "IDF1 of the three"]
    table("Tracking a crowd (simulated boxes)", header, rows)


if __name__ == "__main__":
    main()
