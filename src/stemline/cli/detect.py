import json
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from stemline.cli.terminal import MinConfidence, Overwrite, complain
from stemline.core.errors import InputError


def detect(
    images: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    out: Annotated[Path | None, typer.Option(help="A folder for pictures of what was found.")] = None,
    min_confidence: MinConfidence = 0.5,
    overwrite: Overwrite = False,
) -> None:
    """Find the stems in photos. Prints one line of JSON for each photo."""
    from stemline.detector.network import StemDetector
    from stemline.io.files import results_folder
    from stemline.io.images import read_image, write_image
    from stemline.jobs.shots import describe, find_photos, picture_names
    from stemline.views.overlays import draw_detections

    photos, detector, unreadable = find_photos(images), StemDetector(min_confidence), False
    names = picture_names(photos)
    with results_folder(out, names, overwrite) if out else nullcontext() as folder:
        for photo, name in zip(photos, names, strict=True):
            try:
                image = read_image(photo)
            except InputError as error:
                complain("error", str(error))
                unreadable = True
                continue
            detections = detector.detect(image)
            print(json.dumps(describe(photo, detections)), flush=True)
            if folder:
                write_image(folder / name, draw_detections(image, detections))
    raise typer.Exit(int(unreadable))
