"""A survey's report.html, from the same values as its tables."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from stemline.core.errors import InputError
from stemline.forest.thinning import CUT, REMOVED
from stemline.io.files import read_versioned
from stemline.io.portraits import Portrait, read_portraits
from stemline.io.terrain import read_terrain
from stemline.io.units import in_system
from stemline.jobs.exports import Corrected, tree_columns
from stemline.jobs.report_map import ground_plan
from stemline.jobs.stand import tabulate
from stemline.jobs.survey_folder import FORMAT_VERSION, RUN_FILE, lost_spans
from stemline.views.report.page import column, discreet, last_name, numbers, write_page
from stemline.views.report.photos import within_budget
from stemline.views.report.stands import Stands
from stemline.views.stand_text import Units
from stemline.views.thinning_text import shortfalls

PHOTOS_BYTES, LEAST_PHOTO_BYTES = 14_000_000, 1500  # Base64 adds a third
MOST_LOST_LISTED = 12
USUAL_DBH_CM = 20  # for drawing a stem of which nothing is known
NOT_MEASURED = "not measured: "

Read = TypeVar("Read")


def write_survey_report(
    path: Path, corrected: Corrected, faults: Sequence[str], notes: Sequence[str], checks: Sequence[str]
) -> None:
    survey, trees, stand, thinning = corrected.survey, corrected.trees, corrected.stand, corrected.thinning
    imperial = survey.options.imperial
    units, stands = Units(imperial), Stands(partial(tabulate, imperial=imperial), imperial)
    sources, warnings = read_versioned(survey.path / RUN_FILE, FORMAT_VERSION, _from_run)
    warnings += [*faults, *notes, *_lost(corrected), *(shortfalls(thinning, units) if thinning else ())]
    if not survey.walks:
        warnings.insert(0, "One camera gives no positions or diameters, so there is no map. They need stereo or depth.")

    def optional(read: Callable[[Path], Read], otherwise: Read) -> Read:
        try:
            return read(survey.path)
        except InputError as error:
            warnings.append(f"{error} This report does without it.")
            return otherwise

    portraits, terrain_m = optional(read_portraits, dict[str, Portrait]()), optional(read_terrain, np.zeros((0, 3)))
    photos = _photos({row: portraits[name] for row, name in enumerate(trees.tree_id) if name in portraits}, units)
    cells, is_measured = tree_columns(corrected, imperial), np.isfinite(trees.dbh_cm) & ~trees.removed
    sizes_cm = np.where(is_measured & (stand.inside if stand else True), trees.dbh_cm, 0)
    data = {
        "trees": _stems(corrected, cells, units),
        "columns": [one for one in _columns(corrected, cells, imperial) if set(one["values"]) - {"", None}],
        "groups": _groups(corrected, units),
        "map": ground_plan(corrected, terrain_m, imperial),
        "first": max(photos or range(len(trees)), key=lambda row: sizes_cm[row], default=0),
    }
    write_page(
        path,
        "survey.html",
        ("table.js", "map.js", "scene.js", "survey.js"),
        with_plotly=bool(survey.walks and len(trees)),
        name=survey.path.resolve().name,
        about=[*sources, *_about(corrected, units)],
        units=units,
        found=int(np.sum(~trees.removed)),
        measured=int(is_measured.sum()),
        warnings=list(dict.fromkeys(map(discreet, warnings))),
        checks=list(map(discreet, checks)),
        plots=list(stands.plots(stand)) if stand else [],
        chart=None if stand else stands.tally(trees.dbh_cm[is_measured & ~trees.dead]),
        thinned=list(stands.thinned(thinning)) if thinning else [],
        data=data,
        photos=photos,
    )


def _from_run(run: dict[str, Any]) -> tuple[list[str], list[str]]:
    """What was surveyed, and the warnings."""
    paths = run["joined"]["surveys"] if "joined" in run else run.get("inputs", {}).get("recording", [])
    names = " and ".join(name for name in map(last_name, paths) if name not in ("left", "right"))
    warnings = [str(warning) for warning in run.get("warnings", [])]
    if (ending := run.get("ending", "complete")) != "complete":
        warnings.insert(0, f"The survey ended early ({ending}), so it covers only a part of the recording.")
    return [f"{'Joined from' if 'joined' in run else 'From'} {names}"] if names else [], warnings


def _about(corrected: Corrected, units: Units) -> Iterator[str]:
    survey = corrected.survey
    if survey.walks:
        length_m = corrected.scale * sum(np.hypot(*np.diff(walk.xy_m, axis=0).T).sum() for walk in survey.walks)
        minutes, seconds = divmod(round(sum(np.ptp(walk.times_s) for walk in survey.walks)), 60)
        yield f"{units(length_m, 'm', '.0f')} in {f'{minutes} min ' if minutes else ''}{seconds} s"
        if height_m := survey.settings.get("breast_height_m"):
            yield f"breast height {units(height_m, 'm', '.3g')}"
    if corrected.stand and corrected.stand.min_dbh_cm:
        yield f"stems from {units(corrected.stand.min_dbh_cm, 'cm', '.3g')}"


def _lost(corrected: Corrected) -> list[str]:
    stretches, before = [], 0
    for walk in corrected.survey.walks:
        for first, last in lost_spans(walk.lost):
            minutes, seconds = divmod(int(walk.times_s[first - 1] - walk.times_s[0]), 60)
            frames = f"{before + first}" + f"-{before + last}" * (last > first)
            stretches.append(f"{frames} (at {minutes}:{seconds:02})")
        before += len(walk.lost)
    listed, rest = ", ".join(stretches[:MOST_LOST_LISTED]), len(stretches) - MOST_LOST_LISTED
    text = f"Tracking was lost in frames {listed}{f' and {rest} more stretches' * (rest > 0)}."
    return [f"{text} There the path is a guess, and nothing was mapped."] if stretches else []


def _stems(corrected: Corrected, cells: dict[str, np.ndarray], units: Units) -> dict[str, list]:
    """How each is drawn."""
    trees, stand, thinning = corrected.trees, corrected.stand, corrected.thinning
    known_cm = stand.diameters.dbh_cm if stand else np.where(np.isnan(trees.dbh_cm), trees.rough_dbh_cm, trees.dbh_cm)
    marks = thinning.marks if thinning else np.full(len(trees), "live", object)
    looks = np.where(marks == CUT, CUT, np.where(trees.removed, REMOVED, np.where(trees.dead, "dead", marks)))
    feet_m = cells["z_m"] - corrected.survey.settings.get("breast_height_m", 1.3)
    return {
        "id": trees.tree_id.tolist(),
        "title": [
            f"Tree {name}: {'not measured' if np.isnan(dbh_cm) else units(dbh_cm, 'cm')}, {look}"
            for name, dbh_cm, look in zip(trees.tree_id, trees.dbh_cm.tolist(), looks, strict=True)
        ],
        "x": numbers(cells["x_m"]),
        "y": numbers(cells["y_m"]),
        "foot": numbers(np.where(trees.placed, feet_m, np.nan), 2),
        "radius": numbers(np.nan_to_num(known_cm, nan=USUAL_DBH_CM).clip(1) / 200, 4),
        "look": looks.tolist(),
        "unmeasured": np.isnan(trees.dbh_cm).tolist(),
        "outside": ((stand.stems_per_ha == 0) & ~trees.removed if stand else np.zeros(len(trees), bool)).tolist(),
        "unanchored": (cells["status"] == "unanchored").tolist(),
    }


def _columns(corrected: Corrected, cells: dict[str, np.ndarray], imperial: bool) -> Iterator[dict[str, Any]]:
    """Those that are `listed` are in the table, and all are on a tree's card."""
    survey, trees, units = corrected.survey, corrected.trees, Units(imperial)
    listed, dbh, unit = partial(column, listed=True), in_system("dbh_cm", imperial), units.name("cm")
    yield listed("Tree", trees.tree_id)
    yield listed(f"DBH, {unit}", cells[dbh.name], 1)
    yield listed(f"SD, {unit}", cells[in_system("dbh_sd_cm", imperial).name], 2)
    yield listed("Source", cells["dbh_source"])
    yield column(
        f"By camera, {unit}", np.where(trees.taped, corrected.scale * trees.untaped_dbh_cm / dbh.size, np.nan), 1
    )
    yield listed("Species", trees.species)
    yield listed("Dead", np.where(trees.dead, "dead", ""))
    if corrected.stand:
        yield listed("Counted", np.where(corrected.stand.stems_per_ha > 0, "yes", "no"))
    if corrected.thinning:
        yield listed("Mark", cells["mark"])
        yield column("Mark's reason", cells["mark_reason"])
    yield from (listed(f"{axis}, m", cells[f"{axis}_m"], 2) for axis in "xy")
    if corrected.placement:
        yield from (column(name.capitalize(), cells[name], 6) for name in ("latitude", "longitude"))
    yield column("Lean, degrees", cells["lean_deg"], 1)
    yield listed("Views", survey.texts("views"))
    yield column("Status", cells["status"], listed=bool(np.any(cells["status"] != "located")))
    yield listed("Remarks", cells["reason"])
    for place in survey.own_columns().values():
        yield listed(survey.file.table.header[place], survey.file.table.texts(place))


