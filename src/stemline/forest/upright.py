"""Which way is up: the direction that the stems share, whatever the ground or the camera does."""

import numpy as np

from stemline.core.compute import kernel
from stemline.core.pose import Pose
from stemline.core.rig import Pinhole
from stemline.core.vectors import cross, dot, moved, turned, unit, vector
from stemline.forest.sightings import Sightings, lifted

LEAN_SD = 0.05
FIRST_GUESS_SD = 0.35


class Upright:
    """Every sighting gives two directions that up is square to, within a stem's lean. `up` suits them all best."""

    def __init__(self, first_guess: np.ndarray) -> None:
        self.up, self.sd_rad = first_guess, FIRST_GUESS_SD
        self.sightings = 0
        self._information = (np.eye(3) - np.outer(first_guess, first_guess)) / FIRST_GUESS_SD**2
        self._last_pose: Pose | None = None

    def add(self, sightings: Sightings, pinhole: Pinhole, world_from_camera: Pose) -> None:
        novelty = 1.0
        if (
            self._last_pose is not None
        ):  # standing still shows the same few stems again, which must not outvote the rest
            moved = self._last_pose.inverse() @ world_from_camera
            novelty = min(moved.distance_m / 0.3 + moved.angle_rad / 0.2, 1.0)
        self._last_pose = world_from_camera
        for _ in range(1 if self.sd_rad < LEAN_SD else 3):
            added, used = _information(sightings.table, pinhole, world_from_camera.as_matrix(), self.up, self.sd_rad)
            values, directions = np.linalg.eigh(self._information + novelty * added)
            self.up = directions[:, 0] * np.copysign(1, directions[:, 0] @ self.up)
            self.sd_rad = max(values[1] - values[0], FIRST_GUESS_SD**-2) ** -0.5
        self._information += novelty * added
        self.sightings += used

    def level_from_world(self) -> Pose:
        return levelling(self.up)


def levelling(up: np.ndarray) -> Pose:
    """The least turn that makes `up` the z axis."""
    x, y, z = up.tolist()
    sine = (x * x + y * y) ** 0.5
    return Pose.from_rotvec((np.array([y, -x, 0]) / sine if sine else np.eye(3)[0]) * np.arctan2(sine, z))


@kernel
def _information(
    sightings: np.ndarray, pinhole: Pinhole, world_from_camera: np.ndarray, up: np.ndarray, up_sd: float
) -> tuple[np.ndarray, int]:
    """sum n n^T / variance, over the normal of the plane through eye and stem, and the stem's normal within it."""
    information, used = np.zeros((3, 3)), 0
    for sighting in sightings:
        if np.isnan(sighting.disparity[0]) or not sighting.whole:
            continue
        used += 1
        low = turned(world_from_camera, lifted(pinhole, sighting.x[0], sighting.y[0], sighting.disparity[0]))
        high = turned(world_from_camera, lifted(pinhole, sighting.x[1], sighting.y[1], sighting.disparity[1]))
        length_px = sighting.y[0] - sighting.y[1]
        sideways = unit(cross(low, high))
        toward = cross(sideways, unit(moved(high, low, -1.0)))
        sideways_sd = (1.5 + 0.1 * sighting.width) / length_px
        toward_sd = 2 * sighting.tilt_sd / sighting.disparity[0] * pinhole.focal_px / length_px
        toward_sd += sighting.width / length_px  # taper and root flare make a short piece's front lean away
        for normal, sd in ((sideways, sideways_sd), (toward, toward_sd)):
            variance = LEAN_SD**2 + sd * sd
            misfit = dot(normal, vector(up)) ** 2 / (4 * (variance + up_sd * up_sd))
            for i in range(3):
                for j in range(3):
                    information[i, j] += normal[i] * normal[j] / (variance * (1 + misfit))
    return information, used
