"""Two surveys of one stand become one folder."""

from collections.abc import Iterator
from importlib.metadata import version
from itertools import accumulate, count
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from stemline.core.errors import InputError, OutputError
from stemline.core.pose import Pose
from stemline.detector.species import UNKNOWN
from stemline.forest.cells import one_a_square_metre
from stemline.forest.joining import SHARED_ERROR, Bend, fuse, scale_mismatch
from stemline.forest.patterns import align_maps
from stemline.forest.thinning import CUT, Mark
from stemline.io.areas import SEEN_AREA_FILE, write_seen_area
from stemline.io.files import results_folder
from stemline.io.portraits import read_portraits, write_portraits
from stemline.io.prescriptions import MARKS_FILE, read_shown_marks, write_shown_marks
from stemline.io.sequences import write_trajectory
from stemline.io.tables import write_columns
from stemline.io.terrain import read_terrain, write_terrain
from stemline.io.tree_lists import TREES_FILE
from stemline.jobs.placing import Placed
from stemline.jobs.recompute import Report, recompute
from stemline.jobs.survey_folder import (
    EDITABLE,
    PATH_FILE,
    PLACEMENT_FILE,
    RESULTS,
    SurveyFolder,
    keep_edited,
    lost_spans,
    open_folder,
    write_options,
    write_run,
)

Columns = dict[str, np.ndarray]
POSITION = ("x_m", "y_m", "z_m")
TYPED_POSITION_SD_M, TYPED_DBH_SD_CM = 1.0, 0.2  # of a row that the user added
STATUSES = ("removed", "located", "unanchored", "added", "unplaced", "")  # of two, the earlier stays


def join_surveys(first_path: Path, second_path: Path, out: Path, overwrite: bool) -> tuple[dict[str, Any], Report]:
    """Returns how well the maps agreed, and what followed from the joined trees. Neither survey is changed."""
    first, second = open_folder(first_path), open_folder(second_path)
    _check(first, second, out)
    ours, theirs = _stems(first), _stems(second)
    if (alignment := align_maps(ours, theirs)) is None:
        raise InputError(
            f"It is not certain where {first_path} and {second_path} overlap: too few stems are in both, or their "
            "pattern fits in several places, as in planted rows. Walk further through ground that the other has seen."
        )
    pose, pairs = alignment
    if times := scale_mismatch(ours[pairs[:, 0], :2], theirs[pairs[:, 1], :2]):
        raise InputError(
            f"The same trees stand {times:.2f} times as far apart in {second_path} as in {first_path}, so one rig's "
            "scale is wrong. Taped trees tell which; mend its calibration, and survey that walk again."
        )
    bend = Bend(pose, ours[pairs[:, 0], :3], theirs[pairs[:, 1], :3])
    columns, disputes = _merged(first, second, pairs, bend)
    joined = {"surveys": [str(first_path), str(second_path)], "shared_trees": len(pairs), "rms_m": round(bend.rms_m, 3)}
    with results_folder(out, RESULTS, overwrite) as folder:
        write_columns(folder / TREES_FILE, columns)
        frames = _write_ground(folder, first, second, bend)
        new_ids = dict(zip(columns["second_id"], columns["tree_id"], strict=True))
        _write_pictures(folder, first, second, bend, new_ids)
        if marks := _marks(first, second, new_ids):
            write_shown_marks(folder / MARKS_FILE, marks)
        if placed := first.placed or _placed_by(second, bend):
            placed.write(folder / PLACEMENT_FILE)
        least_cm = max(survey.settings.get("min_dbh_cm", 0) for survey in (first, second))
        run = {"stemline_version": version("stemline"), "ending": "complete", "joined": joined, **frames}
        run |= {"settings": first.settings | {"min_dbh_cm": least_cm}, "trees": len(columns["tree_id"])}
        write_run(folder, run | {"warnings": disputes})
        wanted_cm, tape_scale = first.options.min_dbh_cm, first.options.tape_scale or second.options.tape_scale
        options = first.options.changed(min_dbh_cm=wanted_cm and max(wanted_cm, least_cm), tape_scale=tape_scale)
        write_options(folder, options, out)
        kept = keep_edited(out, (TREES_FILE, *EDITABLE))
    report = recompute(open_folder(out), past_faults=True)
    report.notes[:0] = [*kept, *disputes]
    return joined, report


