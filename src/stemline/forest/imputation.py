"""Diameters for the stems that were found but not measured, and the doubt in every stem's basal area."""

from typing import NamedTuple

import numpy as np

from stemline.core.errors import InputError
from stemline.forest.tree_list import TreeList, basal_area_m2, numbered

ROUGH_SHARE, ROUGH_SHARED_SHARE = 0.15, 0.05  # of a rough diameter: its own error, and what all may have in common
LEAST_DONORS = 3


class Diameters(NamedTuple):
    dbh_cm: np.ndarray
    imputed: np.ndarray
    own_sd_m2: np.ndarray  # of the stem's basal area; these errors average out
    shared_sd_m2: np.ndarray  # and these add up


def impute(trees: TreeList, plot: np.ndarray, needed: np.ndarray) -> Diameters:
    """A rough diameter, or else the quadratic mean of the nearest kin, which keeps the basal area unbiased.

    Kin are of the same plot and species, or failing that the same plot, or the whole list. One camera measured all
    stems, and how much of their stated error is its calibration is not known, so all of it is taken as shared.
    """
    rough = np.isnan(trees.dbh_cm) & (trees.rough_dbh_cm > 0)
    dbh_cm = np.where(rough, trees.rough_dbh_cm, trees.dbh_cm)
    basal, donors = basal_area_m2(dbh_cm), (dbh_cm > 0) & ~trees.removed
    sd_cm = np.where(trees.taped, 0, np.nan_to_num(trees.dbh_sd_cm))
    own = np.where(rough, 2 * ROUGH_SHARE * basal, 0)
    shared = np.where(rough, 2 * ROUGH_SHARED_SHARE * basal, np.pi / 2e4 * dbh_cm * sd_cm)
    kin = np.unique(plot * len(trees) + numbered(trees.species)[1], return_inverse=True)[1]
    for group, least in ((kin, LEAST_DONORS), (plot, 1), (np.zeros_like(plot), 1)):
        count, total, squares = (np.bincount(group, np.where(donors, basal**power, 0))[group] for power in range(3))
        rows = np.isnan(dbh_cm) & (count >= least)
        count, mean = count[rows], total[rows] / count[rows]
        variance = np.maximum(squares[rows] - count * mean**2, 0) / np.maximum(count - 1, 1)
        own[rows] = np.where(count < LEAST_DONORS, mean, np.sqrt(variance))
        shared[rows] = own[rows] / np.sqrt(count)
        dbh_cm[rows] = 200 * np.sqrt(mean / np.pi)
    if np.isnan(dbh_cm[needed]).any():
        raise InputError(
            "No tree has a diameter, so none can be imputed. Fill some in, or survey with a stereo camera."
        )
    return Diameters(dbh_cm, np.isnan(trees.dbh_cm) & np.isfinite(dbh_cm), own, shared)
