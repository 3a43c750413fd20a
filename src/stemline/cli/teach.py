from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from stemline.cli.boxes import join_boxes, parse_box
from stemline.cli.parts import MaxScale, MaxTurnDeg, MinScale, search_changes
from stemline.cli.settings import COMMON_FLAGS
from stemline.cli.terminal import manner, print_done, warn
from stemline.core.errors import InputError

LISTS = ("--not", "--mask")
FLAGS = ("--", "--overwrite", *COMMON_FLAGS)


class Parser(TyperCommand):
    """Gives `--not` all of `bad/*.png`, of which all but the first would otherwise be taught as the part."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        option, has_source = "", False
        for is_option, run in groupby(join_boxes(args), lambda word: word.startswith("--") or word in FLAGS):
            group = list(run)
            if is_option:
                option = group[-1]
            elif option in LISTS and has_source:
                group = [word for value in group for word in (option, value)][1:]
            elif option in LISTS and len(group) > 2:
                raise InputError(f"It is unclear which files {option} takes. Name the part's own pictures first.")
            else:
                takes_value = option not in ("", *FLAGS) and "=" not in option
                has_source = has_source or len(group) > takes_value
            words += group
        return super().parse_args(ctx, words)


def teach(
    sources: Annotated[
        list[Path],
        typer.Argument(help="An image or a video, with --box. Or crops, folders of crops, or a label set."),
    ],
    out: Annotated[Path, typer.Option(help="The part file, such as gear.part.", metavar="FILE", show_default=False)],
    box: Annotated[
        list[str] | None,
        typer.Option(help="The part's left, top and size, in pixels from 0. Repeat it for more.", metavar="X,Y,W,H"),
    ] = None,
    frame: Annotated[
        list[int] | None,
        typer.Option(help="The video's frame that the box is in, from 0. Or one for each box.", min=0, metavar="N"),
    ] = None,
    kind: Annotated[str | None, typer.Option("--class", help="The label set's class to learn.")] = None,
    mask: Annotated[
        list[Path] | None,
        typer.Option(help="White on the part, and of the image's size or the box's.", metavar="IMAGE"),
    ] = None,
    negatives: Annotated[
        list[Path] | None,
        typer.Option("--not", help="Images, folders or videos that show no such part.", metavar="PATH..."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="What results call it. By default, as its file.")] = None,
    picture: Annotated[Path | None, typer.Option(help="A .png to show what was learnt.", metavar="FILE")] = None,
    max_turn_deg: MaxTurnDeg = None,
    min_scale: MinScale = None,
    max_scale: MaxScale = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace those files if they exist.")] = False,
) -> None:
    """Learn a part from a box round it, or from several examples. It is then found at any angle."""
    from stemline.core.boxes import Box
    from stemline.jobs.teaching import Lesson, teach_part
    from stemline.line.match import SearchSettings

    boxes = [Box(*parse_box(text)) for text in box or ()]
    lesson = Lesson(sources, boxes, frame or (), kind, mask or (), negatives or ())
    search = SearchSettings(**search_changes(max_turn_deg, min_scale, max_scale))
    learnt = teach_part(lesson, out.stem if name is None else name, search, out, picture, overwrite, warn)
    text = "\n".join([*learnt, f"The part is in {out}" + (f", and its picture in {picture}" if picture else "")])
    print_done(text, {"file": out, "picture": picture, "part": _describe(out) if manner.as_json else None})


def _describe(path: Path) -> dict[str, Any]:
    """As `inspect` does."""
    from stemline.jobs.inspection import files, kinds
    from stemline.jobs.inspection.report import Report

    files.part(report := Report(kinds.PART), path)
    return report.facts
