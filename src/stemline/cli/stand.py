import json
from pathlib import Path
from typing import Annotated, Any

import typer

from stemline.cli import lists
from stemline.cli.options import settings_text
from stemline.cli.terminal import Overwrite, complain
from stemline.io.units import DIAMETER_CM

SETTINGS_FILE = "stand.settings.toml"


@lists.with_list_options
def stand(
    trees: lists.Trees,
    out: Annotated[Path | None, typer.Option(help="A folder for stand.csv.")] = None,
    class_width: Annotated[
        str | None, typer.Option(help="Of the diameter classes: 5cm, or 2in with --imperial.", metavar="DIAMETER")
    ] = None,
    imperial: lists.Imperial = False,
    as_json: lists.AsJson = False,
    overwrite: Overwrite = False,
    **reading: Any,
) -> None:
    """Give each plot's stems and basal area per hectare, by diameter class and species."""
    settings = settings_text(stand, locals() | reading)
    from stemline.io.files import results_folder
    from stemline.jobs import stand as job
    from stemline.views.stand_text import Units, stand_text

    inventory = lists.open_list(trees, **reading)
    laid_out = inventory.stand()
    rows = job.tabulate(laid_out, imperial, lists.optional_quantity(class_width, DIAMETER_CM, "--class-width"))
    if out:
        inventory.refuse_to_replace(out, [job.STAND_FILE])
        with results_folder(out, [job.STAND_FILE, SETTINGS_FILE], overwrite) as folder:
            (folder / SETTINGS_FILE).write_text(settings, encoding="utf-8")
            job.write_stand(folder, rows, imperial)
    for note in inventory.file.table.notes:
        complain("note", note)
    if as_json:
        print(json.dumps(job.describe_stand(laid_out, rows, imperial)))
    else:
        print(stand_text(rows, job.left_out(laid_out), laid_out.min_dbh_cm, Units(imperial)))
