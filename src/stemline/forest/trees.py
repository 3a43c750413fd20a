"""The tree list."""

from dataclasses import dataclass, replace

import numpy as np

from stemline.detector.species import UNKNOWN, species_name


@dataclass(frozen=True)
class Tree:
    """`x_m, y_m, z_m` is the stem's axis at breast height. docs/formats.md explains `status`."""

    tree_id: int
    x_m: float | None
    y_m: float | None
    z_m: float | None
    dbh_cm: float | None
    dbh_sd_cm: float | None
    views: int
    status: str
    reason: str
    position_sd_m: float | None
    confidence: float
    segment: int | None
    species: str = UNKNOWN
    species_confidence: float | None = None
    lean_deg: float | None = None
    rough_dbh_cm: float | None = None  # of a stem that was not measured: what its imputed diameter starts from


def named(tree: Tree, entry: np.ndarray, species: tuple[str, ...]) -> Tree:
    name = species_name(species, int(entry["class_id"]), float(entry["class_confidence"]))
    return tree if name == UNKNOWN else replace(tree, species=name, species_confidence=float(entry["class_confidence"]))


def unplaced_trees(ledger: np.ndarray, min_sightings: int, species: tuple[str, ...]) -> list[Tree]:
    """The stems that one camera followed."""
    reason = "one camera: positions and diameters need stereo"
    trees = []
    for entry in ledger[ledger["sightings"] >= min_sightings]:
        tree_id, views, confidence = entry[["track_id", "sightings", "confidence"]].tolist()
        tree = Tree(tree_id, None, None, None, None, None, views, "unplaced", reason, None, confidence, None)
        trees.append(named(tree, entry, species))
    return trees
