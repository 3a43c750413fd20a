import json
import sys
from collections import Counter
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from stemline.cli.boxes import BoxParser, parse_box
from stemline.cli.parts import Chessboard, MaxScale, MaxTurnDeg, MinScale, MmPerPx, SquareMm, plane_of, search_changes
from stemline.cli.terminal import Overwrite, Stdout, complain, manner
from stemline.core.errors import InputError

Parser = BoxParser


def locate(
    part: Annotated[Path, typer.Argument(help="A file from `stemline teach`. Name several for several kinds.")],
    images: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    region: Annotated[
        str | None, typer.Option(help="Only parts whose centre is in this box, in pixels from 0.", metavar="X,Y,W,H")
    ] = None,
    min_score: Annotated[float | None, typer.Option(help="From 0 to 1. By default, as teaching set it.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for pictures of what was found.", metavar="DIR")] = None,
    max_turn_deg: MaxTurnDeg = None,
    min_scale: MinScale = None,
    max_scale: MaxScale = None,
    mm_per_px: MmPerPx = None,
    chessboard: Chessboard = None,
    square_mm: SquareMm = None,
    overwrite: Overwrite = False,
) -> None:
    """Find every instance of a taught part in photos. Prints one line of JSON for each."""
    from stemline.core.boxes import Box
    from stemline.io.images import SUFFIXES
    from stemline.io.parts import load_part, part_version
    from stemline.jobs.locating import Query, impostor_notes, locate_parts
    from stemline.line.finder import Finder
    from stemline.line.match import SearchSettings
    from stemline.views.words import counted

    if min_score is not None and not 0 < min_score <= 1:
        raise InputError(f"--min-score must be above 0 and at most 1, not {min_score:g}.")
    more_parts = list(takewhile(lambda path: path.suffix.lower() not in SUFFIXES and part_version(path), images[:-1]))
    changes, parts = search_changes(max_turn_deg, min_scale, max_scale), map(load_part, [part, *more_parts])
    finder = Finder([replace(one, search=SearchSettings(**one.search.model_dump() | changes)) for one in parts])
    box = None if region is None else Box(*parse_box(region, "--region"))
    query = Query(finder, box, min_score, plane_of(mm_per_px, chessboard, square_mm))

    found, impostors, searched, failed = Counter({one.name: 0 for one in finder.parts}), [], 0, 0
    stdout = Stdout()
    for outcome in locate_parts(images[len(more_parts) :], query, out, overwrite):
        if stdout.is_closed and not out:
            raise typer.Exit(int(failed > 0))
        if isinstance(outcome, InputError):
            complain("error", str(outcome))
            failed += 1
        else:
            stdout.show("".join(f"{json.dumps(match)}\n" for match in outcome.lines))
            found.update(match["part"] for match in outcome.lines)
            impostors += outcome.impostors
            searched += 1
    for note in impostor_notes(impostors, finder.parts):
        complain("note", note)
    if searched and not (found.total() or impostors):
        complain("note", "A missed part may be another size (--min-scale, --max-scale) or score less (--min-score).")
    if searched and not manner.quiet:
        totals = ", ".join(f"{number} {name}" for name, number in found.items())
        faults = f" {counted(failed, 'other')} could not be searched." if failed else ""
        pictures = f" Pictures are in {out}" if out else ""
        print(f"Found {totals} in {counted(searched, 'image')}.{faults}{pictures}", file=sys.stderr)
    raise typer.Exit(int(failed > 0))
