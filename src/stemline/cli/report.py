from pathlib import Path
from typing import Annotated

import typer

from stemline.cli.clock import parse_moment, parse_shifts, parse_zone
from stemline.cli.terminal import print_done
from stemline.core.errors import InputError, OutputError


def _log_option(text: str, metavar: str) -> typer.models.OptionInfo:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="For a count log")


def report(
    source: Annotated[Path, typer.Argument(help="A count log, or a survey's folder.", show_default=False)],
    out: Annotated[
        Path | None, typer.Option(help="By default the log's name with .html, or the folder's report.html.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    shifts: Annotated[str | None, _log_option("When shifts start, as 06:00,14:00,22:00.", "TIMES")] = None,
    since: Annotated[str | None, _log_option("Leave out earlier periods, as 2027-03-01.", "DATE")] = None,
    timezone: Annotated[str | None, _log_option("As Europe/Berlin. By default, this machine's.", "NAME")] = None,
    pictures: Annotated[Path | None, _log_option("The count's --pictures, if they have moved.", "DIR")] = None,
) -> None:
    """Write a report on a count log or a survey: one HTML file that needs no network."""
    from stemline.io.files import check_result_file, require, result_file

    if out and (out.suffix.lower() not in (".html", ".htm")):
        raise OutputError(f"A report is an HTML file, so --out {out} must end in .html.")
    if require(source).is_dir():
        from stemline.jobs.recompute import rewrite_report
        from stemline.jobs.survey_folder import REPORT_FILE, open_folder

        if shifts or since or timezone or pictures:
            raise InputError("--shifts, --since, --timezone and --pictures are for a count log. Leave them out.")
        survey, own = open_folder(source), source / REPORT_FILE
        out = out or own
        with result_file(out, overwrite or out.resolve() == own.resolve()) as scratch:
            rewrite_report(survey, scratch)
    else:
        from stemline.io.count_history import read_history
        from stemline.jobs.count_report import write_count_report

        zone = None if timezone is None else parse_zone(timezone)
        starts = [] if shifts is None else parse_shifts(shifts)
        out = out or source.with_suffix(".html")
        if out.exists() and out.samefile(source):
            raise OutputError(f"The report would replace {source}. Name a count log, and another --out.")
        if pictures and not pictures.is_dir():
            raise InputError(f"--pictures {pictures} is no folder. Name the one that the count kept them in.")
        check_result_file(out, overwrite)
        history = read_history(source, starts, zone, None if since is None else parse_moment("--since", since, zone))
        with result_file(out, overwrite) as scratch:
            write_count_report(scratch, source, history, bool(starts), zone, pictures)
    print_done(f"The report is {out}", {"file": out})
