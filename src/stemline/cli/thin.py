import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from stemline.cli import lists
from stemline.cli.options import settings_text
from stemline.cli.results import warn_of_shortfalls
from stemline.cli.terminal import Overwrite, complain, say
from stemline.core.errors import InputError
from stemline.io.units import BASAL_AREA_M2_HA, DIAMETER_CM, LENGTH_M, STEMS_PER_HA

ADD_OUT = "\nAdd --out FOLDER for each tree's mark."
SETTINGS_FILE = "thinning.settings.toml"


class ThinFrom(StrEnum):
    BELOW = "below"
    ABOVE = "above"


def _rule(text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="The prescription; options beat its file")


@lists.with_list_options
def thin(
    trees: lists.Trees,
    out: Annotated[Path | None, typer.Option(help="A folder for thinning.csv and thinning.png.")] = None,
    prescription: Annotated[Path | None, _rule("The rules as TOML.", "FILE")] = None,
    basal_area: Annotated[str | None, _rule("To leave: 20m2/ha, 80ft2/ac.", "TARGET")] = None,
    stems: Annotated[str | None, _rule("Or to leave: 400/ha, 150/ac.", "TARGET")] = None,
    thin_from: Annotated[ThinFrom | None, _rule("Below, the default, cuts the thinnest first.", None, "--from")] = None,
    min_cut_dbh: Annotated[str | None, _rule("Cut nothing thinner: 12cm, 5in.", "DIAMETER")] = None,
    max_cut_dbh: Annotated[str | None, _rule("Cut nothing thicker.", "DIAMETER")] = None,
    spacing: Annotated[str | None, _rule("Cut first what stands closer to a tree that stays: 3m.", "LENGTH")] = None,
    keep: Annotated[list[str] | None, _rule("Never cut this species. Repeat it for several.", "SPECIES")] = None,
    boundary: Annotated[Path | None, _rule("Cut nothing outside this polygon.", "FILE")] = None,
    ignore_shown: Annotated[
        bool, typer.Option("--ignore-shown", help="Decide afresh on the trees that a survey marked live.")
    ] = False,
    imperial: lists.Imperial = False,
    as_json: lists.AsJson = False,
    overwrite: Overwrite = False,
    **reading: Any,
) -> None:
    """Mark each tree cut or leave, with a reason, and show the stand before and after."""
    settings = settings_text(thin, locals() | reading)
    from stemline.forest.prescription import Prescription
    from stemline.io.areas import read_polygon
    from stemline.io.files import composed, results_folder
    from stemline.io.prescriptions import read_rules
    from stemline.jobs import thinning as job
    from stemline.views.stand_text import Units
    from stemline.views.thinning_text import thinning_text

    if not (prescription or basal_area or stems or spacing):
        raise InputError("There is no target. Give one, as --basal-area 20m2/ha, --stems 400/ha or --spacing 3m.")
    inventory = lists.open_list(trees, **reading)
    file = inventory.file
    filed = read_rules(prescription, lambda: file.require_coordinates("A boundary")) if prescription else {}
    if basal_area or stems:
        filed |= {"basal_area_m2_ha": None, "stems_per_ha": None}
    given = {
        "basal_area_m2_ha": lists.optional_quantity(basal_area, BASAL_AREA_M2_HA, "--basal-area"),
        "stems_per_ha": lists.optional_quantity(stems, STEMS_PER_HA, "--stems"),
        "thin_from": thin_from and thin_from.value,
        "min_cut_dbh_cm": lists.optional_quantity(min_cut_dbh, DIAMETER_CM, "--min-cut-dbh"),
        "max_cut_dbh_cm": lists.optional_quantity(max_cut_dbh, DIAMETER_CM, "--max-cut-dbh"),
        "spacing_m": lists.optional_quantity(spacing, LENGTH_M, "--spacing"),
        "keep_species": (*filed.get("keep_species", ()), *map(composed, keep or ())),
        "boundary": boundary and read_polygon(boundary, file.require_coordinates("A boundary")),
    }
    rules = Prescription(**filed | {name: value for name, value in given.items() if value is not None})
    notes = [*file.table.notes, *job.check_species(file.trees, rules)]
    thinning = job.thin_inventory(inventory, rules, keep_shown=not ignore_shown)
    if out:
        names = [job.THINNING_FILE, job.THINNING_MAP, SETTINGS_FILE]
        inventory.refuse_to_replace(out, names)
        with results_folder(out, names, overwrite) as folder:
            (folder / SETTINGS_FILE).write_text(settings, encoding="utf-8")
            job.write_thinning(folder, thinning, imperial, file.coordinates)
            job.write_thinning_map(folder, thinning)
        notes += [] if file.coordinates else [f"The map needs the trees' positions. {file.no_positions}"]
    for note in notes:
        complain("note", note)
    if as_json:
        print(json.dumps(job.describe_thinning(thinning, imperial)))
    else:
        print(thinning_text(thinning, Units(imperial)))
        say(f"\n{_whereabouts(out / job.THINNING_FILE, out / job.THINNING_MAP)}" if out else ADD_OUT)
    warn_of_shortfalls(thinning, imperial, was_printed=not as_json)


def _whereabouts(table: Path, picture: Path) -> str:
    return f"Each tree's mark is in {table}" + f", and the map in {picture}" * picture.exists()
