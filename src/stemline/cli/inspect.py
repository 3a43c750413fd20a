import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stemline.cli import cameras, spans
from stemline.cli.lists import AsJson
from stemline.cli.terminal import RigFiles, RigUnit, Stdout
from stemline.core.errors import InputError
from stemline.io.addresses import hide_logins

if TYPE_CHECKING:
    from stemline.jobs.inspection.report import Report


def inspect(
    paths: Annotated[
        list[str],
        typer.Argument(
            help="A recording or a camera, a calibration, a label set, a model, a part, or a result. "
            "Several: a left and a right camera, or a calibration's files.",
            metavar="PATH...",
        ),
    ],
    rig: RigFiles = None,
    rig_unit: RigUnit = None,
    swap: Annotated[bool, typer.Option("--swap", help="Exchange the left and right images.")] = False,
    rate_hz: Annotated[float, typer.Option(help="The frame rate, for frames that have no times.")] = 10.0,
    layout: spans.Layout = None,
    start: spans.Start = None,
    end: spans.End = None,
    poses: spans.Poses = None,
    depth_unit: spans.DepthUnit = None,
    topic: spans.Topics = None,
    camera_size: cameras.CameraSize = None,
    camera_rate_hz: cameras.CameraRateHz = None,
    as_json: AsJson = False,
) -> None:
    """Say what stemline makes of a path, what would stop a run on it, and what would make the results less good."""
    from stemline.jobs.inspection import files, kinds
    from stemline.jobs.inspection.report import Report

    kind, named = kinds.kind_of(paths), [*map(Path, paths)]
    if kind == kinds.RECORDING:
        from stemline.io.recordings import open_recording
        from stemline.jobs.inspection.recordings import inspect_recording

        how: dict[str, Any] = {"rig": rig or None, "rig_unit": rig_unit, "swap": swap, "rate_hz": rate_hz}
        how |= {"layout": layout, "start": start, "end": end, "poses": poses, "depth_unit": depth_unit, "topics": topic}
        how["live"] = cameras.live_options(camera_size, camera_rate_hz, None)
        report = inspect_recording(lambda **changes: open_recording(*paths, **how | changes))
    elif kind == kinds.SHOT:
        from stemline.jobs.inspection.recordings import inspect_shot

        report = inspect_shot(kinds.shot_in(named[0]) if named[0].is_dir() else named, rig or [], rig_unit, swap)
    elif kind == kinds.RIG:
        from stemline.jobs.inspection.rigs import inspect_rig

        report = inspect_rig(named, rig_unit)
    else:
        readers = {
            kinds.LABELS: files.labels,
            kinds.MODEL: files.model,
            kinds.PART: files.part,
            kinds.TREES: files.tree_list,
            kinds.SURVEY: files.survey,
            kinds.LOG: files.count_log,
            kinds.SETTINGS: _settings,
        }
        report = Report(kind)
        with report.trying("reading"):
            readers[kind](report, named[0])
    report.findings = [one._replace(message=hide_logins(one.message, sys.argv)) for one in report.findings]
    Stdout().show(json.dumps(report.as_json()) + "\n" if as_json else report.as_text())
    raise typer.Exit(int(not report.is_usable))


def _settings(report: "Report", path: Path) -> None:
    """Or a prescription, which is TOML too."""
    from stemline.cli.settings_file import SettingsFile
    from stemline.core.names import plain
    from stemline.forest.prescription import Prescription
    from stemline.io.coordinates import Coordinates
    from stemline.io.prescriptions import KEYS, read_rules
    from stemline.io.toml import read_toml

    names = {*map(plain, read_toml(path, "min_dbh_cm = 7.5"))} - {"format_version"}
    if names and 2 * len(names & KEYS.keys()) >= len(names):
        report.kind = "prescription"
        try:
            rules = read_rules(path, Coordinates)
        except InputError:  # with no tree list to say, its boundary may be on the earth
            rules = read_rules(path, lambda: Coordinates("deg"))
        report.state(**Prescription(**rules).model_dump(exclude_defaults=True, exclude={"boundary"}))
        return
    for entry in SettingsFile(path).entries:
        report.facts[".".join([*entry.table, entry.name])] = json.loads(json.dumps(entry.value, default=str))
