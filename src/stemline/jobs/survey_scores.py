"""A survey's trees against those of a simulated walk."""

from pathlib import Path

import numpy as np

from stemline.core.pose import Pose
from stemline.forest.patterns import fit_level_pose
from stemline.forest.stand import covers
from stemline.forest.stand_table import totals
from stemline.forest.tree_list import basal_area_m2
from stemline.io.tables import read_columns
from stemline.jobs.stand import open_inventory
from stemline.scoring.trees import pair_along_path, score_measured, score_trees

POSITION = ("x_m", "y_m", "z_m")


def score_survey(ours: Path, theirs: Path, found: list[Pose], true: list[Pose]) -> dict[str, float]:
    """Stems under the survey's minimum diameter are not looked for."""
    inventory = open_inventory(ours)
    stems = read_columns(theirs, (*POSITION, "dbh_cm", "stood_clear"))
    truth_m, true_dbh_cm, counts = stems[:, :3], stems[:, 3], stems[:, 3] >= inventory.min_dbh_cm
    clear, found_m = (stems[:, 4] > 0) & counts, read_columns(ours, POSITION)
    listed = np.isfinite(found_m).all(axis=1) & ~inventory.file.trees.removed
    trees, found_m = inventory.file.trees[listed], found_m[listed]
    rows, columns = pairs = pair_along_path(found_m, truth_m, found, true)
    scores = score_trees(found_m, truth_m, clear, true[0] @ found[0].inverse(), pairs)
    scores |= score_measured(trees.untaped_dbh_cm, trees.dbh_sd_cm, true_dbh_cm, clear, pairs)
    if (seen := inventory.area.seen) is not None and seen.area >= 1 and scores["trees_measured_real"]:
        inside = counts & covers(seen, fit_level_pose(found_m[rows], truth_m[columns]) @ truth_m)
        basal = totals(inventory.stand())[0].basal_area_m2_ha
        true_basal = float(basal_area_m2(true_dbh_cm[inside]).sum() * 1e4 / seen.area)
        scores |= {"seen_area_m2": seen.area, "basal_area_m2_ha": basal, "true_basal_area_m2_ha": true_basal}
        if true_basal:
            scores["basal_area_error_percent"] = 100 * (basal / true_basal - 1)
    return scores
