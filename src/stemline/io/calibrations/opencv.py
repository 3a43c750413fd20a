"""OpenCV's FileStorage, as YAML, XML or JSON. Our own rig file is one, with a version."""

import re
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from stemline.core.errors import RigError
from stemline.core.lens import FisheyeLens, Lens
from stemline.core.pose import Pose
from stemline.core.rig import Rig
from stemline.io.calibrations.fields import TERM_COUNTS, Fields, Request, in_metres, lens_of, stated_by
from stemline.io.files import result_file

VERSION = 1
# What OpenCV's samples and the common tutorials call each part, in lower case and without underscores.
# Where a file has two spellings, the earlier counts.
LENS_NAMES = {
    "K": ("k", "m", "cameramatrix", "cm", "mtx", "intrinsics", "intrinsic", "intrinsicmatrix"),
    "D": ("d", "distcoeffs", "dist", "distcoeff", "distortion", "distortioncoefficients", "distortioncoeffs"),
    "model": ("distortionmodel", "lensmodel"),
}
SIDES = {"": ("",), "1": ("1", "l", "left"), "2": ("2", "r", "right")}
NAMES = {
    "R": ("r", "rotation", "rot", "rotationmatrix"),
    "T": ("t", "translation", "trans", "translationvector"),
    "P1": ("p1", "pl"),
    "P2": ("p2", "pr"),
    "image_width": ("imagewidth", "width"),
    "image_height": ("imageheight", "height"),
    "image_size": ("imagesize", "size", "resolution", "cameraresolution"),
    "unit": ("unit",),
    "depth_unit_m": ("depthunitm",),
    "fisheye": ("fisheye", "fisheyemodel"),
}
_MEANINGS = {spelling: name for name, spellings in NAMES.items() for spelling in spellings} | {
    spelling: name + side
    for name, stems in LENS_NAMES.items()
    for side, marks in SIDES.items()
    for stem in stems
    for mark in marks
    for spelling in (stem + mark, mark + stem)
}
_TELLING = "|".join("_?".join(spelling) for spelling, name in _MEANINGS.items() if name[0] in "KRT")
_NO_SCALAR = r'(?![ \t]*+[-+.\d]|[\s{]*+"?(f[xy]|c[xy]|width|height)\b)'  # as in files that name each number
SIGNATURE = rf'(^[ \t]*+|[<"])({_TELLING})("? *:{_NO_SCALAR}|>| type_id)'
# The third and fourth of four terms are a pinhole's slight decentring, or a fisheye's far larger radial terms.
PINHOLE_DECENTRING, FISHEYE_DECENTRING = 0.005, 0.03


