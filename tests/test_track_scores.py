"""Our identity scores against TrackEval's."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stemline.core.boxes import box_iou
from stemline.io.sequences import TRACK_ROW
from stemline.scoring.tracks import score_tracks

metrics = pytest.importorskip("trackeval.metrics")


def crowd(seed, frames, objects, kept_share):
    """Boxes that jostle, and a tracker that misses, strays and swaps. Whole pixels put IoUs right on the thresholds."""
    rng = np.random.default_rng(seed)
    places, names, truth, found = rng.integers(0, 40, (objects, 2)), np.arange(objects + 2), [], []
    for frame in range(frames):
        places += rng.integers(-2, 3, places.shape)
        names = rng.permutation(names) if rng.random() < 0.15 else names
        for index, place in enumerate(places):
            if rng.random() < 0.8 or not truth:
                truth.append((frame, 7 * index, (*place, 12, 20)))
            if rng.random() < kept_share:
                found.append((frame, 3 * names[index], (*place + rng.integers(-4, 5, 2), 12, 20)))
    tables = np.ones(len(found), TRACK_ROW), np.ones(len(truth), TRACK_ROW)
    for table, rows in zip(tables, (found, truth), strict=True):
        for name, column in zip(("frame", "track_id", "xywh"), zip(*rows, strict=True), strict=False):
            table[name] = column
    return tables


def trackeval_scores(found, truth, frames):
    data, corners = {"num_timesteps": frames}, []
    for side, rows in (("gt", truth), ("tracker", found)):
        known, ids = np.unique(rows["track_id"], return_inverse=True)
        xyxy = rows["xywh"] + np.pad(rows["xywh"][:, :2], [(0, 0), (2, 0)])
        data[f"{side}_ids"] = [ids[rows["frame"] == frame] for frame in range(frames)]
        data[f"num_{side}_ids"], data[f"num_{side}_dets"] = len(known), len(rows)
        corners.append([xyxy[rows["frame"] == frame] for frame in range(frames)])
    data["similarity_scores"] = list(map(box_iou, *corners))
    theirs = {}
    for metric in (metrics.HOTA, metrics.CLEAR, metrics.Identity):
        theirs |= metric({"PRINT_CONFIG": False}).eval_sequence(data)
    names = {"idf1": "IDF1", "id_switches": "IDSW", "mota": "MOTA", "recall": "CLR_Re", "precision": "CLR_Pr"}
    return {"hota": theirs["HOTA"].mean()} | {ours: theirs[name] for ours, name in names.items()}


@given(st.integers(0, 10**6), st.integers(1, 60), st.integers(1, 8), st.sampled_from([0.2, 0.7, 1.0]))
@example(0, 5, 3, 0.0)
def test_scores_are_trackevals(seed, frames, objects, kept_share):
    found, truth = crowd(seed, frames, objects, kept_share)
    assert score_tracks(found, truth) == pytest.approx(trackeval_scores(found, truth, frames), abs=1e-12)
