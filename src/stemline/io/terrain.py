"""A survey's ground.json: one point of the ground for each square metre that was seen."""

from pathlib import Path

import numpy as np

from stemline.io.files import read_versioned, write_versioned

FORMAT_VERSION = 1
TERRAIN_FILE = "ground.json"


def write_terrain(folder: Path, points_m: np.ndarray) -> None:
    write_versioned(folder / TERRAIN_FILE, FORMAT_VERSION, {"points_m": points_m.round(2).tolist()}, indent=None)


def read_terrain(folder: Path) -> np.ndarray:
    """(N, 3), in the frame of trees.csv. Empty for a survey that has none."""
    if not (path := folder / TERRAIN_FILE).exists():
        return np.zeros((0, 3))
    return read_versioned(
        path,
        FORMAT_VERSION,
        lambda held: np.asarray_chkfinite(held["points_m"], float).reshape(len(held["points_m"]), 3),
    )
