"""Stand tables and thinning of long lists, and live marks beside a thinning that knows the whole stand."""

import time

import numpy as np
from common import WORK, fresh, stemline, table

from stemline.forest.live_marks import LiveMarker
from stemline.forest.prescription import Prescription
from stemline.forest.stand import Area
from stemline.forest.thinning import thin
from stemline.forest.tree_list import TreeList
from stemline.forest.trees import Tree

PER_M2, STRIP_M, VIEW_M, STEP_M = 0.06, 12, 10, 0.3
PRESCRIPTIONS = {
    "20 m2/ha from below": Prescription(basal_area_m2_ha=20),
    "20 m2/ha from above": Prescription(basal_area_m2_ha=20, thin_from="above"),
    "350 stems/ha, 2.5 m apart": Prescription(stems_per_ha=350, spacing_m=2.5),
}


def long_lists():
    folder = fresh(WORK / "thinning")
    for count in (10_000, 100_000):
        rng, side_m = np.random.default_rng(0), (count / PER_M2) ** 0.5
        stems = np.column_stack([rng.uniform(0, side_m, (count, 2)), 25 * rng.lognormal(0, 0.28, count)])
        np.savetxt(folder / "list.csv", stems, "%.2f", ",", header="x_m,y_m,dbh_cm", comments="")
        common = (folder / "list.csv", "--area", f"{side_m**2:.0f}m2", "--out", folder, "--overwrite")
        row = [count]
        for command in (("stand",), ("thin", "--basal-area", "20m2/ha", "--spacing", "3m")):
            start = time.perf_counter()
            stemline(*command, *common)
            row.append(f"{time.perf_counter() - start:.1f}")
        yield row


def strip(seed, length_m):
    rng = np.random.default_rng(seed)
    count = rng.poisson(PER_M2 * STRIP_M * length_m)
    stems = np.column_stack([np.sort(rng.uniform(0, length_m, count)), rng.uniform(0, STRIP_M, count)])
    sizes = (25 * rng.lognormal(0, 0.28, count)).tolist()
    return [
        Tree(number, x, y, 0, dbh_cm, 0.5, 9, "located", "", 0.05, 1, 0)
        for number, ((x, y), dbh_cm) in enumerate(zip(stems.tolist(), sizes, strict=True))
    ]


def walk(trees, length_m, prescription):
    """The marker, and each keyframe's seconds."""
    marker, along, seconds = LiveMarker(prescription), np.array([tree.x_m for tree in trees]), []
    for far_m in np.arange(VIEW_M, length_m + STEP_M, STEP_M):
        in_view = trees[slice(*np.searchsorted(along, [far_m - VIEW_M, far_m]))]
        start = time.perf_counter()
        marker.update(in_view, STRIP_M * min(far_m, length_m))
        seconds.append(time.perf_counter() - start)
    return marker, seconds


def live_marks():
    for name, prescription in PRESCRIPTIONS.items():
        for length_m in (40, 400):
            shares = []
            for seed in range(200, 220):
                trees = strip(seed, length_m)
                shown, listed = walk(trees, length_m, prescription)[0].shown(), TreeList.from_trees(trees)
                live, best = (thin(listed, prescription, Area(STRIP_M * length_m), 0, s) for s in (shown, None))
                misses = (abs(one.outcomes[0].after / prescription.target - 1) for one in (live, best))
                shares.append([len(shown) / len(trees), np.mean(live.marks == best.marks), *misses])
            yield [name, length_m, *(f"{100 * share:.1f}" for share in np.mean(shares, axis=0))]


def main():
    table("Long lists (made up): seconds for the whole command", ["trees", "stand", "thin"], long_lists())
    table(
        "Live marks on a made-up strip: mean of 20 stands, percent",
        ["prescription", "walk m", "marked live", "same mark as afterwards", "off target", "off target, afterwards"],
        live_marks(),
    )
    length_m = 10_000 / PER_M2 / STRIP_M
    seconds = walk(strip(0, length_m), length_m, PRESCRIPTIONS["350 stems/ha, 2.5 m apart"])[1]
    tenths = [f"{1000 * np.median(part):.2f}" for part in np.array_split(seconds, 10)]
    table("Live marks: ms a keyframe", ["first 1,000 trees", "last 1,000 of 10,000"], [[tenths[0], tenths[-1]]])


if __name__ == "__main__":
    main()
