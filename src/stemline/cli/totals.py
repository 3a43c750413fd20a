from pathlib import Path
from typing import Annotated, Literal

import typer

from stemline.cli.clock import parse_moment, parse_shifts, parse_zone
from stemline.cli.terminal import Stdout, manner
from stemline.core.errors import InputError


def totals(
    log: Annotated[Path, typer.Argument(help="A file from `stemline count --log`. The count may be running.")],
    shifts: Annotated[
        str | None, typer.Option(help="When shifts start, as 06:00,14:00,22:00. By default, hours.", metavar="TIMES")
    ] = None,
    since: Annotated[str | None, typer.Option(help="Leave out earlier periods, as 2027-03-01.", metavar="DATE")] = None,
    timezone: Annotated[
        str | None, typer.Option(help="The clock's, as Europe/Berlin. By default, this machine's.", metavar="NAME")
    ] = None,
    kind: Annotated[Literal["table", "csv", "json"], typer.Option("--format", help="How to print them.")] = "table",
) -> None:
    """Print a count log's totals by hour or by shift, and whether each is complete."""
    from stemline.io.count_totals import as_csv, as_json, read_totals
    from stemline.views.count_table import totals_table

    if manner.as_json and kind == "csv":
        raise InputError("--json and --format csv exclude each other. Give one.")
    zone = None if timezone is None else parse_zone(timezone)
    starts = [] if shifts is None else parse_shifts(shifts)
    rows = read_totals(log, starts, zone, None if since is None else parse_moment("--since", since, zone))
    Stdout().show({"table": totals_table, "csv": as_csv, "json": as_json}["json" if manner.as_json else kind](rows))
