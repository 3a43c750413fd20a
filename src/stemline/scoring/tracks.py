"""Identity scores: HOTA (Luiten et al.), IDF1 (Ristani et al.) and CLEAR MOT (Bernardin and Stiefelhagen).

The tests hold them equal to TrackEval's. That library is not used here, since it installs an OpenCV of its own.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from stemline.core.boxes import box_iou
from stemline.core.errors import InputError

MATCH_IOU = 0.5
HOTA_IOUS = np.arange(1, 20) / 20
ROUNDING = np.finfo(float).eps


class Pairs(NamedTuple):
    """One frame's true and found ids, each numbered from 0, and the IoU of every true box with every found one."""

    true: np.ndarray
    found: np.ndarray
    iou: np.ndarray


def score_tracks(found: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Both are rows of TRACK_ROW. A found box that matches unscored truth is neither right nor wrong."""
    if not truth["confidence"].any():
        raise InputError("The truth has no box to score against. Check the truth file.")
    frames = _frames(found, truth)
    true_lengths, found_lengths = (np.bincount(np.concatenate([one[side] for one in frames])) for side in (0, 1))
    true_boxes, found_boxes = int(true_lengths.sum()), int(found_lengths.sum())
    lengths = true_lengths[:, None] + found_lengths
    frames = [one for one in frames if one.iou.size]
    hits, switches = _hits_and_switches(frames, len(true_lengths))
    return {
        "hota": _hota(frames, lengths, true_boxes + found_boxes),
        "idf1": 2 * _hits_under_one_id(frames, lengths.shape) / (true_boxes + found_boxes),
        "id_switches": switches,
        "mota": (2 * hits - found_boxes - switches) / true_boxes,
        "recall": hits / true_boxes,
        "precision": hits / max(found_boxes, 1),
    }


def _hota(frames: list[Pairs], lengths: np.ndarray, boxes: int) -> float:
    """The mean over thresholds of sqrt(sum of A(c) over hits c / (TP + FN + FP)); A is the Jaccard index of c's tracks.

    `lengths` holds the boxes of each true and each found track together. Boxes are paired by their IoU times a soft A.
    """
    affinity = np.zeros(lengths.shape)
    for true, found, iou in frames:
        affinity[np.ix_(true, found)] += iou / np.maximum(iou.sum(0) + iou.sum(1)[:, None] - iou, ROUNDING)
    affinity /= lengths - affinity
    cells, ious = [np.zeros(0, int)], [np.zeros(0)]
    for true, found, iou in frames:
        rows, columns = _best_pairs(affinity[np.ix_(true, found)] * iou)
        cells.append(true[rows] * lengths.shape[1] + found[columns])
        ious.append(iou[rows, columns])
    cell_of_hit, iou_of_hit, squares = np.concatenate(cells), np.concatenate(ious), []
    for least in HOTA_IOUS:
        cell, hits = np.unique(cell_of_hit[iou_of_hit >= least - ROUNDING], return_counts=True)
        squares.append(np.sum(hits**2 / (lengths.flat[cell] - hits)) / (boxes - hits.sum()))
    return float(np.sqrt(squares).mean())


def _hits_under_one_id(frames: list[Pairs], shape: tuple[int, ...]) -> int:
    """With each true track given to one found track for good, in the way that covers most boxes."""
    shared = np.zeros(shape)
    for true, found, iou in frames:
        shared[np.ix_(true, found)] += iou >= MATCH_IOU
    return int(shared[_best_pairs(shared)].sum())


def _hits_and_switches(frames: list[Pairs], true_tracks: int) -> tuple[int, int]:
    """A pair of the frame before holds while it overlaps. A switch is a hit under another id than the last one."""
    last_id, last_hit = np.full(true_tracks, -1), np.full(true_tracks, -2)
    hits = switches = 0
    for index, (true, found, iou) in enumerate(frames):
        held = (last_id[true, None] == found) & (last_hit[true, None] == index - 1)
        rows, columns = _best_pairs(np.where(iou >= MATCH_IOU - ROUNDING, iou + 1000 * held, 0))
        before = last_id[true[rows]]
        hits, switches = hits + len(rows), switches + int(np.sum((before >= 0) & (before != found[columns])))
        last_id[true[rows]], last_hit[true[rows]] = found[columns], index
    return hits, switches


def _best_pairs(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By SciPy and not by the tracker's own solver, since ties must fall as they do in TrackEval."""
    rows, columns = linear_sum_assignment(-gains)
    gainful = gains[rows, columns] > 0
    return rows[gainful], columns[gainful]


def _frames(found: np.ndarray, truth: np.ndarray) -> list[Pairs]:
    numbers, frames = np.union1d(found["frame"], truth["frame"]), []
    for true_rows, found_rows in zip(_by_frame(truth, numbers), _by_frame(found, numbers), strict=True):
        iou = box_iou(_corners(true_rows), _corners(found_rows))
        scored, counted = true_rows["confidence"] != 0, np.ones(len(found_rows), bool)
        rows, columns = _best_pairs(np.where(iou >= MATCH_IOU, iou, 0))
        counted[columns[~scored[rows]]] = False
        frames.append(Pairs(true_rows["track_id"][scored], found_rows["track_id"][counted], iou[scored][:, counted]))
    true_ids, found_ids = (np.unique(np.concatenate([one[side] for one in frames])) for side in (0, 1))
    return [Pairs(true_ids.searchsorted(one.true), found_ids.searchsorted(one.found), one.iou) for one in frames]


def _by_frame(rows: np.ndarray, frames: np.ndarray) -> list[np.ndarray]:
    rows = rows[np.argsort(rows["frame"], kind="stable")]
    return np.split(rows, np.searchsorted(rows["frame"], frames[1:]))


def _corners(rows: np.ndarray) -> np.ndarray:
    return np.hstack([rows["xywh"][:, :2], rows["xywh"][:, :2] + rows["xywh"][:, 2:]])
