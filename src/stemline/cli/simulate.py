import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from stemline.cli.terminal import Out, Overwrite, print_done, progress
from stemline.core.settings import Settings
from stemline.simulate.belt_settings import BeltSettings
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
    print_done(f"{len(walk)} simulated frames and their truth are in {out}", {"folder": out, "frames": len(walk)})


def belt(
    out: Out,
    scene: Annotated[list[str] | None, typer.Option(help="Render only this scene. Repeat it for several.")] = None,
    overwrite: Overwrite = False,
    **settings: Any,
) -> None:
    """Twelve seeded scenes of a production line, each with the true box of one part, in OTB layout."""
    from stemline.jobs.belt_simulation import write_scenes
    from stemline.simulate.belt_scenes import SCENES, scene_named

    names = list(dict.fromkeys(scene or SCENES))
    frames = sum(scene_named(name).frames for name in names)
    with progress("Rendering", frames) as advance:
        write_scenes(names, BeltSettings(**settings), out, overwrite, advance)
    text = f"{frames} simulated frames and their truth are in {out}: {', '.join(names)}"
    print_done(text, {"folder": out, "frames": frames, "scenes": names})


def _register(command: Callable[..., None], settings: type[Settings]) -> None:
    """With one option for each setting, so that names, defaults and help are written once."""
    options = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=typer.Option(field.default, help=field.description),
            annotation=field.annotation,
        )
        for name, field in settings.model_fields.items()
    ]
    own = list(inspect.signature(command).parameters.values())[:-1]
    command.__signature__ = inspect.Signature(own + options)  # type: ignore[attr-defined]
    app.command()(command)


_register(forest, WalkSettings)
_register(belt, BeltSettings)
