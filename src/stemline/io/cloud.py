"""A coloured point cloud of a whole walk, as PLY. It is gathered on disk, so a long walk takes no more memory."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from stemline.core.pose import Pose

VOXEL_M = 0.05
TILE_VOXELS = 128
POINTS_A_BATCH = 200_000
POINT = np.dtype([("xyz", "<f4", 3), ("rgb", "u1", 3)])
FAR_POINT = np.dtype([("xyz", "<f8", 3), ("rgb", "u1", 3)])
FAR_M = 4000  # from the origin, as with poses in UTM; floats would be coarser than a millimetre
HEADER = (
    "ply\nformat binary_little_endian 1.0\n"
    "comment metres, z up, in the frame of trees.csv{padding}\nelement vertex {count}\n"
    "property {kind} x\nproperty {kind} y\nproperty {kind} z\n"
    "property uchar red\nproperty uchar green\nproperty uchar blue\nend_header\n"
)


class Cloud:
    """Keeps each keyframe's points in its camera's frame until the end, when the poses are final."""

    def __init__(self, spool: BinaryIO) -> None:
        self._spool = spool
        self._keyframes: list[tuple[int, int]] = []  # the frame, and its number of points

    def add(self, frame: int, xyz_m: np.ndarray, bgr: np.ndarray) -> None:
        points = np.empty(len(xyz_m), POINT)
        points["xyz"], points["rgb"] = xyz_m, bgr[:, ::-1]
        points = points[np.unique(_keys(_voxels(points)), return_index=True)[1]]
        self._spool.write(points.tobytes())
        self._keyframes.append((frame, len(points)))

    def write(self, path: Path, poses: Sequence[Pose]) -> None:
        """One point a voxel: the mean of those in it. A voxel that only one point fell in is taken for a bad match."""
        origin = np.trunc(poses[0].translation / FAR_M) * FAR_M if poses else np.zeros(3)
        count, row = 0, FAR_POINT if origin.any() else POINT
        with path.open("wb") as file, tempfile.TemporaryDirectory(dir=path.parent) as folder:
            file.write(_header(0, row))
            for tile in self._sort_into_tiles(poses, origin, Path(folder)):
                points = _thin(tile).astype(row)
                points["xyz"] += origin
                count += file.write(points.tobytes()) // row.itemsize
            file.seek(0)
            file.write(_header(count, row))

    def _sort_into_tiles(self, poses: Sequence[Pose], origin: np.ndarray, folder: Path) -> list[Path]:
        tiles: dict[int, Path] = {}
        self._spool.seek(0)
        for frame, count in self._keyframes:
            points = np.frombuffer(self._spool.read(count * POINT.itemsize), POINT).copy()
            points["xyz"] = poses[frame] @ points["xyz"] - origin
            keys = _keys(_voxels(points) // TILE_VOXELS)
            for key in np.unique(keys).tolist():
                with tiles.setdefault(key, folder / str(key)).open("ab") as file:
                    file.write(points[keys == key].tobytes())
        return list(tiles.values())


def _header(count: int, row: np.dtype) -> bytes:
    """Of one length whatever the count, which is known last."""
    kind = "float" if row == POINT else "double"
    return HEADER.format(padding=" " * (12 - len(str(count))), count=count, kind=kind).encode()


def _thin(tile: Path) -> np.ndarray:
    keys, sums = np.zeros(0, np.int64), np.zeros((0, 7))
    with tile.open("rb") as file:
        while len(points := np.frombuffer(file.read(POINTS_A_BATCH * POINT.itemsize), POINT)):
            keys, voxel = np.unique(np.append(keys, _keys(_voxels(points) % TILE_VOXELS)), return_inverse=True)
            terms = np.vstack([sums, np.column_stack([points["xyz"], points["rgb"], np.ones(len(points))])])
            sums = np.column_stack([np.bincount(voxel, column) for column in terms.T])
    sums = sums[sums[:, 6] > 1]
    means = np.empty(len(sums), POINT)
    means["xyz"], means["rgb"] = sums[:, :3] / sums[:, 6:], np.rint(sums[:, 3:6] / sums[:, 6:])
    return means


def _voxels(points: np.ndarray) -> np.ndarray:
    return np.floor(points["xyz"] / VOXEL_M).astype(np.int64)


def _keys(cells: np.ndarray) -> np.ndarray:
    return cells @ np.array([1 << 42, 1 << 21, 1])
