"""The options of the commands that take a live camera."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stemline.cli.terminal import warn
from stemline.core.errors import InputError

if TYPE_CHECKING:
    from stemline.io.live import LiveOptions


def _option(text: str, metavar: str | None = None, **limits: Any) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Live camera", **limits)


CameraSize = Annotated[str | None, _option("The size to ask of a USB camera, both views together.", "WxH")]
CameraRateHz = Annotated[float | None, _option("The frame rate to ask of a USB camera.", min=0.1, max=1000)]
GiveUpS = Annotated[
    float | None, _option("End the run after so long without a frame: by default 60 s, or for a count never.", min=1)
]
Record = Annotated[Path | None, _option("A new folder for the frames that were used, to repeat the run on.", "DIR")]


def live_options(size: str | None, rate_hz: float | None, give_up_s: float | None) -> "LiveOptions":
    from stemline.io.live import LiveOptions

    sides = re.fullmatch(r"\s*([1-9]\d{1,4})\s*[x\u00d7*,]\s*([1-9]\d{1,4})\s*", size or "", re.IGNORECASE)
    if size is not None and not sides:
        raise InputError(f"--camera-size {size[:40]!r} is no size. Give width and height in pixels, as 1280x720.")
    return LiveOptions((int(sides[1]), int(sides[2])) if sides else None, rate_hz, give_up_s, warn)
