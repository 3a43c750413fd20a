"""Stems and basal area per hectare for each plot: in all, by diameter class and by species."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from stemline.core.errors import InputError
from stemline.detector.species import UNKNOWN
from stemline.forest.stand import Stand
from stemline.forest.tree_list import basal_area_m2

DEVIATIONS_95 = 1.96


class StandRow(NamedTuple):
    """`group` is total, class or species, all of live trees, or dead. docs/commands.md explains the intervals."""

    plot: str
    group: str
    species: str
    dbh_from_cm: float
    dbh_under_cm: float
    trees: int
    imputed_trees: int
    stems_per_ha: float
    stems_low_per_ha: float
    stems_high_per_ha: float
    basal_area_m2_ha: float
    basal_area_low_m2_ha: float
    basal_area_high_m2_ha: float
    qmd_cm: float
    sampling_error_percent: float
    measured_percent: float  # of the basal area
    seen_percent: float
    area_ha: float
    area_source: str


def stand_table(stand: Stand, class_width_cm: float = 5) -> list[StandRow]:
    """Each plot's rows together, its total first. A plot with no live tree has a total of 0."""
    if not class_width_cm >= 0.1:
        raise InputError("Diameter classes must be at least 1 mm wide.")
    trees, live = stand.trees, stand.live_per_ha
    classes = np.floor(np.nan_to_num(stand.diameters.dbh_cm) / class_width_cm + 1e-9).astype(int)
    names, species = np.unique(np.where(trees.species == "", UNKNOWN, trees.species), return_inverse=True)
    rows = totals(stand)
    rows += _rows(
        stand, "class", live, classes, lambda key: ("", key * float(class_width_cm), (key + 1.0) * class_width_cm)
    )
    if (trees.species != "").any():
        rows += _rows(stand, "species", live, species, lambda key: (names[key], np.nan, np.nan))
    rows += _rows(stand, "dead", stand.stems_per_ha - live, np.zeros_like(stand.plot))
    order = {name: place for place, name in enumerate(stand.plots)}
    return sorted(rows, key=lambda row: order[row.plot])


def totals(stand: Stand) -> list[StandRow]:
    """One row a plot."""
    return list(_rows(stand, "total", stand.live_per_ha, np.zeros_like(stand.plot)))


def _rows(
    stand: Stand,
    group: str,
    per_ha: np.ndarray,
    keys: np.ndarray,
    describe: Callable[[int], tuple[str, float, float]] = lambda _: ("", np.nan, np.nan),
) -> Iterator[StandRow]:
    rows, key_count = np.flatnonzero(per_ha), keys.max(initial=0) + 1
    cells = stand.plot[rows] * key_count + keys[rows]
    present = np.arange(len(stand.plots)) if group == "total" else np.unique(cells)
    index, weight, count = np.searchsorted(present, cells), per_ha[rows], stand.trees.count[rows]
    dbh_cm, imputed, own_sd, shared_sd = (column[rows] for column in stand.diameters)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(index, values, len(present)).astype(float)

    each = weight * basal_area_m2(dbh_cm)
    stems, basal, unseen = total(weight), total(each), 1 - stand.seen_share
    sampling = total(each**2 / count)  # the variance if stems stand at random
    stems_doubt = DEVIATIONS_95 * np.sqrt(unseen * total(weight**2 / count))
    doubt = DEVIATIONS_95 * np.sqrt(total((weight * own_sd) ** 2) + total(weight * shared_sd) ** 2 + unseen * sampling)
    with np.errstate(invalid="ignore"):
        columns = (
            np.rint(total(count)).astype(int),
            np.rint(total(count * imputed)).astype(int),
            *(stems, np.maximum(stems - stems_doubt, 0), stems + stems_doubt),
            *(basal, np.maximum(basal - doubt, 0), basal + doubt),
            200 * np.sqrt(basal / stems / np.pi),
            100 * DEVIATIONS_95 * np.sqrt(sampling) / basal,
            100 * total(each * ~imputed) / basal,
            np.full(len(present), 100 * stand.seen_share),
            stand.area_m2[present // key_count] / 1e4,
        )
    for cell, *figures in zip(present.tolist(), *(column.tolist() for column in columns), strict=True):
        plot, key = divmod(cell, int(key_count))
        yield StandRow._make((stand.plots[plot], group, *describe(key), *figures, stand.area_source))
