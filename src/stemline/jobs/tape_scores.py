"""A tree list against a taped one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from stemline.core.errors import InputError
from stemline.core.pose import Pose
from stemline.forest.patterns import align_maps, fit_level_pose
from stemline.forest.stand import covers
from stemline.forest.tree_list import TreeList
from stemline.io.areas import SEEN_AREA_FILE, read_seen_area
from stemline.io.files import results_folder
from stemline.io.images import write_image
from stemline.io.tables import write_table
from stemline.io.tree_lists import TREES_FILE, ListFormat, TreeFile, read_tree_list
from stemline.scoring.trees import MATCH_M, Pairs, pair_with_tape, rms, score_diameters
from stemline.views.scatter import draw_scatter

RESULTS = ("diameters.png", "pairs.csv")
PAIR_COLUMNS = ("result", "plot", "found_id", "taped_id", "found_dbh_cm", "taped_dbh_cm", "error_cm")
LEAST_CORRELATION = 0.7  # between the diameters of trees that share an id
MOST_TREES = 20_000
LEAST_BASE_M, REFITS = 5, 4


def score_lists(
    found_path: Path,
    taped_path: Path,
    form: ListFormat | None = None,
    match: str | None = None,
    same: Sequence[tuple[str, str]] = (),
    out: Path | None = None,
    overwrite: bool = False,
) -> tuple[dict[str, float], list[str]]:
    """Scores and notes. `match` is pattern, position or id; by default pattern, or id if a list has no positions.

    `same` gives found and taped ids of trees known to be one, which then fix the frame in place of the pattern.
    `form` describes the taped list, and the found one too if that does not describe itself.
    """
    form = form or ListFormat()
    form = replace(form, columns={"area": "", "expansion": "", **form.columns})
    files = _read_found(found_path, form), read_tree_list(taped_path, form)
    found, taped = (_stems(file) for file in files)
    notes, scores = [note for file in files for note in file.table.notes], dict[str, float]()
    if same and match:
        raise InputError("--same fixes how the lists are matched. Leave out --match.")
    if match == "id" or (not match and not same and not all(file.has_positions for file in files)):
        rows, columns = _pair_by_id(files, found, taped, is_asked_for=match == "id")
        notes.append("Trees are matched by their ids.")
    else:
        (rows, columns), scores = _pair_by_place(files, found, taped, match == "position", same)
    if not len(rows):
        raise InputError(f"No tree of {found_path} matches one of {taped_path}. Check --match, and the files.")
    both = np.isfinite(found.untaped_dbh_cm[rows] + taped.dbh_cm[columns])
    ours, sd_cm, theirs = found.untaped_dbh_cm[rows[both]], found.dbh_sd_cm[rows[both]], taped.dbh_cm[columns[both]]
    counts = {"found": len(rows), "missed": len(taped) - len(rows), "extra": len(found) - len(rows)}
    scores = counts | {"dbh_compared": len(ours)} | score_diameters(ours - theirs, sd_cm) | scores
    if out:
        if any((out / name).resolve() == file.table.path.resolve() for name in RESULTS for file in files):
            raise InputError("The results would replace one of the lists. Choose another --out.")
        with results_folder(out, RESULTS, overwrite) as folder:
            _write_pairs(folder / RESULTS[1], found, taped, (rows, columns))
            if len(ours):
                title = f"{len(ours)} trees: bias {scores['dbh_bias_cm']:+.2f} cm, RMSE {scores['dbh_rmse_cm']:.2f} cm"
                write_image(folder / RESULTS[0], draw_scatter(theirs, ours, sd_cm, title))
    return scores, notes


def _read_found(path: Path, form: ListFormat) -> TreeFile:
    with suppress(InputError):
        file = read_tree_list(path, ListFormat({"area": "", "expansion": ""}))
        return (
            file
            if file.coordinates or not file.has_positions
            else read_tree_list(path, ListFormat(xy_unit=form.xy_unit))
        )
    return read_tree_list(path, ListFormat() if path.is_dir() or path.name == TREES_FILE else form)


def _stems(file: TreeFile) -> TreeList:
    trees = file.trees
    return trees[~trees.removed & (trees.dbh_cm != 0)]


def _pair_by_id(files: tuple[TreeFile, TreeFile], found: TreeList, taped: TreeList, is_asked_for: bool) -> Pairs:
    by_plot, places = any(found.plot) and any(taped.plot), []
    for file, trees in zip(files, (found, taped), strict=True):
        if not file.ids_given:
            raise InputError(
                f"{file.table.path} has no ids to match by. Name their column with --column id=NAME, or give both "
                "lists positions."
            )
        place: dict[tuple[str, str], int] = {}
        for row, (plot, name) in enumerate(zip(trees.plot, trees.tree_id, strict=True)):
            if place.setdefault((plot.casefold() * by_plot, name.casefold().lstrip("0")), row) != row:
                raise InputError(f"{file.table.path} has tree {name} twice. Give each its own id, or both lists plots.")
        places.append(place)
    shared = [(row, places[1][key]) for key, row in places[0].items() if key in places[1] and key[1][:5] != "line "]
    rows, columns = np.array(shared, int).reshape(-1, 2).T
    ours, theirs = found.untaped_dbh_cm[rows], taped.dbh_cm[columns]
    ours, theirs = ours[np.isfinite(ours + theirs)], theirs[np.isfinite(ours + theirs)]
    # The differences' variance is 1 - r of the summed variances.
    if not is_asked_for and len(ours) and np.var(ours - theirs) > (1 - LEAST_CORRELATION) * (ours.var() + theirs.var()):
        raise InputError(
            "Trees with the same id have unrelated diameters, so the two lists seem to be numbered differently. Give "
            "both lists positions, or add --match id if the numbers are right."
        )
    return rows, columns


def _pair_by_place(
    files: tuple[TreeFile, TreeFile],
    found: TreeList,
    taped: TreeList,
    same_frame: bool,
    same: Sequence[tuple[str, str]],
) -> tuple[Pairs, dict[str, float]]:
    ours, theirs = (file.require_coordinates("Matching by place") for file in files)
    for file in files:
        if len(set(file.trees.plot)) > 1:
            raise InputError(f"{file.table.path} holds several plots. Score one at a time, or add --match id.")
    found_m, taped_m = found.xy_m[found.placed], taped.xy_m[taped.placed]
    dbh_cm = found.untaped_dbh_cm[found.placed], taped.dbh_cm[taped.placed]
    if same_frame and (ours.unit == "deg") != (theirs.unit == "deg"):
        raise InputError("Only one of the lists is in degrees, so they do not share a frame. Leave out --match.")
    if same_frame and ours.unit == "deg":
        taped_m = ours.to_metres(theirs.from_metres(taped_m))
    found_m, taped_m = (np.insert(xy_m, 2, 0, axis=1) for xy_m in (found_m, taped_m))
    if same:
        rows, columns = (
            _rows_of(trees, ids) for trees, ids in zip((found, taped), zip(*same, strict=True), strict=True)
        )
        taped_from_found = _align_from((rows, columns), found_m, taped_m, dbh_cm)
    else:
        taped_from_found = Pose.identity() if same_frame else _align(found_m, taped_m, dbh_cm)
    found_m = taped_from_found @ found_m
    rows, columns = pair_with_tape(found_m, taped_m, dbh_cm)
    if not len(rows):
        return (rows, columns), {}
    taped_ground = shapely.multipoints(taped_m).convex_hull
    scores = {
        "position_rmse_m": rms(found_m[rows] - taped_m[columns]),
        "turn_deg": float(np.degrees(taped_from_found.as_rotvec()[2])),
        "extra_among_taped": int(covers(taped_ground, np.delete(found_m, rows, axis=0)).sum()),
    }
    if files[0].is_survey and (area := files[0].table.path.with_name(SEEN_AREA_FILE)).exists():
        missed_m = taped_from_found.inverse() @ np.delete(taped_m, columns, axis=0)
        scores["missed_in_seen_area"] = int(covers(read_seen_area(area), missed_m).sum())
    return (np.flatnonzero(found.placed)[rows], np.flatnonzero(taped.placed)[columns]), scores


def _align(found_m: np.ndarray, taped_m: np.ndarray, dbh_cm: tuple[np.ndarray, np.ndarray]) -> Pose:
    found, taped = np.column_stack([found_m, dbh_cm[0]]), np.column_stack([taped_m, dbh_cm[1]])
    if max(len(found), len(taped)) > MOST_TREES:
        raise InputError(f"Matching by pattern takes up to {MOST_TREES:,} trees a list. Cut both to the taped ground.")
    if alignment := align_maps(taped, found):
        return alignment.first_from_second
    if align_maps(taped * [-1, 1, 1, 1], found):
        raise InputError("The lists are mirror images: one has x and y exchanged, or an axis reversed. Mend it.")
    raise InputError(
        "No one way to lay the lists on each other stands out. That takes about eight shared neighbours, placed to "
        "0.3 m, and in planted rows diameters that differ. Name two trees that are in both with --same FOUND=TAPED, "
        "or add --match position if the lists share a frame, or --match id if they share ids."
    )


def _rows_of(trees: TreeList, ids: Sequence[str]) -> np.ndarray:
    listed = trees.tree_id[trees.placed].tolist()
    if faulty := [name for name in ids if listed.count(name) != 1]:
        raise InputError(f"--same: {faulty[0]} must be the id of one tree with a position. The found id comes first.")
    return np.array([listed.index(name) for name in ids])


def _align_from(known: Pairs, found_m: np.ndarray, taped_m: np.ndarray, dbh_cm: tuple[np.ndarray, np.ndarray]) -> Pose:
    """Starts from the trees that the user named, and refits on those that then pair."""
    ours, theirs = found_m[known[0]], taped_m[known[1]]
    pose = fit_level_pose(theirs, ours)
    if np.linalg.norm(np.ptp(ours, axis=0)) < LEAST_BASE_M:
        raise InputError(f"Give --same at least twice, for trees that stand {LEAST_BASE_M} m or more apart.")
    if rms(pose @ ours - theirs) > MATCH_M:
        raise InputError("The trees named with --same do not stand equally far apart in both lists. Check their ids.")
    for _ in range(REFITS):
        rows, columns = pair_with_tape(pose @ found_m, taped_m, dbh_cm)
        pose = fit_level_pose(np.vstack([theirs, taped_m[columns]]), np.vstack([ours, found_m[rows]]))
    return pose


def _write_pairs(path: Path, found: TreeList, taped: TreeList, pairs: Pairs) -> None:
    ours, theirs = found.untaped_dbh_cm, taped.dbh_cm
    table: list[tuple] = [
        ("found", taped.plot[b], found.tree_id[a], taped.tree_id[b], ours[a], theirs[b], ours[a] - theirs[b])
        for a, b in zip(*pairs, strict=True)
    ]
    missed, extra = np.delete(np.arange(len(taped)), pairs[1]), np.delete(np.arange(len(found)), pairs[0])
    table += [("missed", taped.plot[b], None, taped.tree_id[b], None, theirs[b], None) for b in missed]
    table += [("extra", found.plot[a], found.tree_id[a], None, ours[a], None, None) for a in extra]
    write_table(path, PAIR_COLUMNS, (dict(zip(PAIR_COLUMNS, row, strict=True)) for row in table))
