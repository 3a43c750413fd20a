"""The options that say how a recording is read, and which part of it."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Start = Annotated[
    str | None,
    typer.Option(help="The first frame: its number from 0, or a time such as 12.5s or 1:30.", metavar="FRAME|TIME"),
]
End = Annotated[str | None, typer.Option(help="The frame or time to stop before.", metavar="FRAME|TIME")]
Layout = Annotated[
    Literal["side-by-side", "top-bottom", "single"] | None,
    typer.Option(help="How one picture holds the cameras; by default, told from what it shows."),
]
Poses = Annotated[
    Path | None, typer.Option(help="The left camera's poses from your own odometry, as a TUM file.", metavar="FILE")
]
DepthUnit = Annotated[str | None, typer.Option(help="One step of a depth image, such as mm or 0.25mm.", metavar="UNIT")]
Topics = Annotated[
    list[str] | None,
    typer.Option("--topic", help="A bag's image topic. Repeat it for the right camera, or for depth.", metavar="NAME"),
]
