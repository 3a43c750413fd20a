"""Poses from the user's own odometry: checked against what the camera sees, and followed where it sees nothing."""

import numpy as np

from stemline.core.errors import PosesError
from stemline.core.pose import Pose

LEAST_MOVE_M, LEAST_TURN_RAD = 0.25, 0.15  # of a stretch that is compared
SLACK_M, SLACK_RAD, SLACK_SHARE = 0.05, 0.03, 0.25
FEWEST_STRETCHES, FIRST_STRETCHES = 4, 12
MOST_MISFIT_SHARE = 0.6
SCALE_DOUBT, LEAST_SCALED_M = 0.05, 3.0


class Guide:
    """All poses are of the left camera as shot. `own` ones are in the odometry's frame, `given` ones in the user's."""

    def __init__(self) -> None:
        self._own_from_given: Pose | None = None
        self._start: tuple[Pose, Pose] | None = None
        self._moves_m = np.zeros((2, 3))  # own and given, summed in the camera's frame
        self._lengths_m = np.zeros(2)
        self._stretches = self._misfits = 0

    @property
    def warnings(self) -> list[str]:
        if self._lengths_m[0] > LEAST_SCALED_M and abs(self._scale - 1) > SCALE_DOUBT:
            return [
                f"The poses make the walk {self._scale:.2f} times as long as the cameras do. Positions follow the "
                "poses, and diameters the cameras. Check the scale of both."
            ]
        if self._misfits > max(FEWEST_STRETCHES, 0.2 * self._stretches):
            return [
                f"The poses disagree with the images on {self._misfits} of {self._stretches} stretches. Positions "
                "follow the poses, so check them and their clock."
            ]
        return []

    def expected(self, given: Pose | None) -> Pose | None:
        return self._own_from_given @ given if self._own_from_given and given else None

    def seen(self, own: Pose, given: Pose | None) -> None:
        """After a frame whose pose came from its image."""
        if given is None:
            return
        self._own_from_given, self._start = own @ given.inverse(), self._start or (own, given)
        moves = (self._start[0].inverse() @ own, self._start[1].inverse() @ given)
        if moves[0].distance_m > LEAST_MOVE_M or moves[0].angle_rad > LEAST_TURN_RAD:
            self._start = (own, given)
            self._compare(*moves)

    def restart(self) -> None:
        self._own_from_given = self._start = None

    @property
    def _scale(self) -> float:
        return float(self._lengths_m[1] / max(self._lengths_m[0], 1e-9))

    def _compare(self, own: Pose, given: Pose) -> None:
        error = own.inverse() @ given
        self._moves_m += [own.translation, given.translation]
        self._lengths_m += [own.distance_m, given.distance_m]
        self._stretches += 1
        self._misfits += (
            error.distance_m > SLACK_M + SLACK_SHARE * own.distance_m
            or error.angle_rad > SLACK_RAD + SLACK_SHARE * own.angle_rad
        )
        if self._stretches <= FIRST_STRETCHES and self._misfits >= max(
            FEWEST_STRETCHES, MOST_MISFIT_SHARE * self._stretches
        ):
            raise PosesError(f"The poses do not describe this camera's motion. {self._cause()}")

    def _cause(self) -> str:
        own, given = self._moves_m
        if self._lengths_m[0] > 2 * LEAST_MOVE_M:
            if not 1 - SLACK_SHARE < self._scale < 1 + SLACK_SHARE:
                return (
                    f"They move {self._scale:.3g} times as far as the images show. Give them in metres, on the frames' "
                    "clock, and check the rig's unit."
                )
            if own @ given < 0.8 * np.linalg.norm(own) * np.linalg.norm(given):
                return (
                    f"The camera moves along its {_axis(own)} axis, and they along {_axis(given)}. Give "
                    "world_from_camera for the left camera, with x right, y down and z forward, not a vehicle's pose."
                )
        return "Check that they are on the frames' clock, and that each quaternion is qx qy qz qw."


def _axis(move_m: np.ndarray) -> str:
    axis = int(np.abs(move_m).argmax())
    return ("-" if move_m[axis] < 0 else "") + "xyz"[axis]
