"""Checks a survey's scale against trees that were taped."""

from dataclasses import dataclass

import numpy as np

FEWEST_TREES = 3
TAPE_SD_CM = 0.2
BLUNDER = 0.25  # a ratio this share off the others is a wrong tree or a slip of the pen, not the scale


@dataclass(frozen=True)
class TapeCheck:
    """Taped over measured, with its 95% interval. `trees` counts those used, and `blunders` are the rows left out."""

    ratio: float
    low: float
    high: float
    trees: int
    blunders: list[int]


def check_scale(taped_cm: np.ndarray, measured_cm: np.ndarray) -> TapeCheck | None:
    """The ratio of the sums, over rows that have both. None if there are too few."""
    rows = np.flatnonzero((taped_cm > 0) & (measured_cm > 0))
    if len(rows) < FEWEST_TREES:
        return None
    ratios = taped_cm[rows] / measured_cm[rows]
    agree = np.abs(ratios / np.median(ratios) - 1) <= BLUNDER
    taped, measured = taped_cm[rows[agree]], measured_cm[rows[agree]]
    if len(taped) < FEWEST_TREES:
        return None
    from scipy.special import stdtrit  # slow to load, and most surveys have no taped tree

    ratio = taped.sum() / measured.sum()
    sd_cm = max(np.std(taped - ratio * measured, ddof=1), TAPE_SD_CM)
    half = stdtrit(len(taped) - 1, 0.975) * sd_cm * np.sqrt(len(taped)) / measured.sum()
    return TapeCheck(float(ratio), float(ratio - half), float(ratio + half), len(taped), rows[~agree].tolist())