def save_rig(rig: Rig, path: str | PathLike[str], quality: Mapping[str, float] | None = None) -> None:
    """Write stemline's rig file, which OpenCV reads too. `quality` holds what was measured in calibrating."""
    path = Path(path)
    parts: dict[str, Any] = {"stemline_rig_version": VERSION, "unit": "m"}
    parts |= zip(("image_width", "image_height"), map(int, rig.size or ()), strict=False)
    for side, lens in {"": rig.left}.items() if rig.is_single else {"1": rig.left, "2": rig.right}.items():
        parts[f"lens_model{side}"] = "fisheye" if isinstance(lens, FisheyeLens) else "pinhole"
        parts |= {f"K{side}": lens.matrix.astype(float), f"D{side}": lens.distortion.reshape(1, -1).astype(float)}
    if not rig.is_single:
        parts |= {"R": rig.right_from_left.rotation, "T": rig.right_from_left.translation.reshape(3, 1)}
    if rig.stated:
        parts["P1"] = rig.stated.as_matrix() @ np.eye(3, 4)
        parts["P2"] = parts["P1"].copy()
        parts["P2"][0, 2:] += rig.doffs_px, -rig.stated.focal_px * rig.baseline_m
    if rig.depth_unit_m:
        parts["depth_unit_m"] = rig.depth_unit_m
    syntax = path.suffix.lower() if path.suffix.lower() in (".xml", ".json") else ".yml"
    storage = cv2.FileStorage(syntax, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for name, value in parts.items():
        storage.write(name, value)
    if quality:
        storage.startWriteStruct("quality", cv2.FILE_NODE_MAP)
        for name, value in quality.items():
            storage.write(name, value if isinstance(value, int) else float(value))
        storage.endWriteStruct()
    with result_file(path, overwrite=True) as scratch:
        scratch.write_text(storage.releaseAndGetString(), encoding="utf-8")


def read_own(request: Request) -> Rig:
    if request.fields.number("stemline_rig_version") > VERSION:
        raise RigError("This rig file was written by a newer stemline. Please upgrade to read it.")
    return read_opencv(request)


def read_opencv(request: Request) -> Rig:
    parts = _merged(request)
    size = parts.size("image_size") or parts.size("image_width", "image_height")
    if "K" in parts and "K1" not in parts and "K2" not in parts:
        rig = Rig.from_lens(_lens(parts, "", request), size)
        return replace(rig, depth_unit_m=max(parts.number("depth_unit_m", 0), 0) or None)
    for name in ("K1", "D1", "K2", "D2", "R", "T"):
        if name not in parts:
            raise RigError(
                f"The calibration lacks {name}. It needs K1, D1, K2, D2, R and T (or M1 and M2 for K1 and K2); "
                "if they are in two files, give both."
            )
    left, right = _lens(parts, "1", request), _lens(parts, "2", request)
    rotation, translation = parts.numbers("R", 3, 9), parts.numbers("T", 3)
    pose = Pose(rotation.reshape(3, 3), translation) if rotation.size == 9 else Pose.from_rotvec(rotation, translation)
    pose = in_metres(pose, request.unit or parts.word("unit") or None)
    stated = stated_by(parts.matrix("P1", 4), pose.distance_m) if "P1" in parts else None
    doffs_px = float(parts.matrix("P2", 4)[0, 2] - stated.centre_x_px) if stated and "P2" in parts else 0.0
    return Rig(left, right, pose, size, stated, doffs_px=doffs_px)


def _merged(request: Request) -> Fields:
    """The files' entries under our names for them. A file of one camera is the left or the right by its own name."""
    parts: dict[str, Any] = {}
    for path, text in request.texts.items():
        sides = re.findall("left|right", path.stem.lower()) if len(request.texts) > 1 else []
        side = {("left",): "1", ("right",): "2"}.get(tuple(sides), "")
        entries = {key.replace("_", ""): value for key, value in Fields.of(text).values.items()}
        own = {name: entries[spelling] for spelling, name in reversed(_MEANINGS.items()) if spelling in entries}
        for name, value in own.items():
            name += side if name in LENS_NAMES else ""
            if name in parts and not _agree(parts[name], value):
                raise RigError(f"The files disagree about {name}. Give only those of one calibration (--rig).")
            parts[name] = value
    return Fields(parts)


def _agree(first: Any, second: Any) -> bool:
    both = Fields({"first": first, "second": second})
    try:
        return np.array_equal(both.numbers("first", *range(17)), both.numbers("second", *range(17)))
    except RigError:
        return both.word("first") == both.word("second")


def _lens(parts: Fields, side: str, request: Request) -> Lens:
    matrix, terms = parts.matrix(f"K{side}"), parts.numbers(f"D{side}", *TERM_COUNTS)
    model = parts.word(f"model{side}") or parts.word("model")
    if not model and "fisheye" in parts:
        model = "fisheye" if parts.word("fisheye").lower() in ("1", "true") else "pinhole"
    if model or len(terms) != 4:
        return lens_of(model, matrix, terms)
    decentring = np.abs(terms[2:]).max()
    if decentring > FISHEYE_DECENTRING or any("fisheye" in path.name.lower() for path in request.texts):
        return FisheyeLens(matrix, terms)
    # No pinhole sees over 100 degrees with so little barrel distortion.
    is_too_wide = terms.any() and terms[0] > -0.1 and matrix[0, 2] > 1.2 * matrix[0, 0]
    if decentring > PINHOLE_DECENTRING or is_too_wide:
        raise RigError(
            "Four distortion terms may be those of cv2.fisheye or a pinhole's, and the file does not say. "
            "Add an entry `lens_model: fisheye` or `lens_model: pinhole`."
        )
    return Lens(matrix, terms)
