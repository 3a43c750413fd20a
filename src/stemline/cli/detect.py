from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stemline.cli.terminal import Device, MinConfidence, Model, Overwrite, print_outcomes


class LabelFormat(StrEnum):
    YOLO = "yolo"
    COCO = "coco"


def detect(
    images: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    out: Annotated[Path | None, typer.Option(help="A folder for pictures of what was found.")] = None,
    labels: Annotated[Path | None, typer.Option(help="A folder for a label set, to correct and train on.")] = None,
    label_format: Annotated[LabelFormat, typer.Option(help="Of that label set.")] = LabelFormat.YOLO,
    model: Model = None,
    min_confidence: MinConfidence = 0.5,
    device: Device = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """Find the stems in photos. Prints one line of JSON for each photo."""
    from stemline.detector.network import StemDetector
    from stemline.jobs.detection import detect_photos

    detector = StemDetector(min_confidence, model=model, device=device)
    print_outcomes(detect_photos(images, detector, out, labels, label_format.value, overwrite), out)