def _groups(corrected: Corrected, units: Units) -> list[dict[str, Any]]:
    """The trees that were not measured, do not count or are in doubt, by cause and by what follows from it."""
    survey, trees, stand = corrected.survey, corrected.trees, corrected.stand
    groups: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    reasons = survey.texts("reason")
    for row in np.flatnonzero(np.isnan(trees.dbh_cm) & ~trees.removed).tolist():
        why = reasons[row].partition(";")[0]
        cause = why if why.startswith((NOT_MEASURED, "one camera")) else f"{NOT_MEASURED}no diameter in trees.csv"
        imputed = "from its rough width" if trees.rough_dbh_cm[row] > 0 else "from the other trees"
        counts = stand and stand.stems_per_ha[row]
        effect = f"Counted with a diameter imputed {imputed}" if counts else "Not counted" if stand else "No diameter"
        groups[cause, effect].append(row)
    others = {("removed", "Not counted"): trees.removed}
    if stand:
        others["outside the area", "Not counted"] = ~stand.inside & ~trees.removed
        thin = (
            f"thinner than {units(stand.min_dbh_cm, 'cm', '.3g')}" if stand.min_dbh_cm else "no stem at breast height"
        )
        others[thin, "Not counted"] = ~stand.large_enough & stand.inside & ~trees.removed
    if survey.walks:
        others["no position", "Not on the map"] = ~trees.placed
    is_unanchored = survey.texts("status") == "unanchored"
    others["seen after the odometry restarted", "May be misplaced, or listed twice"] = is_unanchored
    found = sorted(groups.items(), key=lambda group: -len(group[1]))
    found += [(names, np.flatnonzero(rows).tolist()) for names, rows in others.items() if rows.any()]
    return [{"cause": cause[0].upper() + cause[1:], "effect": effect, "rows": rows} for (cause, effect), rows in found]


def _photos(portraits: dict[int, Portrait], units: Units) -> dict[int, dict[str, Any]]:
    """By row."""
    budget = max(PHOTOS_BYTES, LEAST_PHOTO_BYTES * len(portraits))
    jpegs = within_budget([portrait.jpeg for portrait in portraits.values()], budget)
    return {
        row: {
            "jpeg": jpeg,
            "size": portrait.size_px,
            "edges": [edge for edge in (portrait.left_edge_px, portrait.right_edge_px) if edge],
            "breast": portrait.breast_px,
            "caption": f"Frame {portrait.frame}, from {units(portrait.distance_m, 'm')}.",
        }
        for (row, portrait), jpeg in zip(portraits.items(), jpegs, strict=True)
        if jpeg
    }
