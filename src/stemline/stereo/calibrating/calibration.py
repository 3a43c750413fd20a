"""A rig from views of a board, and how good it is."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stemline.core.errors import InputError
from stemline.core.lens import FisheyeLens, Lens, camera_matrix
from stemline.core.pose import Pose
from stemline.core.rig import Rig
from stemline.stereo.calibrating import faults
from stemline.stereo.calibrating.bundle import Bundle, Sightings, rms
from stemline.stereo.calibrating.lenses import fit_lenses, model_name
from stemline.stereo.calibrating.pairing import join_cameras, paired_shots
from stemline.stereo.calibrating.views import View, choose_views


class Coverage(NamedTuple):
    """For each camera, the kept views' corners as rows of x, y and miss in pixels, and the dropped corners' x and y."""

    size: tuple[int, int]
    kept: list[list[np.ndarray]]
    dropped: list[np.ndarray]


class PoorCalibration(InputError):
    """The views are not good enough to measure with."""

    def __init__(self, problems: Sequence[str], coverage: Coverage) -> None:
        super().__init__("\n  ".join(["These views are not enough to measure with.", *problems]))
        self.coverage = coverage


@dataclass(frozen=True, eq=False)
class Calibration:
    """`rms_px` is the reprojection error of the corners kept, and `rms_all_px` that of all in the views kept.

    `row_rms_px` is how far a corner's rows differ once the pair is rectified. It and `baseline_sd_m` are None for one
    camera. `focal_sd_px` is the left lens's. `board` is the inner corners along its longer and its shorter side.
    """

    rig: Rig
    model: str
    board: tuple[int, int]
    rms_px: float
    rms_all_px: float
    row_rms_px: float | None
    focal_sd_px: float
    baseline_sd_m: float | None
    views: list[str]
    dropped_views: list[str]
    corners: int
    dropped_corners: int
    views_seen: int
    views_with_board: int
    advice: list[str]
    coverage: Coverage

    def quality(self) -> dict[str, float]:
        """For `save_rig`."""
        numbers = {name: value for name, value in vars(self).items() if isinstance(value, int | float)}
        counts = {"views": len(self.views), "dropped_views": len(self.dropped_views)}
        return numbers | counts | {"board_columns": self.board[0], "board_rows": self.board[1]}


def solve(views: Sequence[View], size: tuple[int, int], square_m: float, is_fisheye: bool | None) -> Calibration:
    """Raises PoorCalibration, which says what to add."""
    showing, cameras = [view for view in views if any(view.boards)], len(views[0].boards)
    chosen = choose_views(showing, size)
    seen = Sightings([shot for number, view in enumerate(chosen) for shot in view.shots(number)])
    if too_few := faults.too_few(seen, cameras, len(showing)):
        raise PoorCalibration(too_few, _coverage(seen, seen, np.zeros(len(seen.points)), size, cameras))
    apart = fit_lenses(seen, size, is_fisheye)
    found = apart
    if cameras == 2 and len(paired_shots(apart.seen)):
        found = join_cameras(apart).fitted(robust=True).without_outliers()
    found = found.fitted()
    coverage = _coverage(seen, found.seen, found.misses_px, size, cameras)
    focal_sds, baseline_sd = _doubts(found)
    if problems := faults.of_pairs(apart, found, size):
        # Lenses that the views leave open pair badly too, and the views are then the cause.
        problems = faults.of_views(apart, size, _doubts(apart)[0].max()) or problems
    if problems := (
        faults.of_lenses(seen, apart, size)
        or problems
        or faults.too_few(found.seen, cameras, len(showing), len(chosen))
        or faults.of_views(found, size, max(*focal_sds, baseline_sd))
    ):
        raise PoorCalibration(problems, coverage)
    rig, kept = _rig(found, size, square_m), {shot.view for shot in found.seen.shots}
    all_misses_px = _all_misses_px(seen, found)
    return Calibration(
        rig=rig,
        model=model_name(found),
        board=_board_shape(showing),
        rms_px=rms(found.misses_px),
        rms_all_px=rms(all_misses_px),
        row_rms_px=None if rig.is_single else _row_rms_px(rig, found.seen, size),
        focal_sd_px=float(focal_sds[0] * found.lenses[0, 0]),
        baseline_sd_m=None if rig.is_single else baseline_sd * rig.baseline_m,
        views=[view.name for number, view in enumerate(chosen) if number in kept],
        dropped_views=[view.name for number, view in enumerate(chosen) if number not in kept],
        corners=len(found.misses_px),
        dropped_corners=len(all_misses_px) - len(found.misses_px),
        views_seen=len(views),
        views_with_board=len(showing),
        advice=faults.bare_parts(found.seen, size),
        coverage=coverage,
    )


def _board_shape(views: Sequence[View]) -> tuple[int, int]:
    """The largest that is seen often, since a stray corner may add a row."""
    shapes = Counter((max(board.shape), min(board.shape)) for view in views for board in view.boards if board)
    return max(shapes, key=lambda shape: (shapes[shape] > max(1, shapes.total() / 10), shape[0] * shape[1]))


def _doubts(found: Bundle) -> tuple[np.ndarray, float]:
    """The focal lengths' standard deviations and the baseline's, as shares of them."""
    covariances, shift = found.covariances(), found.poses[-1, :, 3]
    variances = np.abs(covariances.diagonal(0, 1, 2)).max(axis=0)[: found.lenses.size].reshape(found.lenses.shape)
    focal_sds = np.sqrt(variances[:, :2]) / np.abs(found.lenses[:, :2])
    baseline_sd = np.sqrt(np.abs(covariances[:, -3:, -3:] @ shift @ shift).max()) / (shift @ shift + 1e-12)
    return focal_sds.T.ravel(), float(baseline_sd)


def _rig(found: Bundle, size: tuple[int, int], square_m: float) -> Rig:
    left, right = (
        FisheyeLens(camera_matrix(*lens[:4]), lens[4:8])
        if found.is_fisheye
        else Lens(camera_matrix(*lens[:4]), lens[4:])
        for lens in found.lenses
    )
    if not found.seen.is_joint:
        return Rig.from_lens(left, size)
    x, y, z = shift = found.poses[-1, :, 3]
    if not abs(x) > max(abs(y), abs(z)):
        raise InputError(
            "The cameras are not side by side: one is above or behind the other, or both give the same picture. "
            "Mount them level, or turn the pictures."
        )
    if x > 0:
        raise InputError(
            "The cameras are swapped: the pictures given as left are the right camera's. Exchange them, or add "
            "--swap here and to `stemline survey` (or leave it out, if you gave it)."
        )
    return Rig(left, right, Pose(found.poses[-1, :, :3].copy(), square_m * shift), size)


def _all_misses_px(seen: Sightings, found: Bundle) -> np.ndarray:
    """Of the kept shots, with the corners that were dropped from them."""
    whole, shots = {shot[:2]: shot.points for shot in seen.shots}, []
    if all(len(shot.points) == len(whole[shot[:2]]) for shot in found.seen.shots):
        return found.misses_px
    for shot in found.seen.shots:
        points = whole[shot[:2]].copy()
        kept = np.column_stack([points[:, :2], np.ones(len(points))])
        # Pairing may have numbered the corners anew.
        renumbering = np.linalg.lstsq(kept[_is_among(points, shot.points)], shot.points[:, :2])[0]
        points[:, :2] = np.rint(kept @ renumbering)
        shots.append(shot._replace(points=points))
    return Bundle(Sightings(shots, found.seen.is_joint), found.lenses, found.poses, found.is_fisheye, ()).misses_px


def _is_among(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.isin(points[:, 2] + 1j * points[:, 3], others[:, 2] + 1j * others[:, 3])


def _coverage(seen: Sightings, kept: Sightings, misses_px: np.ndarray, size: tuple[int, int], cameras: int) -> Coverage:
    rows = np.column_stack([kept.points[:, 2:], misses_px])
    parts = list(zip(kept.shots, np.split(rows, kept.starts[1:]), strict=True))
    is_dropped, owners = ~_is_among(seen.points, kept.points), seen.table[:, 1].repeat(seen.counts)
    return Coverage(
        size,
        [[part for shot, part in parts if shot.camera == camera] for camera in range(cameras)],
        [seen.points[is_dropped & (owners == camera), 2:] for camera in range(cameras)],
    )


def _row_rms_px(rig: Rig, seen: Sightings, size: tuple[int, int]) -> float:
    """Of the corners that stay in the rectified pictures."""
    views, owners, _ = seen.table.repeat(seen.counts, axis=0).T
    keys, sides = (views * 4096 + seen.points[:, 0]) * 4096 + seen.points[:, 1], [owners == 0, owners == 1]
    ideal, shared = rig.rectification(size), np.intersect1d(keys[sides[0]], keys[sides[1]], return_indices=True)[1:]
    if not shared[0].size:
        raise InputError("The two cameras never see the same corner. Hold the board further away, where both see it.")
    cameras = zip((rig.left, rig.right), (ideal.from_left, ideal.from_right), sides, shared, strict=True)
    rays = [lens.rays(seen.points[side][common, 2:]) @ turn.T for lens, turn, side, common in cameras]
    (x, left_y, _), (_, right_y, _) = map(ideal.pinhole.project, rays)
    is_inside = (rays[0][:, 2] > 0) & (x > 0) & (x < size[0]) & (left_y > 0) & (left_y < size[1])
    return rms((left_y - right_y)[is_inside] if is_inside.any() else left_y - right_y)
