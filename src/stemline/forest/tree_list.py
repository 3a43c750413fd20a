"""Any list of trees, from a survey or from a forester, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stemline.detector.species import UNKNOWN
from stemline.forest.trees import Tree


@dataclass(frozen=True, eq=False)
class TreeList:
    """One row a stem. Numbers are NaN and texts are empty where they are not known."""

    tree_id: np.ndarray  # text
    xy_m: np.ndarray  # (N, 2), level
    dbh_cm: np.ndarray  # the taped diameter where there is one
    taped: np.ndarray
    untaped_dbh_cm: np.ndarray  # as the survey measured it
    dbh_sd_cm: np.ndarray  # of that
    rough_dbh_cm: np.ndarray
    species: np.ndarray
    plot: np.ndarray
    plot_area_m2: np.ndarray
    expansion_per_ha: np.ndarray  # the stems on a hectare that one such stem stands for
    count: np.ndarray  # of like stems that the row tallies
    dead: np.ndarray
    removed: np.ndarray

    @staticmethod
    def from_columns(size: int, **columns: Any) -> "TreeList":
        """Columns that are not given are blank, and ids count from 1."""
        blank = {
            **dict.fromkeys(TreeList.__annotations__, np.full(size, np.nan)),
            **dict.fromkeys(("species", "plot"), np.full(size, "", object)),
            **dict.fromkeys(("taped", "dead", "removed"), np.zeros(size, bool)),
            "tree_id": np.arange(1, size + 1).astype(str).astype(object),
            "xy_m": np.full((size, 2), np.nan),
            "count": np.ones(size),
        }
        given = {name: np.array(cells, blank[name].dtype).reshape(blank[name].shape) for name, cells in columns.items()}
        return TreeList(**blank | given)

    @staticmethod
    def from_trees(trees: Sequence[Tree]) -> "TreeList":
        return TreeList.from_columns(
            len(trees),
            tree_id=[str(tree.tree_id) for tree in trees],
            xy_m=[(tree.x_m, tree.y_m) for tree in trees],
            dbh_cm=[tree.dbh_cm for tree in trees],
            dbh_sd_cm=[tree.dbh_sd_cm for tree in trees],
            untaped_dbh_cm=[tree.dbh_cm for tree in trees],
            rough_dbh_cm=[tree.rough_dbh_cm for tree in trees],
            species=["" if tree.species == UNKNOWN else tree.species for tree in trees],
            removed=[tree.status == "removed" for tree in trees],
        )

    def __len__(self) -> int:
        return len(self.tree_id)

    def __getitem__(self, rows: np.ndarray) -> "TreeList":
        return TreeList(*(column[rows] for column in vars(self).values()))

    @property
    def placed(self) -> np.ndarray:
        return np.isfinite(self.xy_m).all(axis=1)


def basal_area_m2(dbh_cm: Any) -> Any:
    return np.pi * (dbh_cm / 200) ** 2


def label_key(name: str) -> str:
    """Names of species or plots that differ only in case or spacing are one."""
    return " ".join(name.casefold().split())


def numbered(labels: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The labels in the order that they first appear, and each row's place among them."""
    names = labels.tolist()
    places = {label: place for place, label in enumerate(dict.fromkeys(names))}
    return list(places), np.fromiter(map(places.get, names), int, len(names))


def rows_by_group(index: np.ndarray, groups: int) -> list[np.ndarray]:
    return np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index, minlength=groups))[:-1])
