"""From a tree list and a prescription to a cut and leave list."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from stemline.core.errors import InputError
from stemline.forest.prescription import Prescription
from stemline.forest.stand_table import totals
from stemline.forest.thinning import Mark, Thinning, thin
from stemline.forest.tree_list import TreeList, label_key
from stemline.io.coordinates import Coordinates
from stemline.io.images import write_image
from stemline.io.prescriptions import MARKS_FILE, read_shown_marks
from stemline.io.tables import write_columns
from stemline.io.units import in_system
from stemline.jobs.stand import Inventory, records
from stemline.views.plan import draw_thinning

FORMAT_VERSION = 1
THINNING_FILE, THINNING_MAP = "thinning.csv", "thinning.png"


def thin_inventory(inventory: Inventory, prescription: Prescription, keep_shown: bool = True) -> Thinning:
    """The marks that a survey showed stand, since its cuts may have been made."""
    file, shown = inventory.file, dict[str, Mark]()
    if prescription.spacing_m and len(file.trees):
        file.require_coordinates("A spacing")
    if keep_shown and file.is_survey and (marks := file.table.path.with_name(MARKS_FILE)).exists():
        shown = read_shown_marks(marks)
    return thin(file.trees, prescription, inventory.area, inventory.min_dbh_cm, shown)


def check_species(trees: TreeList, prescription: Prescription) -> list[str]:
    """A misspelt species to keep would be cut. Gives notes on those that seem just to be absent."""
    listed = {label_key(name): name for name in set(trees.species.tolist()) if name}
    absent = [name for name in prescription.keep_species if label_key(name) not in listed]
    others = sorted(listed.keys() - set(map(label_key, prescription.keep_species)))
    for name in absent:
        alike = [key for key in others if label_key(name) in key] or get_close_matches(label_key(name), others, 5, 0.8)
        if alike or (listed and len(absent) == len(prescription.keep_species)):
            names = ", ".join(listed[key] for key in (alike or others)[:20])
            raise InputError(
                f"No tree is called {name!r}, a species to keep. Use the list's own names, such as {names}."
            )
    return [f"No tree is called {name!r}, a species to keep." for name in absent]


def write_thinning(
    folder: Path, thinning: Thinning, imperial: bool = False, coordinates: Coordinates | None = None
) -> None:
    """thinning.csv, straight into `folder`. Positions are in the list's own `coordinates`, and otherwise in metres."""
    stand, trees, coordinates = thinning.before, thinning.before.trees, coordinates or Coordinates()
    names = ("lon", "lat") if coordinates.unit == "deg" else (f"x_{coordinates.unit}", f"y_{coordinates.unit}")
    dbh, per_area = in_system("dbh_cm", imperial), in_system("stems_per_ha", imperial)
    columns = {
        "plot": trees.plot,
        "tree_id": trees.tree_id,
        **dict(zip(names, coordinates.from_metres(trees.xy_m).T, strict=True)),
        "species": trees.species,
        dbh.name: stand.diameters.dbh_cm / dbh.size,
        "imputed": stand.diameters.imputed.astype(int),
        "dead": trees.dead.astype(int),
        per_area.name: stand.stems_per_ha / per_area.size,
        "mark": thinning.marks,
        "reason": thinning.reasons,
    }
    write_columns(folder / THINNING_FILE, columns, {"lon": 8, "lat": 8})


def write_thinning_map(folder: Path, thinning: Thinning) -> None:
    """thinning.png, if the trees have positions."""
    if np.any(thinning.before.trees.placed & thinning.before.large_enough):
        write_image(folder / THINNING_MAP, draw_thinning(thinning))


def describe_thinning(thinning: Thinning, imperial: bool = False) -> dict[str, Any]:
    """Each plot before and after, for JSON."""
    rules, plots = thinning.prescription, []
    before, after = (records([row._asdict() for row in totals(s)], imperial) for s in (thinning.before, thinning.after))
    for outcome, first, last in zip(thinning.outcomes, before, after, strict=True):
        amounts = {"target": rules.target, "residual": outcome.after}
        plots.append(
            {
                "plot": outcome.plot,
                "verdict": outcome.verdict,
                **records([{f"{name}_{rules.target_kind}": value for name, value in amounts.items()}], imperial)[0],
                "trees_cut": first["trees"] - last["trees"],
                "trees_too_close": outcome.too_close,
                "before": first,
                "after": last,
            }
        )
    return {"format_version": FORMAT_VERSION, "prescription": rules.model_dump(), "plots": plots}
