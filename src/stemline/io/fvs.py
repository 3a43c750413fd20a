"""An input database for the Forest Vegetation Simulator: SQLite, in inches and acres."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stemline.forest.stand import Stand
from stemline.forest.tree_list import rows_by_group
from stemline.io.databases import insert, new_database
from stemline.io.earth import Placement
from stemline.io.units import ACRE_HA, INCH_CM

MOST_RECORDS = 1900  # FVS holds 3,000 a stand, and 2,000 in some variants
LARGEST_ID = 9_999_999
LIVE, DEAD_OF_OLD = 1, 8  # history codes; 6 would tell FVS that it died lately, and alter its rate of mortality
LEAVE, CUT = 1, 2  # prescription codes, for the keyword ThinPRSC
OTHER_SPECIES = "OT"
SCHEMA = """
CREATE TABLE FVS_StandInit (
    Stand_CN TEXT, Stand_ID TEXT, Variant TEXT, Groups TEXT, Latitude REAL, Longitude REAL,
    Basal_Area_Factor REAL, Inv_Plot_Size REAL, Brk_DBH REAL, Num_Plots INTEGER, Sam_Wt REAL
);
CREATE TABLE FVS_TreeInit (
    Stand_CN TEXT, Stand_ID TEXT, Plot_ID INTEGER, Tree_ID INTEGER, Tree_Count REAL, History INTEGER, Species TEXT,
    DBH REAL, Prescription INTEGER
);
"""


class _Record(NamedTuple):
    tree_id: int
    per_acre: float
    history: int
    species: str
    dbh_in: float
    prescription: int | None


def write_fvs(
    path: Path, name: str, stand: Stand, cut: np.ndarray | None, placement: Placement | None, variant: str | None
) -> None:
    """Each plot is a stand with one plot of one acre, so that Tree_Count is trees per acre."""
    name, trees = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:20] or "stand", stand.trees
    where = (placement.latitude_deg, placement.longitude_deg) if placement else (None, None)
    ids = _whole_numbers(trees.tree_id.tolist())
    with new_database(path, SCHEMA) as database:
        for plot, rows in enumerate(rows_by_group(stand.plot, len(stand.plots))):
            stand_id = f"{name}_{plot + 1}" if len(stand.plots) > 1 else name
            design = (-1, 1, 999, 1, stand.area_m2[plot] / 1e4 / ACRE_HA)
            insert(database, "FVS_StandInit", [(stand_id, stand_id, variant, "All_Stands", *where, *design)])
            records = [
                _Record(
                    ids[row],
                    stand.stems_per_ha[row] * ACRE_HA,
                    DEAD_OF_OLD if trees.dead[row] else LIVE,
                    trees.species[row] or OTHER_SPECIES,
                    round(stand.diameters.dbh_cm[row] / INCH_CM, 3),
                    None if cut is None else CUT if cut[row] else LEAVE,
                )
                for row in rows[stand.stems_per_ha[rows] > 0]
            ]
            insert(database, "FVS_TreeInit", ((stand_id, stand_id, 1, *record) for record in _few_enough(records)))


def _whole_numbers(names: list[str]) -> list[int]:
    """Other ids than those are numbered on from the highest."""
    ids = [int(name) if re.fullmatch("[0-9]{1,7}", name) else None for name in names]
    spare = iter(range(max(filter(None, ids), default=0) + 1, 2 * LARGEST_ID))
    return [next(spare) if number is None else number for number in ids]


def _few_enough(records: list[_Record]) -> Iterable[_Record]:
    """Like trees share a record if there are too many, in the narrowest classes that do. Basal area is kept."""
    if len(records) <= MOST_RECORDS:
        return records
    for width_in in (0.1, 0.2, 0.5, 1, 2):
        groups = defaultdict(list)
        for record in records:
            groups[record.species, record.history, record.prescription, record.dbh_in // width_in].append(record)
        if len(groups) <= MOST_RECORDS:
            break
    return map(_pooled, groups.values())


def _pooled(records: list[_Record]) -> _Record:
    per_acre = sum(record.per_acre for record in records)
    squares = sum(record.per_acre * record.dbh_in**2 for record in records)
    return records[0]._replace(per_acre=per_acre, dbh_in=round((squares / per_acre) ** 0.5, 3))