def _check(first: SurveyFolder, second: SurveyFolder, out: Path) -> None:
    if first.path.samefile(second.path):
        raise InputError(f"{first.path} is given twice. Name two surveys.")
    for survey in (first, second):
        if not survey.walks:
            raise InputError(f"{survey.path} has no {PATH_FILE}. Only stereo surveys can be joined.")
        if out.exists() and out.samefile(survey.path):
            raise OutputError(f"The results would replace the survey {survey.path}. Choose another --out.")
    heights_m = [survey.settings.get("breast_height_m", 1.3) for survey in (first, second)]
    if heights_m[0] != heights_m[1]:
        raise InputError(
            f"The surveys measured at {heights_m[0]:g} m and at {heights_m[1]:g} m. Run one again with the other's "
            "--breast-height-m."
        )


def _stems(survey: SurveyFolder) -> np.ndarray:
    """For `align_maps`. A tree that hangs on a guessed pose has no place."""
    trees = survey.file.trees
    xy_m = np.where((survey.texts("status") == "unanchored")[:, None], np.nan, trees.xy_m)
    return np.column_stack([xy_m, survey.numbers("z_m"), trees.dbh_cm])


def _columns(survey: SurveyFolder) -> Columns:
    """Every column under its standard name and unit, however the user saved it; the user's own as text."""
    trees, table = survey.file.trees, survey.file.table
    columns = {
        "tree_id": trees.tree_id,
        "x_m": trees.xy_m[:, 0],
        "y_m": trees.xy_m[:, 1],
        "z_m": survey.numbers("z_m"),
        "dbh_cm": trees.untaped_dbh_cm,
        "dbh_sd_cm": trees.dbh_sd_cm,
        "views": survey.numbers("views"),
        "status": np.where(trees.removed, "removed", survey.texts("status")),
        "reason": survey.texts("reason"),
        "position_sd_m": survey.numbers("position_sd_m"),
        "confidence": survey.numbers("confidence"),
        "segment": survey.texts("segment"),
        "species": trees.species,
        "species_confidence": survey.numbers("species_confidence"),
        "lean_deg": survey.numbers("lean_deg"),
        "rough_dbh_cm": trees.rough_dbh_cm,
        "dead": np.where(trees.dead, "yes", "").astype(object),
        "taped_dbh_cm": np.where(trees.taped, trees.dbh_cm, np.nan),
    }
    return columns | {name: np.array(table.texts(place), object) for name, place in survey.own_columns().items()}


def _merged(first: SurveyFolder, second: SurveyFolder, pairs: np.ndarray, bend: Bend) -> tuple[Columns, list[str]]:
    """The first's rows, and then those that only the second has. Also says where the two disagree."""
    ours, theirs = _columns(first), _columns(second)
    theirs |= dict(zip(POSITION, bend(np.column_stack([theirs[name] for name in POSITION])).T, strict=True))
    size = len(first.file.trees) + len(second.file.trees) - len(pairs)
    rows = np.full(len(second.file.trees), -1)
    rows[pairs[:, 1]] = pairs[:, 0]
    rows[rows < 0] = np.arange(len(first.file.trees), size)

    def both(name: str, like: np.ndarray) -> np.ndarray:
        cells = np.full((2, size), np.nan if like.dtype == float else "", like.dtype)
        cells[0, : len(first.file.trees)], cells[1, rows] = ours.get(name, ""), theirs.get(name, "")
        return cells

    sides = {name: both(name, like) for name, like in (ours | theirs).items() if name != "second_id"}
    merged = {name: np.where(_is_blank(cells[0]), cells[1], cells[0]) for name, cells in sides.items()}
    position_sds_m = np.nan_to_num(sides["position_sd_m"], nan=TYPED_POSITION_SD_M)
    for name in POSITION:
        merged[name] = fuse(sides[name], position_sds_m)[0]
    merged["position_sd_m"] = fuse(0 * sides["position_sd_m"], position_sds_m)[1]
    merged["dbh_cm"], sd_cm = fuse(
        sides["dbh_cm"], np.nan_to_num(sides["dbh_sd_cm"], nan=TYPED_DBH_SD_CM), SHARED_ERROR
    )
    merged["dbh_sd_cm"] = np.where(np.isnan(merged["dbh_sd_cm"]), np.nan, sd_cm)
    merged["rough_dbh_cm"][np.isfinite(merged["dbh_cm"])] = np.nan
    merged["views"] = np.nansum(sides["views"], axis=0).astype(int)
    merged["status"] = np.array([min(pair, key=_precedence) for pair in sides["status"].T], object)
    # The reason of the side whose diameter, or whose removal, counts.
    second_tells = np.isnan(sides["dbh_cm"][0]) & np.isfinite(sides["dbh_cm"][1])
    second_tells |= (sides["status"][0] != merged["status"]) | (sides["tree_id"][0] == "")
    merged["reason"] = np.where(second_tells, sides["reason"][1], sides["reason"][0])
    merged["species"][merged["species"] == ""] = UNKNOWN
    merged["tree_id"][len(first.file.trees) :] = list(_new_ids(ours["tree_id"], size - len(first.file.trees)))
    merged["second_id"] = sides["tree_id"][1]

    disputes = []
    for name in ("species", "taped_dbh_cm", *(name for name in first.own_columns() if name in sides)):
        for row in np.flatnonzero(~_is_blank(sides[name]).any(axis=0)):
            if str(kept := sides[name][0, row]).casefold() != str(other := sides[name][1, row]).casefold():
                dispute = f"the second survey has {name} {other}"
                merged["reason"][row] = "; ".join(filter(None, [merged["reason"][row], dispute]))
                disputes.append(f"Tree {merged['tree_id'][row]} keeps {name} {kept}, though {dispute}.")
    return merged, disputes


