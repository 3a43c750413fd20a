"""From straight stems to the planes that the network learns from."""

import cv2
import numpy as np

from stemline.core.boxes import Detections
from stemline.training.targets import MOST_STEMS, OUTLINE_POINTS, UNLABELLED, Labelled


def paint(owner: np.ndarray, stems: Detections, values: np.ndarray | int, widening: float = 1) -> None:
    """Fill each stem in `owner`. The widest goes last, since it is most likely the nearest."""
    values = np.broadcast_to(values, len(stems))
    for row in np.argsort(stems.width_px, kind="stable"):
        half = np.array([max(widening * stems.width_px[row] - 1, 1) / 2, 0])
        base, top = stems.axis_px[row]
        corners = np.rint([base - half, base + half, top + half, top - half]).astype(np.int32)
        cv2.fillConvexPoly(owner, corners, int(values[row]))


def with_stems(sample: Labelled, stems: Detections, ends_known: bool) -> Labelled:
    """`sample` with `stems` in front of what it has. Those past the limit are left unlabelled."""
    owner, room = sample.owner.copy(), max(MOST_STEMS - len(sample.outlines), 0)
    paint(owner, stems[room:], UNLABELLED)
    stems = stems[:room]
    paint(owner, stems, len(sample.outlines) + 1 + np.arange(len(stems)))
    ends = np.dstack([stems.axis_px[:, ::-1], np.repeat(stems.width_px[:, None], 2, axis=1)])
    outlines = np.linspace(ends[:, 0], ends[:, 1], OUTLINE_POINTS, axis=1)
    # A stem that is labelled up to the picture's edge may go on beyond it.
    known = ends_known & np.column_stack([ends[:, 0, 1] > 3, ends[:, 1, 1] < len(owner) - 4])
    return Labelled(
        sample.image, owner, np.concatenate([sample.outlines, outlines]), np.concatenate([sample.ends_known, known])
    )


def apart_from(found: Detections, stems: Detections) -> Detections:
    """Those of `found` that, half way up, lie on none of `stems`."""
    x, y = found.axis_px.mean(axis=1).T[..., None]
    (base_x, base_y), (top_x, top_y) = stems.axis_px.transpose(1, 2, 0)
    at = top_x + (base_x - top_x) * (y - top_y) / np.maximum(base_y - top_y, 1)
    return found[(np.abs(x - at) > 0.3 * found.width_px[:, None] + 0.5 * stems.width_px).all(axis=1)]
