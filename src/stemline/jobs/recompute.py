"""Rebuilds all that follows from a survey's trees.csv, which it never changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import shapely

from stemline.core.errors import InputError, OutputError
from stemline.forest.stand import has_own_ground
from stemline.forest.stand_table import StandRow
from stemline.forest.tape import FEWEST_TREES, TapeCheck, check_scale
from stemline.forest.thinning import Thinning
from stemline.forest.tree_list import TreeList
from stemline.io.earth import check_covers, open_crs
from stemline.io.files import results_folder
from stemline.jobs.exports import Corrected, write_exports
from stemline.jobs.outlines import MapFrame, read_area, read_rules_on_map
from stemline.jobs.placing import Evidence, Placed, place
from stemline.jobs.stand import Inventory, tabulate, write_stand
from stemline.jobs.summary import checks
from stemline.jobs.survey_folder import (
    DERIVED,
    EDITABLE,
    PLACEMENT_FILE,
    REPORT_FILE,
    RESULTS,
    Options,
    SurveyFolder,
    keep_edited,
    write_options,
)
from stemline.jobs.survey_report import write_survey_report
from stemline.jobs.thinning import check_species, thin_inventory, write_thinning, write_thinning_map

LARGEST_SCALE = 1.25


@dataclass
class Report:
    """What came out. `faults` are the causes for which a step was left out."""

    trees: TreeList
    options: Options
    tape: TapeCheck | None = None
    placed: Placed | None = None
    rows: list[StandRow] = field(default_factory=list)
    thinning: Thinning | None = None
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def recompute(survey: SurveyFolder, evidence: Evidence | None = None, past_faults: bool = False) -> Report:
    """A fault changes nothing in the folder. With `past_faults`, only what hangs on the faulty step is left out."""
    corrected, report = _work_out(survey, evidence, past_faults)
    _write(corrected, report)
    return report


def rewrite_report(survey: SurveyFolder, path: Path) -> None:
    """From trees.csv as it is now. Nothing else is written."""
    _write_report(path, *_work_out(survey, None, past_faults=False))


def _work_out(survey: SurveyFolder, evidence: Evidence | None, past_faults: bool) -> tuple[Corrected, Report]:
    options = survey.options
    report = Report(survey.file.trees, options, placed=survey.placed, notes=list(survey.file.table.notes))

    @contextmanager
    def step() -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not past_faults:
                raise
            report.faults.append(f"{error} The survey is saved: go on with `stemline recompute {survey.path}`.")

    if not past_faults:
        check_options(options, survey.path)
    if survey.walks and len(survey.file.trees):
        survey.file.require_coordinates("The map")
    scale = 1.0
    with step():
        scale = _scale(survey, report)
    trees = report.trees = _enlarged(survey.file.trees, scale)
    seen = survey.seen and shapely.transform(survey.seen, lambda xy: xy * scale)
    with step():
        if evidence and not survey.walks:
            raise InputError("A survey with one camera has no map to place. Leave out --gpx and --control.")
        placed = place(evidence, survey.file.trees, survey.walks, scale) if evidence else survey.placed
        if placed and options.crs:
            check_covers(options.crs, np.array([[placed.placement.longitude_deg, placed.placement.latitude_deg]]))
        report.placed = placed
    placement = report.placed.placement.enlarged(scale) if report.placed else None
    frame, stand = MapFrame(scale=scale, placement=placement, crs=options.crs), None
    with step():
        area = read_area(options, frame, None if has_own_ground(trees) else seen)
        inventory = Inventory(replace(survey.file, trees=trees), area, _min_dbh_cm(survey))
        if lack := _lack(inventory, survey):
            if options.prescription or area.outline is not None:
                raise InputError(lack)
            report.notes += [f"There is no stand table. {lack}"] if survey.walks else []
        else:
            stand = inventory.stand()
            report.rows = tabulate(stand, options.imperial)
            if rules := read_rules_on_map(options, frame):
                report.notes += check_species(trees, rules)
                report.thinning = thin_inventory(inventory, rules, keep_shown=not options.ignore_shown)
    return Corrected(survey, scale, trees, seen, placement, stand, report.thinning), report


def check_options(options: Options, folder: Path) -> None:
    for name, path in options.files().items():
        if not path.exists():
            raise InputError(
                f"The {name} {path} does not exist. Give its path with --{name}; `recompute --forget` drops it."
            )
        if path.name in RESULTS and path.resolve().parent == folder.resolve():
            raise OutputError(f"The results would replace the {name} {path}. Give a copy by another name.")
    if options.crs:
        open_crs(options.crs)


def _scale(survey: SurveyFolder, report: Report) -> float:
    trees = survey.file.trees
    is_taped = trees.taped & (trees.dbh_sd_cm > 0)
    report.tape = tape = check_scale(np.where(is_taped, trees.dbh_cm, np.nan), trees.untaped_dbh_cm)
    if not survey.options.tape_scale:
        return 1
    if tape is None:
        raise InputError(
            f"--tape-scale needs {FEWEST_TREES} measured trees whose taped_dbh_cm roughly agree on the scale. Fill "
            "them in, or give --no-tape-scale."
        )
    if not 1 / LARGEST_SCALE <= tape.ratio <= LARGEST_SCALE:
        raise InputError(
            f"Taped diameters are {tape.ratio:.2f} times the measured ones, too much to correct afterwards. Check that "
            "they are diameters in centimetres; if so, mend the calibration and survey again."
        )
    return tape.ratio


def _enlarged(trees: TreeList, scale: float) -> TreeList:
    """Diameters that the user gave stay as they are: those taped, and those that have no deviation."""
    by_camera = np.where(~trees.taped & (trees.dbh_sd_cm > 0), scale, 1)
    return replace(
        trees,
        xy_m=trees.xy_m * scale,
        dbh_cm=trees.dbh_cm * by_camera,
        dbh_sd_cm=trees.dbh_sd_cm * by_camera,
        rough_dbh_cm=trees.rough_dbh_cm * scale,
    )


def _min_dbh_cm(survey: SurveyFolder) -> float:
    listed_from, wanted = survey.settings.get("min_dbh_cm", 0), survey.options.min_dbh_cm
    if wanted is not None and wanted < listed_from:
        raise InputError(f"The survey lists no stem under {listed_from:g} cm. For thinner ones, run it again.")
    return listed_from if wanted is None else wanted


def _lack(inventory: Inventory, survey: SurveyFolder) -> str:
    """Why a survey can have no stand table, through nobody's mistake."""
    trees, area = inventory.file.trees, inventory.area
    if not trees.removed.all() and not np.any(np.fmax(trees.dbh_cm, trees.rough_dbh_cm) > 0):
        return "No tree has a diameter. Fill in taped_dbh_cm, or survey again with a stereo camera."
    if area.shape is None and not has_own_ground(trees):
        return f"{survey.path} does not record the area that was seen. Give the plot with --circle or --polygon."
    if area.seen is not None and area.seen.area < 1:
        return "No ground was seen well. Walk further, with the stems' feet in view."
    return ""


def _write_report(path: Path, corrected: Corrected, report: Report) -> None:
    write_survey_report(path, corrected, report.faults, report.notes, checks(report))


def _write(corrected: Corrected, report: Report) -> None:
    home, options = corrected.survey.path, report.options
    with results_folder(home, DERIVED, overwrite=True) as folder:
        if report.placed:
            report.placed.write(folder / PLACEMENT_FILE)
        if report.rows:
            write_stand(folder, report.rows, options.imperial)
        if report.thinning:
            write_thinning(folder, report.thinning, options.imperial)
            write_thinning_map(folder, report.thinning)
        try:
            _write_report(folder / REPORT_FILE, corrected, report)
        except Exception as error:  # the tables must not go down with a page that only shows them
            (folder / REPORT_FILE).unlink(missing_ok=True)
            report.faults.append(f"{REPORT_FILE} could not be written ({error}). All else is saved.")
        write_exports(folder, corrected, options)
        write_options(folder, options, home)
        report.notes += keep_edited(home, EDITABLE)