def _is_blank(cells: np.ndarray) -> np.ndarray:
    return np.isnan(cells) if cells.dtype == float else cells == ""


def _precedence(status: str) -> int:
    return STATUSES.index(status) if status in STATUSES else -1  # the user's own word


def _new_ids(taken: np.ndarray, wanted: int) -> Iterator[str]:
    numbers = count(max((int(name) for name in taken if name.isdecimal()), default=0) + 1)
    return (str(next(numbers)) for _ in range(wanted))


def _write_ground(folder: Path, first: SurveyFolder, second: SurveyFolder, bend: Bend) -> dict[str, Any]:
    """Both paths, the second's times after the first's, and both areas. Gives run.json's account of the frames."""
    walks = [*first.walks, *second.walks]
    poses = [pose for walk in second.walks for pose in walk.poses]
    places = bend(np.array([pose.translation for pose in poses]))
    poses = [Pose(bend.pose.rotation @ pose.rotation, place) for pose, place in zip(poses, places, strict=True)]
    delay_s = max(first.walks[-1].times_s[-1] + 1 - second.walks[0].times_s[0], 0)
    times_s = [*(walk.times_s for walk in first.walks), *(walk.times_s + delay_s for walk in second.walks)]
    write_trajectory(
        folder / PATH_FILE, np.concatenate(times_s), [*(pose for walk in first.walks for pose in walk.poses), *poses]
    )
    if first.seen is not None or second.seen is not None:
        moved = shapely.transform(second.seen, lambda xy: bend(np.pad(xy, [(0, 0), (0, 1)]))[:, :2])
        parts = shapely.get_parts(shapely.get_parts(shapely.make_valid([first.seen, moved])))
        write_seen_area(folder / SEEN_AREA_FILE, shapely.union_all(parts[shapely.area(parts) > 0]))
    *first_frames, end = accumulate((len(walk.poses) for walk in walks), initial=1)
    lost = [flag for walk in walks for flag in walk.lost]
    return {"frames": end - 1, "first_frames": first_frames, "lost_frames": lost_spans(lost)}


def _write_pictures(
    folder: Path, first: SurveyFolder, second: SurveyFolder, bend: Bend, new_ids: dict[str, str]
) -> None:
    """Both terrains, and each tree's photo: the first's, unless only the second's has edges."""
    ours, later = read_portraits(first.path), sum(len(walk.poses) for walk in first.walks)
    portraits = {name: ours[name] for name in first.file.trees.tree_id if name in ours}
    for name, portrait in read_portraits(second.path).items():
        if name in new_ids:
            known = portraits.get(new_ids[name])
            if not known or (portrait.left_edge_px and not known.left_edge_px):
                portraits[new_ids[name]] = portrait._replace(frame=later + portrait.frame)
    write_portraits(folder, portraits.items())
    theirs = read_terrain(second.path)
    write_terrain(
        folder, one_a_square_metre(np.vstack([read_terrain(first.path), bend(theirs) if len(theirs) else theirs]))
    )


def _marks(first: SurveyFolder, second: SurveyFolder, new_ids: dict[str, str]) -> dict[str, Mark]:
    """Where both walks showed a mark, cut stays, since it may have been made."""
    marks, theirs = (
        read_shown_marks(survey.path / MARKS_FILE) if (survey.path / MARKS_FILE).exists() else {}
        for survey in (first, second)
    )
    marks = {name: marks[name] for name in first.file.trees.tree_id if name in marks}
    for name, mark in theirs.items():
        if name in new_ids and (new_ids[name] not in marks or mark.action == CUT):
            marks[new_ids[name]] = mark
    return marks


def _placed_by(second: SurveyFolder, bend: Bend) -> Placed | None:
    if second.placed is None:
        return None
    placement = second.placed.placement
    anchor = np.array([placement.x_m, placement.y_m, 0])
    turn_deg = -np.degrees(bend.pose.as_rotvec()[2])
    return Placed(placement.moved(anchor[:2], bend(anchor[None])[0, :2], turn_deg), second.placed.fit)
