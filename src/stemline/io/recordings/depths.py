"""Depth images, and their unit."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from itertools import islice

import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import check_depth
from stemline.io.recordings.footage import Footage, Frames
from stemline.io.sources import Warn, ignore
from stemline.io.units import quantity, symbol

UNITS_M = {"mm": 0.001, "cm": 0.01, "m": 1.0}
LIKELY_DEPTH_M = (0.1, 40.0)


def usual_step_m(image: np.ndarray) -> float:
    """Whole numbers are millimetres, and floats are metres."""
    return UNITS_M["m" if image.dtype.kind == "f" else "mm"]


def as_depth_m(image: np.ndarray, step_m: float, size: tuple[int, int], name: object) -> np.ndarray:
    """0 where unknown. `size` is that of the colour image."""
    if image.ndim != 2 or image.dtype.itemsize == 1:
        kind = "is in colour" if image.ndim == 3 else "has only 8 bits"
        raise InputError(f"{name} {kind}: a picture of depth, not depth itself. Export the depth as 16-bit PNG.")
    with np.errstate(over="ignore", invalid="ignore"):
        depth_m = np.multiply(image, step_m, dtype=np.float32)
    depth_m[image == 65535 if image.dtype == np.uint16 else ~(np.isfinite(depth_m) & (depth_m > 0))] = 0
    try:
        check_depth(depth_m, size)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return depth_m


def depth_or_unknown(read: Callable[[], np.ndarray], size: tuple[int, int], warn: Warn) -> np.ndarray:
    try:
        return read()
    except InputError as error:
        warn(f"{error} That frame has no depth.")
        return np.zeros(size[::-1], np.float32)


def in_unit(footage: Footage, unit: str | None, stated_step_m: float | None) -> Footage:
    """The user's unit comes first, then the calibration's, which is that of whole numbers, then the layout's."""
    assumed_m = footage.depth_step_m
    assert assumed_m
    step_m = _step_m(unit) if unit is not None else (assumed_m < 1 and stated_step_m) or assumed_m

    def frames(warn: Warn, start: int) -> Frames:
        for frame in footage.frames(warn, start):
            assert frame.depth_m is not None
            yield replace(frame, depth_m=frame.depth_m * (step_m / assumed_m))

    scaled = footage if step_m == assumed_m else replace(footage, frames=frames, depth_step_m=step_m)
    _check_range(scaled)
    return scaled


def _step_m(unit: str) -> float:
    if not (step_m := UNITS_M.get(symbol(str(unit))) or quantity(str(unit), UNITS_M, "--depth-unit")):
        raise InputError(f"--depth-unit {unit}: one step must be above 0, such as mm or 0.25mm.")
    return step_m


def _check_range(footage: Footage) -> None:
    """One likely frame among the first is enough: a hand may cover the lens."""
    middle_m = None
    with closing(footage.frames(ignore, 0)) as frames:
        for frame in islice(frames, 30):
            if frame.depth_m is not None and frame.depth_m.any():
                middle_m = float(np.median(frame.depth_m[frame.depth_m > 0]))
                if LIKELY_DEPTH_M[0] <= middle_m <= LIKELY_DEPTH_M[1]:
                    return
    if middle_m is not None:
        raise InputError(
            f"By the depth in {footage.paths[-1]}, things are about {middle_m:.3g} m away, which no depth camera "
            "measures. Give the size of one step with --depth-unit, such as mm, 0.25mm or m."
        )
