"""Label sets, models, parts and results: each is read as a run would read it.

The readers that bring Numba or ONNX Runtime are imported only for their own kind.
"""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from stemline.core.frame import size_text
from stemline.io.count_log import is_in_use
from stemline.io.count_totals import read_totals
from stemline.io.files import MALFORMED, digest, read_json
from stemline.io.tree_lists import TreeFile, read_tree_list
from stemline.jobs.inspection.report import Report
from stemline.jobs.survey_folder import RUN_FILE, open_folder

MOST_NAMES = 20
FEWEST_EXAMPLES = 10
SPREAD: dict[str, Any] = {"least": np.min, "median": np.median, "most": np.max}


def labels(report: Report, path: Path) -> None:
    from stemline.io.labels.reading import open_labels
    from stemline.jobs.training import split

    with open_labels(path) as found:
        boxes = Counter(label.name for photo in found.photos for label in photo.labels if not label.ignored)
        report.state(
            format=found.kind,
            photos=len(found.photos),
            parts=dict(Counter(photo.split for photo in found.photos)),
            boxes=boxes.total(),
            classes=dict(boxes.most_common(MOST_NAMES)),
        )
        for note in found.notes:
            report.note("reading", note)
        if not split(found, path)[1]:
            report.warn(
                "few_labels", "There are too few photos to validate with, so a model would be untested. Add some."
            )
        if len(boxes) > 1 and (rare := [name for name, count in boxes.items() if count < FEWEST_EXAMPLES]):
            report.warn(
                "few_labels",
                f"Under {FEWEST_EXAMPLES} boxes are called {', '.join(rare[:MOST_NAMES])}. Each class is learnt as a "
                "species: check the spelling, or label more.",
            )


def model(report: Report, path: Path) -> None:
    from stemline.detector.model_file import FORMAT_KEY, TRAINING_KEY, open_model, read_model

    session, description = open_model(*read_model(path), threads=1)
    metadata = session.get_modelmeta().custom_metadata_map
    report.state(
        format_version=int(metadata[FORMAT_KEY]),
        arch=description.arch,
        classes=description.classes,
        tells_species=description.bark_tile_size is not None,
        input_size=description.input_size and size_text(description.input_size),
        short_side_px=None if description.input_size else description.short_side_px,
        sha256=digest(path),
    )
    try:
        report.state(trained_with=json.loads(metadata.get(TRAINING_KEY, "null")))
    except MALFORMED:
        report.note("reading", "Its record of how it was trained is damaged, which does not affect its use.")


def part(report: Report, path: Path) -> None:
    from stemline.io.parts import load_part

    found = load_part(path)
    report.state(
        name=found.name,
        found_as="a family" if found.family else "a rigid part",
        size_px=size_text(found.size_px),
        faces=len(found.faces) or None,
        symmetry=found.symmetry or "round",
        min_score=float(found.min_score),
        **found.search.model_dump(),
    )


def tree_list(report: Report, path: Path) -> None:
    _describe_trees(report, read_tree_list(path))


def survey(report: Report, path: Path) -> None:
    folder, run = open_folder(path), read_json(path / RUN_FILE)
    report.state(**{name: run.get(name) for name in ("stemline_version", "ending", "frames")}, settings=folder.settings)
    report.state(
        seen_m2=None if folder.seen is None else round(folder.seen.area), placed_on_earth=folder.placed is not None
    )
    _describe_trees(report, folder.file)
    for warning in run["warnings"] if isinstance(run.get("warnings"), list) else ():
        report.warn("run", str(warning))


def count_log(report: Report, path: Path) -> None:
    rows, counts = read_totals(path), Counter[str]()
    for row in rows:
        counts[row["part"]] += row["count"]
    report.state(in_use=is_in_use(path), counts=dict(counts))
    if rows:
        report.state(begins=rows[0]["from"], ends=rows[-1]["to"])
    if hours := {row["period"] for row in rows if row["incomplete"]}:
        report.warn("incomplete", f"The count is incomplete in {len(hours)} of its hours. `stemline totals` says why.")


def _describe_trees(report: Report, file: TreeFile) -> None:
    trees = file.trees
    dbh_cm = trees.dbh_cm[trees.dbh_cm > 0]
    report.state(
        trees=len(trees),
        with_diameter=len(dbh_cm),
        dbh_cm={name: round(float(of(dbh_cm)), 1) for name, of in SPREAD.items()} if len(dbh_cm) else None,
        plots=len(set(trees.plot)),
        species=dict(Counter(filter(None, trees.species)).most_common(MOST_NAMES)) or None,
        dead=int(trees.dead.sum()),
        positions=file.coordinates.unit if file.coordinates else "none",
    )
    for note in file.table.notes:
        report.note("reading", note)
    if file.has_positions and not file.coordinates:
        report.warn("positions", file.no_positions)
    if file.doubt:
        report.stop("reading", file.doubt)
