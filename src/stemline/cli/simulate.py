import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from stemline.cli.terminal import Out, Overwrite, progress
from stemline.simulate.settings import WalkSettings

app = typer.Typer(no_args_is_help=True, help="Render recordings with exact truth.")


def forest(
    out: Out,
    stem_map: Annotated[
        Path | None, typer.Option(help="A CSV file with x_m, y_m and dbh_cm to lay the stand out by.")
    ] = None,
    overwrite: Overwrite = False,
    **settings: Any,
) -> None:
    """A seeded stereo walk through a stand, with its poses, stems, boxes, masks and identities."""
    from stemline.io.tables import read_stem_map
    from stemline.jobs.simulation import write_walk
    from stemline.simulate.walk import Walk

    walk = Walk(WalkSettings(**settings), read_stem_map(stem_map) if stem_map else None)
    with progress("Rendering", len(walk)) as advance:
        write_walk(walk, out, overwrite, advance)
    print(f"{len(walk)} simulated frames and their truth are in {out}")


# One option for each setting, so that names, defaults and help are written once.
_options = [
    inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=typer.Option(field.default, help=field.description),
        annotation=field.annotation,
    )
    for name, field in WalkSettings.model_fields.items()
]
_own = list(inspect.signature(forest).parameters.values())[:-1]
forest.__signature__ = inspect.Signature(_own + _options)  # type: ignore[attr-defined]
app.command()(forest)
