"""Single shots of real trees against their reference diameters. Nothing was fitted on these."""

import csv

import cv2
import numpy as np
from common import DATA, table

import stemline as sl

FOLDER = DATA / "stems/treevision"


def measured():
    """By tree: its reference diameter, and the measured stem whose edges lie on the set's mask, or None."""
    rig = sl.load_rig(FOLDER / "stereo_trunks.yml", unit="mm")
    with (FOLDER / "dbh.csv").open() as file:
        truth = {row["tree"]: float(row["dbh_cm"]) for row in csv.DictReader(file)}
    for name, dbh_cm in truth.items():
        left, right = (cv2.imread(str(FOLDER / side / f"{name}.jpg")) for side in ("left", "right"))
        mask = cv2.imread(str(FOLDER / "masks" / f"{name}.png"), cv2.IMREAD_GRAYSCALE) > 0
        on_it = (
            stem
            for stem in sl.measure(left, right, rig)
            if stem.dbh_cm and mask[tuple(np.mean(stem.edges_px, axis=0)[::-1].astype(int))]
        )
        yield name, dbh_cm, next(on_it, None)


def main():
    found = [(name, true, stem) for name, true, stem in measured() if stem]
    errors, sds = np.array([(stem.dbh_cm - true, stem.dbh_sd_cm) for _, true, stem in found]).T
    figures = (f"{value:.1f}" for value in (errors.mean(), errors.std(ddof=1), np.abs(errors).mean()))
    row = [len(found), *figures, int((np.abs(errors) < 2 * sds).sum())]
    columns = ["measured of 10", "mean error, cm", "scatter about it, cm", "MAE, cm", "within two deviations"]
    table("Single shots, TreeVision (real)", columns, [row])


if __name__ == "__main__":
    main()
