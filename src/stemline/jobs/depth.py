"""The depth of one stereo pair."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stemline.core.cores import share
from stemline.core.frame import check_pair, size_of
from stemline.core.rig import Rig
from stemline.io.calibrations import load_rig
from stemline.io.files import results_folder
from stemline.io.images import read_image, write_image
from stemline.motion.settings import KeyframeSettings
from stemline.stereo.matching import check_range, disparity_range
from stemline.stereo.rectify import Rectifier
from stemline.views.photos import draw_disparity

DEPTH_RESULTS = ("disparity.png", "depth.tif", "picture.png")
UNCALIBRATED_BASELINE_M = 0.15  # only sets the default range, to 15% of the width


def write_depth(
    paths: tuple[Path, Path],
    rig_files: Sequence[Path],
    rig_unit: str | None,
    max_disparity: int | None,
    out: Path,
    overwrite: bool,
    device: str,
) -> tuple[float, list[str]]:
    """With no calibration the pair must be rectified, and gives no depth. Returns the share known, and warnings."""
    if max_disparity is not None:
        check_range(max_disparity)
    left, right = map(read_image, paths)
    check_pair(left, right)
    width, height = size = size_of(left)
    if rig_files:
        rig = load_rig(*rig_files, unit=rig_unit, size=size)
    else:
        rig = Rig.from_pinhole(width, width / 2, height / 2, UNCALIBRATED_BASELINE_M)
    rectifier = Rectifier.for_pair(rig, left, right) or Rectifier(rig, size)
    if max_disparity is None:
        max_disparity = disparity_range(rectifier.pinhole, KeyframeSettings().nearest_m)
    with results_folder(out, DEPTH_RESULTS, overwrite) as folder:
        found, depth_m = rectifier.depth_as_shot(rectifier.match(left, right, max_disparity, device))
        images = {
            "disparity.png": lambda: np.nan_to_num(np.clip(256 * found + 0.5, 1, 65535)).astype(np.uint16),
            "picture.png": lambda: draw_disparity(left, found),
            "depth.tif": lambda: depth_m,
        }
        share(lambda name: write_image(folder / name, images[name]()), list(images)[: 3 if rig_files else 2])
    return float(np.isfinite(found).mean()), rectifier.warnings
