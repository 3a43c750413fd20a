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
    """One frame's true and found ids, each numbered from 0, and the rows, columns and IoUs of boxes that overlap."""

    true: np.ndarray
    found: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    iou: np.ndarray

    @property
    def ids(self) -> tuple[np.ndarray, np.ndarray]:
        return self.true[self.rows], self.found[self.columns]

    def best(self, gains: np.ndarray) -> np.ndarray:
        """Which pairs share no box and gain most in all."""
        matrix = np.zeros((len(self.true), len(self.found)))
        matrix[self.rows, self.columns] = gains
        return _best_pairs(matrix)[self.rows, self.columns]


def score_tracks(found: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Both are rows of TRACK_ROW. A found box that matches unscored truth is neither right nor wrong."""
    if not truth["confidence"].any():
        raise InputError("The truth has no box to score against. Check the truth file.")
    frames = _frames(found, truth)
    true_lengths, found_lengths = (np.bincount(np.concatenate([one[side] for one in frames])) for side in (0, 1))
    true_boxes, found_boxes = int(true_lengths.sum()), int(found_lengths.sum())
    lengths = true_lengths[:, None] + found_lengths
    frames = [one for one in frames if len(one.true) and len(one.found)]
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
    for one in frames:
        sums = np.bincount(one.rows, one.iou)[one.rows] + np.bincount(one.columns, one.iou)[one.columns]
        affinity[one.ids] += one.iou / np.maximum(sums - one.iou, ROUNDING)
    affinity /= lengths - affinity
    cells, ious = [np.zeros(0, int)], [np.zeros(0)]
    for one in frames:
        best = one.best(affinity[one.ids] * one.iou)
        cells.append(np.ravel_multi_index(one.ids, lengths.shape)[best])
        ious.append(one.iou[best])
    cell_of_hit, iou_of_hit, squares = np.concatenate(cells), np.concatenate(ious), []
    for least in HOTA_IOUS:
        cell, hits = np.unique(cell_of_hit[iou_of_hit >= least - ROUNDING], return_counts=True)
        squares.append(np.sum(hits**2 / (lengths.flat[cell] - hits)) / (boxes - hits.sum()))
    return float(np.sqrt(squares).mean())


def _hits_under_one_id(frames: list[Pairs], shape: tuple[int, ...]) -> int:
    """With each true track given to one found track for good, in the way that covers most boxes."""
    shared = np.zeros(shape)
    for one in frames:
        shared[one.ids] += one.iou >= MATCH_IOU
    return int(shared[_best_pairs(shared)].sum())


def _hits_and_switches(frames: list[Pairs], true_tracks: int) -> tuple[int, int]:
    """A pair of the frame before holds while it overlaps. A switch is a hit under another id than the last one."""
    last_id, last_hit = np.full(true_tracks, -1), np.full(true_tracks, -2)
    hits = switches = 0
    for index, one in enumerate(frames):
        true, found = one.ids
        held = (last_id[true] == found) & (last_hit[true] == index - 1)
        best = one.best(np.where(one.iou >= MATCH_IOU - ROUNDING, one.iou + 1000 * held, 0))
        true, found = true[best], found[best]
        hits, switches = hits + len(true), switches + int(np.sum((last_id[true] >= 0) & (last_id[true] != found)))
        last_id[true], last_hit[true] = found, index
    return hits, switches


def _best_pairs(gains: np.ndarray) -> np.ndarray:
    """As a mask. By SciPy on the whole matrix, not by the tracker's solver, since ties must fall as in TrackEval."""
    best = np.zeros(gains.shape, bool)
    best[linear_sum_assignment(-gains)] = True
    return best & (gains > 0)


def _frames(found: np.ndarray, truth: np.ndarray) -> list[Pairs]:
    numbers, frames = np.union1d(found["frame"], truth["frame"]), []
    for true_rows, found_rows in zip(_by_frame(truth, numbers), _by_frame(found, numbers), strict=True):
        iou = box_iou(_corners(true_rows), _corners(found_rows))
        scored, counted = true_rows["confidence"] != 0, np.ones(len(found_rows), bool)
        if not scored.all():
            counted = ~_best_pairs(np.where(iou >= MATCH_IOU, iou, 0))[~scored].any(axis=0)
            iou = iou[scored][:, counted]
        (rows, columns), true, named = np.nonzero(iou), true_rows["track_id"][scored], found_rows["track_id"][counted]
        frames.append(Pairs(true, named, rows, columns, iou[rows, columns]))
    true_ids, found_ids = (np.unique(np.concatenate([one[side] for one in frames])) for side in (0, 1))
    return [Pairs(true_ids.searchsorted(one.true), found_ids.searchsorted(one.found), *one[2:]) for one in frames]


def _by_frame(rows: np.ndarray, frames: np.ndarray) -> list[np.ndarray]:
    rows = rows[np.argsort(rows["frame"], kind="stable")]
    return np.split(rows, np.searchsorted(rows["frame"], frames[1:]))


def _corners(rows: np.ndarray) -> np.ndarray:
    return np.hstack([rows["xywh"][:, :2], rows["xywh"][:, :2] + rows["xywh"][:, 2:]])
