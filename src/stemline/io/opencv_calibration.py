"""The earlier name of `save_rig`."""

from pathlib import Path

from stemline.core.rig import Rig
from stemline.io.calibrations import save_rig


def write(path: Path, rig: Rig) -> None:
    save_rig(rig, path)
