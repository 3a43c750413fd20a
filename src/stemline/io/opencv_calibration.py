"""Stereo calibrations in OpenCV's FileStorage, as YAML or XML."""

import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from stemline.core.errors import RigError
from stemline.core.pose import Pose
from stemline.core.rig import Lens, Pinhole, Rig

METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
BASELINE_RANGE_M = (0.02, 1.5)
STATED_BASELINE_RANGE_M = (0.005, 5.0)
# What OpenCV's samples and the common tutorials call each part, in lower case and without underscores.
NAMES = {
    "K1": ("k1", "m1", "cameramatrix1", "cameramatrixl", "cameramatrixleft", "kleft"),
    "K2": ("k2", "m2", "cameramatrix2", "cameramatrixr", "cameramatrixright", "kright"),
    "D1": ("d1", "distcoeffs1", "distcoeffsl", "distcoeffsleft", "dleft"),
    "D2": ("d2", "distcoeffs2", "distcoeffsr", "distcoeffsright", "dright"),
    "R": ("r", "rotation"),
    "T": ("t", "translation"),
    "P1": ("p1",),
    "image_width": ("imagewidth", "width"),
    "image_height": ("imageheight", "height"),
    "image_size": ("imagesize", "size"),
    "unit": ("unit",),
}
_MEANINGS = {spelling: name for name, spellings in NAMES.items() for spelling in spellings}


def read(texts: list[str], unit: str | None) -> Rig:
    entries: dict[str, Any] = {}
    for text in texts:
        for name, value in _entries(text).items():
            if name in entries and not np.array_equal(entries[name], value):
                raise RigError(f"The files disagree about {name}. Give only those of one calibration (--rig).")
            entries[name] = value

    def numbers(name: str, *counts: int) -> np.ndarray:
        if name not in entries:
            raise RigError(
                f"The calibration lacks {name}. It needs K1, D1, K2, D2, R and T (or M1 and M2 for K1 and K2); "
                "if they are in two files, give both."
            )
        value = entries[name]
        if isinstance(value, str) or value.size not in counts or not np.isfinite(value).all():
            raise RigError(f"{name} must hold {' or '.join(map(str, counts))} numbers. Save the calibration again.")
        return value

    left, right = (Lens(numbers(f"K{n}", 9).reshape(3, 3), numbers(f"D{n}", 4, 5, 8, 12, 14)) for n in (1, 2))
    rotation, translation = numbers("R", 3, 9), numbers("T", 3)
    translation = translation * _metres_per_unit(float(np.linalg.norm(translation)), unit or entries.get("unit"))
    pose = Pose(rotation.reshape(3, 3), translation) if rotation.size == 9 else Pose.from_rotvec(rotation, translation)
    size = stated = None
    if "image_size" in entries:
        size = (int(numbers("image_size", 2)[0]), int(numbers("image_size", 2)[1]))
    elif "image_width" in entries and "image_height" in entries:
        size = (int(numbers("image_width", 1)[0]), int(numbers("image_height", 1)[0]))
    if "P1" in entries and numbers("P1", 12)[0] > 0:
        stated = Pinhole._make([*entries["P1"][[0, 2, 6]].tolist(), pose.distance_m])
    return Rig(left, right, pose, size, stated)


def write(path: Path, rig: Rig) -> None:
    storage = cv2.FileStorage(".yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    parts = {"K1": rig.left.matrix, "D1": rig.left.distortion, "K2": rig.right.matrix, "D2": rig.right.distortion}
    parts |= {"R": rig.right_from_left.rotation, "T": rig.right_from_left.translation[:, None]}
    for name, value in parts.items():
        storage.write(name, np.atleast_2d(value))
    storage.write("unit", "m")
    for name, side in zip(("image_width", "image_height"), rig.size or (), strict=False):
        storage.write(name, side)
    path.write_text(storage.releaseAndGetString(), encoding="utf-8")


def _entries(text: str) -> dict[str, Any]:
    text = text.lstrip()
    if not re.match(r"%YAML|<\?xml|\{", text):
        text = "%YAML:1.0\n" + text
    try:
        storage = cv2.FileStorage(text + "\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        meanings = {key: _MEANINGS.get(key.lower().replace("_", "")) for key in storage.root().keys()}  # noqa: SIM118
        return {name: _value(storage.getNode(key)) for key, name in meanings.items() if name}
    except (cv2.error, SystemError, UnicodeError):
        raise RigError(
            "This is neither a KITTI calibration nor a whole OpenCV FileStorage (YAML or XML). Check the file."
        ) from None


def _value(node: Any) -> np.ndarray | str:
    if node.isString():
        return node.string()
    if node.isMap():
        return np.array(node.mat(), float).ravel()
    items = [node.at(index) for index in range(node.size())] if node.isSeq() else [node]
    return np.array([item.real() if item.isReal() or item.isInt() else np.nan for item in items])


def _metres_per_unit(baseline: float, unit: Any) -> float:
    if unit is None:
        if not BASELINE_RANGE_M[0] <= baseline <= BASELINE_RANGE_M[1]:
            raise RigError(
                f"The calibration states no unit, and its baseline of {baseline:.4g} is not one in metres. "
                f"Give the unit with --rig-unit (unit= in Python): {', '.join(METRES_PER)}."
            )
        return 1.0
    scale = METRES_PER.get(str(unit).strip().lower())
    if scale is None:
        raise RigError(f"The unit {unit!r} is unknown. Use one of {', '.join(METRES_PER)}.")
    if not STATED_BASELINE_RANGE_M[0] <= baseline * scale <= STATED_BASELINE_RANGE_M[1]:
        raise RigError(f"In {unit}, the cameras would be {baseline * scale:.4g} m apart. Check the unit.")
    return scale
