"""What the readers share: the request, checked numbers, lens models and units."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stemline.core.errors import RigError
from stemline.core.lens import FisheyeLens, Lens
from stemline.core.pose import Pose
from stemline.core.rig import LARGEST_NUMBER, Pinhole, Rig
from stemline.io.calibrations.syntax import trees_of

METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
BASELINE_RANGE_M = (0.02, 1.5)
STATED_BASELINE_RANGE_M = (0.005, 5.0)
# In lower case and letters only.
PINHOLE_MODELS = {"", "none", "pinhole", "plumbbob", "rationalpolynomial", "radtan", "radialtangential", "brownconrady"}
FISHEYE_MODELS = {"equidistant", "equi", "fisheye", "kannalabrandt"}
TERM_COUNTS = (4, 5, 8, 12, 14)
MOST_NUMBERS = 200

Size = tuple[int, int]


class Request(NamedTuple):
    """The text of each file, and what the caller of `load_rig` said."""

    texts: Mapping[Path, str]
    unit: str | None
    cameras: tuple[int, int]
    size: Size | None

    @property
    def text(self) -> str:
        """For a format that has the whole rig in one file."""
        if len(set(self.texts.values())) > 1:
            raise RigError("Each of these files is a whole calibration. Give only one (--rig).")
        return next(iter(self.texts.values()))

    @property
    def fields(self) -> "Fields":
        return Fields.of(self.text)


class Fields:
    """A mapping from a file. Names match in any letter case, and what is missing or misshapen is a RigError."""

    def __init__(self, values: Any, prefix: str = "") -> None:
        self.values = {str(name).lower(): value for name, value in values.items()} if hasattr(values, "items") else {}
        self._prefix = prefix

    @staticmethod
    def of(text: str) -> "Fields":
        return Fields({name: value for tree in trees_of(text) for name, value in tree.items()})

    def __contains__(self, name: str) -> bool:
        return name.lower() in self.values

    def part(self, name: str) -> "Fields":
        return Fields(self._value(name), f"{self._prefix}{name}/")

    def first(self, *names: str) -> str:
        """Whichever of these spellings is there."""
        return next((name for name in names if name in self), names[0])

    def word(self, name: str) -> str:
        value = self.values.get(name.lower())
        return str(value).strip()[:60] if isinstance(value, str | int | float) else ""

    def numbers(self, name: str, *counts: int) -> np.ndarray:
        """Flat, from a list, a list of rows, a matrix's `data`, or text."""
        found = _flat(self._value(name))
        if found is None or len(found) not in counts:
            wanted = "a number" if counts == (1,) else f"{' or '.join(map(str, counts))} numbers"
            raise RigError(f"{self._prefix}{name} must hold {wanted}. Save the calibration again.")
        return found

    def number(self, name: str, default: float | None = None) -> float:
        return default if default is not None and name not in self else float(self.numbers(name, 1)[0])

    def terms(self, *names: str) -> np.ndarray:
        """Distortion terms, of which a file leaves out those that are 0."""
        return np.array([self.number(name, 0) for name in names], float)

    def matrix(self, name: str, columns: int = 3) -> np.ndarray:
        return self.numbers(name, 3 * columns).reshape(3, columns)

    def pose(self, name: str) -> Pose:
        return Pose.from_matrix(self.numbers(name, 12, 16).reshape(-1, 4))

    def size(self, *names: str) -> Size | None:
        """From one entry with both sides, or from two. None where the file has neither."""
        if not any(name in self for name in names):
            return None
        width, height = np.concatenate([self.numbers(name, 2 // len(names)) for name in names])
        return round(width), round(height)

    def _value(self, name: str) -> Any:
        if name not in self:
            raise RigError(f"The calibration lacks {self._prefix}{name}. Save or copy it again, whole.")
        return self.values[name.lower()]


def _flat(value: Any) -> np.ndarray | None:
    """None unless it is a few sane numbers. Each step is counted, since YAML's aliases can nest without end."""
    found: list[float] = []
    waiting = [value]
    for _ in range(MOST_NUMBERS):
        if not waiting:
            return np.array(found)
        item = waiting.pop()
        if isinstance(item, Mapping):
            waiting.append(item.get("data"))
        elif isinstance(item, list | tuple | np.ndarray):
            waiting += list(item[:MOST_NUMBERS])[::-1]
        elif isinstance(item, str) and (words := re.findall(r"[^\s,;\[\]]+", item)) != [item]:
            waiting += words[::-1]
        else:
            try:
                found.append(float(item))
            except (TypeError, ValueError, OverflowError):
                return None
            if not abs(found[-1]) < LARGEST_NUMBER:
                return None
    return None


def lens_of(model: str, matrix: np.ndarray, terms: Sequence[float] | np.ndarray) -> Lens:
    """`model` as any tool spells it."""
    name, terms = re.sub("[^a-z]", "", model.lower()), np.array(terms, float)
    if name in FISHEYE_MODELS:
        if len(terms) < 4 or terms[4:].any():
            raise RigError("A fisheye lens must have 4 distortion terms. Check the distortion model.")
        return FisheyeLens(matrix, terms[:4])
    if name not in PINHOLE_MODELS:
        raise unknown_model(model)
    if len(terms) not in (0, *TERM_COUNTS):
        raise RigError("A pinhole lens must have at least 4 distortion terms. Check the distortion model.")
    return Lens(matrix, terms) if len(terms) else Lens(matrix)


def unknown_model(model: str) -> RigError:
    return RigError(
        f"The lens model {model!r} cannot be used. Calibrate again as a pinhole with radial-tangential distortion, or "
        "as an equidistant (Kannala-Brandt) fisheye; `stemline calibrate` does both."
    )


def pair_of(first: Lens, second: Lens, second_from_first: Pose, size: Size | None) -> Rig:
    """For a format that numbers its cameras and does not say which is left: their places do."""
    if second_from_first.translation[0] > 0:
        return Rig(second, first, second_from_first.inverse(), size)
    return Rig(first, second, second_from_first, size)


def with_modes(rigs: Sequence[Rig]) -> Rig:
    """The first rig, knowing of those for other image sizes."""
    if not rigs:
        raise RigError("The calibration holds no camera at a known resolution. Save or copy it again, whole.")
    return replace(rigs[0], modes=tuple(rigs[1:]))


def too_many_cameras(count: int) -> RigError:
    return RigError(f"A rig has one camera or two, but here are {count}. Give only the left and the right (--rig).")


def common_size(left: Size | None, right: Size | None) -> Size | None:
    if left and right and left != right:
        raise RigError("The two cameras are calibrated at different image sizes. Calibrate both at one.")
    return left or right


def stated_by(projection: np.ndarray, baseline_m: float) -> Pinhole | None:
    """From a rectified camera's P. Tools write zeros where they have none."""
    focal_px, _, centre_x_px = projection[0, :3].tolist()
    return Pinhole(focal_px, centre_x_px, float(projection[1, 2]), baseline_m) if focal_px >= 1 else None


def in_metres(pose: Pose, unit: str | None, usual: str | None = None) -> Pose:
    """`usual` is the unit that the format prescribes. It holds unless it gives an absurd baseline."""
    baseline, (least_m, most_m) = pose.distance_m, STATED_BASELINE_RANGE_M
    ask = f"Give the unit with --rig-unit (unit= in Python): {', '.join(METRES_PER)}."
    if unit is not None and (unit := str(unit).strip().lower()) not in METRES_PER:
        raise RigError(f"The unit {unit!r} is unknown. Use one of {', '.join(METRES_PER)}.")
    if baseline == 0:
        raise RigError("The calibration puts both cameras in one place. Calibrate them together, as a stereo pair.")
    if usual and (unit is None or least_m <= baseline * METRES_PER[usual] <= most_m):
        unit = usual
    if unit is None:
        if BASELINE_RANGE_M[0] <= baseline <= BASELINE_RANGE_M[1]:
            return pose
        raise RigError(
            f"The calibration states no unit, and its baseline of {baseline:.4g} is not one in metres. {ask}"
        )
    if not least_m <= baseline * METRES_PER[unit] <= most_m:
        raise RigError(f"In {unit}, the cameras would be {baseline * METRES_PER[unit]:.4g} m apart. {ask}")
    return Pose(pose.rotation, pose.translation * METRES_PER[unit])


def along_x(baseline: float) -> Pose:
    """The right camera of a rectified pair, from the left."""
    return Pose(np.eye(3), np.array([-baseline, 0, 0]))
