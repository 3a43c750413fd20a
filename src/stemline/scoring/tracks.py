"""Identity scores, computed by TrackEval."""

from typing import Any

import numpy as np

from stemline.core.boxes import box_iou
from stemline.core.errors import InputError, MissingExtra
from stemline.tracking.tracker import match

MATCH_IOU = 0.5


def score_tracks(found: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Both are rows of TRACK_ROW. A found box that matches unscored truth is neither right nor wrong."""
    try:
        from trackeval.metrics import CLEAR, HOTA, Identity
    except ModuleNotFoundError:
        raise MissingExtra(
            'Scoring tracks needs TrackEval. In the stemline folder, run: pip install ".[score]"'
        ) from None
    if not truth["confidence"].any():
        raise InputError("The truth has no box to score against. Check the truth file.")
    sequence = _sequence(found, truth)
    config = {"THRESHOLD": MATCH_IOU, "PRINT_CONFIG": False}
    hota, clear, identity = (metric.eval_sequence(sequence) for metric in (HOTA(), CLEAR(config), Identity(config)))
    return {
        "hota": float(np.mean(hota["HOTA"])),
        "idf1": float(identity["IDF1"]),
        "id_switches": int(clear["IDSW"]),
        "mota": float(clear["MOTA"]),
        "recall": float(clear["CLR_Re"]),
        "precision": float(clear["CLR_Pr"]),
    }


def _sequence(found: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    frames = np.union1d(found["frame"], truth["frame"])
    ids: dict[str, list[np.ndarray]] = {"gt": [], "tracker": []}
    overlaps = []
    for true_rows, found_rows in zip(_by_frame(truth, frames), _by_frame(found, frames), strict=True):
        overlap = box_iou(_corners(true_rows), _corners(found_rows))
        scored, counted = true_rows["confidence"] != 0, np.ones(len(found_rows), bool)
        rows, columns = match(np.where(overlap >= MATCH_IOU, -overlap, 0), 0)
        counted[columns[~scored[rows]]] = False
        ids["gt"].append(true_rows["track_id"][scored])
        ids["tracker"].append(found_rows["track_id"][counted])
        overlaps.append(overlap[scored][:, counted])
    sequence: dict[str, Any] = {"num_timesteps": len(frames), "similarity_scores": overlaps}
    for side, by_frame in ids.items():
        known = np.unique(np.concatenate(by_frame))
        sequence[f"{side}_ids"] = [np.searchsorted(known, frame) for frame in by_frame]
        sequence[f"num_{side}_ids"], sequence[f"num_{side}_dets"] = len(known), sum(map(len, by_frame))
    return sequence


def _by_frame(rows: np.ndarray, frames: np.ndarray) -> list[np.ndarray]:
    rows = rows[np.argsort(rows["frame"], kind="stable")]
    return np.split(rows, np.searchsorted(rows["frame"], frames[1:]))


def _corners(rows: np.ndarray) -> np.ndarray:
    return np.hstack([rows["xywh"][:, :2], rows["xywh"][:, :2] + rows["xywh"][:, 2:]])
