"""Training the coarse search's DBCF on noisy and warped variants of one picture."""

import math

import cv2
import numpy as np

from stemline.filters.variants import Variation, variant
from stemline.line.clutter import clutter
from stemline.line.rigid.harmonics import CELL_PX, describe, pooled_gradients
from stemline.line.rigid.picture import Picture

CELLS = 10  # across a square of the part's area
FLOOR_SHARE = 0.15
HEAPS = 24  # the part is seen so often on clutter and so often as it lay, and the clutter so often alone
VARIATION = Variation(noise_sd=6, turn_deg=5, stretch=0.04)
RIDGE = 0.2  # times the samples' mean power at one frequency and channel
PEAK_VARIANCE_CELLS2 = 0.4
SPARE_CELLS = 2


def floor_of(small: Picture) -> float:
    """The gradient under which a place counts as flat, for a picture of CELL_PX pixels a cell."""
    strengths = pooled_gradients(small.image)[0] * (small.trust[::CELL_PX, ::CELL_PX] > 0)
    return max(FLOOR_SHARE * float(np.percentile(strengths, 95)), 0.5)


def learn_filter(small: Picture, outline_cells: np.ndarray) -> np.ndarray:
    """(2, 5, side, side): the filter, confined to the part's outline, and the mean of the variants."""
    from stemline.filters.solvers import dbcf, gaussian_response  # with SciPy, which only teaching needs

    rng, floor = np.random.default_rng(0), floor_of(small)
    reach = math.ceil(np.linalg.norm(outline_cells, axis=1).max() + 1) + SPARE_CELLS
    shape, middle = (2 * reach + 1,) * 2, CELL_PX * reach
    size, shift = (
        (2 * middle + 1,) * 2,
        np.array([[1, 0, middle - small.centre.real], [0, 1, middle - small.centre.imag]]),
    )
    part = cv2.warpAffine(small.image, shift, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    on_part = cv2.warpAffine(small.trust, shift, size) > 0
    heaps = [clutter(size, CELLS * CELL_PX, rng) for _ in range(HEAPS)]
    scenes = [np.where(on_part, part, heap) for heap in heaps] + [part] * HEAPS
    views = [variant(scene, tuple(middle + rng.uniform(-1, 1, 2)), size, VARIATION, rng) for scene in scenes]
    samples = np.array([describe(view, floor) for view in views + heaps]).transpose(0, 2, 3, 1)
    wanted, order = np.zeros(samples.shape[:3]), rng.permutation(len(samples))
    wanted[: len(views)] = gaussian_response(shape, PEAK_VARIANCE_CELLS2)
    weights = dbcf(samples[order], wanted[order], RIDGE * float(np.square(samples).sum()) / samples.shape[3], steps=4)
    corners = np.rint((outline_cells + reach) * 16).astype(np.int32)
    within = cv2.fillConvexPoly(np.zeros(shape, np.uint8), corners, 1, shift=4)
    weights *= cv2.dilate(within, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))[..., None]
    both = np.array([weights / np.abs(weights).max(), samples[: len(views)].mean(axis=0)], np.float32)
    return np.ascontiguousarray(both[:, SPARE_CELLS:-SPARE_CELLS, SPARE_CELLS:-SPARE_CELLS].transpose(0, 3, 1, 2))
