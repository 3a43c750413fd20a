"""One summary across a batch's recordings: as a table, as JSON and as text."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from stemline.io.files import results_folder, write_versioned
from stemline.io.tables import write_table
from stemline.io.units import in_system
from stemline.jobs.batch.folders import SUMMARY_FILES
from stemline.jobs.batch.orders import Job, Order, Outcome, as_text
from stemline.jobs.stand import records

FORMAT_VERSION = 1
AVERAGED = ("stems_per_ha", "basal_area_m2_ha")
STAND_FIGURES = ("trees", "area_ha", *AVERAGED)
COUNT_FIGURES = ("count", "doubtful", "unknown", "missed_s", "incomplete")
NO_STAND = "It has no stand table, which needs stereo or depth, and ground that was seen well."


def summarise(job: Job, outcomes: Sequence[tuple[Order, Outcome]]) -> dict[str, Any]:
    """By the folders' names, so that the order in which the recordings were listed does not matter."""
    entries: list[dict[str, Any]] = []
    figures = {}
    for order, outcome in sorted(outcomes, key=lambda pair: pair[0].folder):
        name, is_done = Path(order.folder).name, outcome.status == "done"
        if is_done and outcome.figures:
            figures[name] = outcome.figures
        message = outcome.error or NO_STAND * (is_done and not outcome.figures)
        entry = {"name": name, "status": outcome.status, "work": outcome.work, "recording": as_text(order.recording)}
        entries.append(entry | {"message": message, "warnings": [*map(as_text, outcome.notes + outcome.warnings)]})
    left_out = [entry["name"] for entry in entries if entry["name"] not in figures]
    if job.kind == "survey":
        imperial = bool(job.options.get("imperial"))
        rows = records([figures.get(one["name"], dict.fromkeys(STAND_FIGURES)) for one in entries], imperial)
        across = _means(list(figures.values()), imperial)
    else:
        rows = [{"parts": figures.get(one["name"], {})} for one in entries]
        across = {"total": add_counts(one for parts in figures.values() for one in parts.items())}
    head = {"stemline_version": version("stemline"), "kind": job.kind, "n": len(figures), **across}
    return head | {"left_out": left_out, "recordings": [one | row for one, row in zip(entries, rows, strict=True)]}


def write_summary(out: Path, summary: Mapping[str, Any]) -> None:
    figures, rows = _table(summary)
    columns = ["group", "name", "status", "work", "n", *figures, "recording", "message"]
    for row in rows:  # a small plot's area needs more decimals than other numbers
        row |= {name: f"{row[name]:.6f}" for name in figures if name.startswith("area") and row.get(name)}
    with results_folder(out, SUMMARY_FILES, overwrite=True) as folder:
        write_table(folder / SUMMARY_FILES[0], columns, (dict.fromkeys(columns) | row for row in rows))
        write_versioned(folder / SUMMARY_FILES[1], FORMAT_VERSION, dict(summary))


def summary_text(summary: Mapping[str, Any]) -> str:
    figures, rows = _table(summary)
    lines = [["name", "status", *figures]]
    for row in rows:
        status = (
            f"n = {row['n']}" if "n" in row else row["status"] + f" ({row['work']})" * (row["work"] not in ("run", ""))
        )
        lines.append([row.get("name", row["group"].replace("_", " ")), status, *(_cell(row, one) for one in figures)])
    widths, sides = [max(map(len, column)) for column in zip(*lines, strict=True)], "<<" + ">" * len(figures)
    text = "\n".join("  ".join(map("{:{}{}}".format, line, sides, widths)).rstrip() for line in lines)
    return text + f"\nLeft out: {', '.join(summary['left_out'])}." * bool(summary["left_out"])


def _means(plots: list[dict[str, Any]], imperial: bool) -> dict[str, Any]:
    """Each plot weighs the same. The standard error is s / sqrt(n), with n - 1 in s."""
    values, n = {name: [plot[name] for plot in plots] for name in AVERAGED}, len(plots)
    means = {name: statistics.fmean(one) if n else None for name, one in values.items()}
    errors = {name: statistics.stdev(one) / math.sqrt(n) if n > 1 else None for name, one in values.items()}
    return dict(zip(("mean", "standard_error"), records([means, errors], imperial), strict=True))


def add_counts(counts: Iterable[tuple[str, Mapping[str, Any]]]) -> dict[str, Any]:
    """The sums for each part. One incomplete count makes its sum so."""
    totals: dict[str, dict[str, Any]] = {}
    for part, figures in counts:
        sums = totals.setdefault(part, dict.fromkeys(COUNT_FIGURES, 0))
        sums |= {name: round(sums[name] + figures[name], 3) for name in COUNT_FIGURES}
    return {part: sums | {"incomplete": bool(sums["incomplete"])} for part, sums in sorted(totals.items())}


def _table(summary: Mapping[str, Any]) -> tuple[list[str], list[dict[str, Any]]]:
    """The names of the figures, and the rows."""
    rows = [
        {"group": "recording", **one, "message": " ".join(filter(None, [one["message"], *one["warnings"]]))}
        for one in summary["recordings"]
    ]
    if summary["kind"] == "survey":
        rows += [{"group": group, "n": summary["n"], **summary[group]} for group in ("mean", "standard_error")]
        return [in_system(name, AVERAGED[0] not in summary["mean"]).name for name in STAND_FIGURES], rows
    rows.append({"group": "total", "n": summary["n"], "parts": summary["total"]})
    by_part = [row | {"part": part} | sums for row in rows for part, sums in (row["parts"] or {"": {}}).items()]
    return ["part", *COUNT_FIGURES], by_part


def _cell(row: Mapping[str, Any], name: str) -> str:
    value = row.get(name, "")
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.{4 if name.startswith('area') else 2 if name.startswith('basal') else 1}f}"
    return "-" if value is None else str(value)
