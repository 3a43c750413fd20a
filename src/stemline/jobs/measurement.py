"""The diameters in some stereo shots, as JSON, a table and pictures."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from stemline.core.errors import InputError, RigError
from stemline.core.frame import size_of
from stemline.core.rig import Rig
from stemline.detector.network import StemDetector
from stemline.forest.settings import ShotSettings
from stemline.forest.shots import Stem, measure
from stemline.io.calibrations import find_calibration, load_rig
from stemline.io.files import require, results_folder
from stemline.io.images import read_image, write_image
from stemline.io.recordings import open_recording
from stemline.io.tables import write_table
from stemline.views.measurements import draw_measurements

TABLE, SETTINGS_FILE = "stems.csv", "measure.settings.toml"
COLUMNS = ("image", "stem", "distance_m", "dbh_cm", "dbh_sd_cm", "lean_deg", "height_estimated", "species", "reason")


def measure_shots(
    paths: tuple[Path, Path],
    rig_files: Sequence[Path],
    rig_unit: str | None,
    settings: ShotSettings,
    model: Path | None,
    out: Path | None,
    overwrite: bool,
    settings_text: str,
) -> Iterator[dict[str, Any] | InputError]:
    """For each pair its description, or why it could not be measured. `paths` are two images, or two folders."""
    pairs, rig = _pairs_and_rig(*paths, rig_files, rig_unit)
    detector, rows = StemDetector(settings.min_confidence, model=model, device=settings.device), []
    pictures = [f"{left.name}-measured.jpg" for left, _ in pairs]
    with ExitStack() as stack:
        folder = out and stack.enter_context(results_folder(out, [*pictures, SETTINGS_FILE, TABLE], overwrite))
        for (left, right), picture in zip(pairs, pictures, strict=True):
            try:
                image = read_image(left)
                stems = measure(image, read_image(right), rig, settings, detector)
            except InputError as error:
                named = error if str(error).startswith((str(left), str(right))) else InputError(f"{left}: {error}")
                if isinstance(error, RigError) or len(pairs) == 1:
                    raise named from None
                yield named
                continue
            yield {"image": str(left), "stems": [_describe(stem) for stem in stems]}
            rows += [vars(stem) | {"image": left.name, "stem": number} for number, stem in enumerate(stems, 1)]
            if folder:
                write_image(folder / picture, draw_measurements(image, stems))
        if folder:
            (folder / SETTINGS_FILE).write_text(settings_text, encoding="utf-8")
            write_table(folder / TABLE, COLUMNS, rows)


def _pairs_and_rig(
    left: Path, right: Path, rig_files: Sequence[Path], rig_unit: str | None
) -> tuple[list[tuple[Path, Path]], Rig]:
    if require(left).is_dir() != require(right).is_dir():
        raise InputError(f"Of {left} and {right}, only one is a folder. Give two images, or two folders.")
    if left.samefile(right):
        raise InputError(f"{left} is given for both cameras. Give the right camera's own.")
    rig_files = rig_files or find_calibration(left, True)
    if not rig_files and left.is_file() and left.parent != right.parent:  # one shot of a recording's two folders
        rig_files = find_calibration(left.parent, True)
    if not rig_files:
        raise RigError(f"Diameters need the cameras' calibration, and none lies beside {left}. Give one with --rig.")
    if not left.is_dir():
        return [(left, right)], load_rig(*rig_files, unit=rig_unit, size=size_of(read_image(left)))
    recording = open_recording(left, right, rig=list(rig_files), rig_unit=rig_unit)
    assert recording.rig is not None
    if not (pairs := [(files[0], files[1]) for files in recording.files]):
        raise InputError(f"{left} holds no images. Check the path.")
    return pairs, recording.rig


def _describe(stem: Stem) -> dict[str, Any]:
    values = {name: round(value, 3) if isinstance(value, float) else value for name, value in vars(stem).items()}
    del values["box"]
    edges_px = stem.edges_px and np.round(stem.edges_px, 2).tolist()
    return {"xyxy": np.round(stem.box.as_xyxy(), 1).tolist(), **values, "edges_px": edges_px}
