"""A seeded walk through a made-up stand with a stereo camera."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from stemline.core.cores import share
from stemline.core.errors import InputError
from stemline.core.frame import Frame
from stemline.core.pose import Pose
from stemline.core.rig import Rig
from stemline.simulate.camera import Shot, StemsInView, expose, render, roll_shutter, stems_in_view
from stemline.simulate.scene import VIEW_RANGE_M, dress, fork_high, random_light
from stemline.simulate.settings import WalkSettings
from stemline.simulate.stand import Terrain, fork_low, grow_stems, plant, random_diameters_m, random_terrain, scatter
from stemline.simulate.textures import random_palette

EYE_HEIGHT_M = 1.5
PATH_STEP_M = 0.1
STEM_CLEARANCE_M = 0.75
LONGEST_WALK_M = 1500
MOST_STEMS = 65_535  # masks are 16-bit


@dataclass(frozen=True)
class SimulatedFrame:
    frame: Frame
    world_from_camera: Pose
    shot: Shot  # of the left camera
    stems: StemsInView


class Walk:
    """Renders frames on demand, in any order. `layout` is an (N, 3) stem map: x_m, y_m, dbh_cm."""

    def __init__(self, settings: WalkSettings, layout: np.ndarray | None = None) -> None:
        self.settings = settings
        self.size = (settings.width_px, settings.height_px)
        focal = settings.width_px / 2 / np.tan(np.radians(settings.field_of_view_deg) / 2)
        self.rig = Rig.from_pinhole(
            focal, (self.size[0] - 1) / 2, (self.size[1] - 1) / 2, settings.baseline_m, self.size
        )
        self.times_s = np.arange(settings.frames) / settings.rate_hz

        length_m = settings.frames / settings.rate_hz * settings.speed_m_s
        if length_m > LONGEST_WALK_M:
            raise InputError(
                f"The walk would be {length_m:.0f} m, over the limit of {LONGEST_WALK_M} m. Use fewer frames."
            )
        if layout is not None and settings.row_spacing_m:
            raise InputError("A stem map says where the stems stand. Give that or a row spacing, not both.")

        rng = np.random.default_rng(settings.seed)
        terrain = random_terrain(rng, settings.slope)
        route = _route(rng, settings.path, length_m)
        if layout is None:
            place, spacing_m = (plant, settings.row_spacing_m) if settings.row_spacing_m else (scatter, 0.9)
            xy = place(rng, route[::10], VIEW_RANGE_M, settings.stems_per_ha / 1e4, spacing_m)
            dbh_m = random_diameters_m(rng, len(xy), settings.stems_per_ha)
        else:
            xy, dbh_m = layout[:, :2], layout[:, 2] / 100
            route += (xy.min(axis=0) + xy.max(axis=0)) / 2 - route.mean(axis=0)
        stems = grow_stems(rng, terrain, xy, dbh_m, settings.lean_deg)
        forking = np.random.default_rng([settings.seed, 1])  # its own, so that forks leave the walk's other draws alone
        forks = forking.permutation(len(stems))[: round(settings.forks * len(stems))]
        stems = fork_low(forking, stems, forks[::2])
        if len(stems) > MOST_STEMS:
            raise InputError(f"The stand has {len(stems)} stems, over the limit of {MOST_STEMS}. Use a part of it.")
        route = _dodge(route, stems.breast_point_m()[:, :2], stems.dbh_m / 2, settings.path == "loop")
        self._poses_at = _carry(rng, terrain, route, settings)
        self.poses = self._poses_at(np.arange(settings.frames))
        eyes = np.array([pose.translation for pose in self.poses])
        light = random_light(rng, settings.sun, settings.mist)
        scene = dress(rng, terrain, stems, eyes, random_palette(rng), light, settings.shrubs, settings.low_branches)
        self.scene = fork_high(forking, scene, forks[1::2])
        knock = Pose.from_rotvec(np.radians([settings.knock_pitch_deg, settings.knock_yaw_deg, 0]))
        self._left_from_camera = (Pose.identity(), self.rig.right_from_left.inverse() @ knock)

    def __len__(self) -> int:
        return len(self.poses)

    def __iter__(self) -> Iterator[SimulatedFrame]:
        return (self.shoot(index) for index in range(len(self)))

    def shoot(self, index: int, pose: Pose | None = None) -> SimulatedFrame:
        """The frame at `index`, from the walk's own pose or from another. Its time is that of the left middle row."""
        settings, time_s, focal = self.settings, float(self.times_s[index]), self.rig.focal_px
        pose = pose or self.poses[index]
        gain = np.exp(settings.exposure_swing * (0.7 * np.sin(0.9 * time_s) + 0.3 * np.sign(np.sin(1.7 * time_s))))
        shots, images = {}, {}

        def camera_after(side: int, delay_ms: float) -> Pose:
            later = self._poses_at(np.array([index + delay_ms / 1000 * settings.rate_hz]))[0]
            moved = pose @ self.poses[index].inverse() @ later if delay_ms else pose
            return moved @ self._left_from_camera[side]

        def take(side: int) -> None:
            delay_ms = side * settings.delay_ms
            camera = camera_after(side, delay_ms)
            shots[side] = render(self.scene, camera, focal, self.size, settings.wind_m * np.sin(4.4 * time_s))
            if settings.readout_ms:
                ends = (camera_after(side, delay_ms + half * settings.readout_ms) for half in (-0.5, 0.5))
                shots[side] = roll_shutter(shots[side], focal, *(camera.inverse() @ end for end in ends))
            rng = np.random.default_rng([settings.seed, index, side])
            images[side] = expose(rng, shots[side].radiance, gain * (1 - 0.04 * side), settings.noise_sd)

        share(take, (0, 1))
        truth = stems_in_view(self.scene, pose, focal, shots[0])
        return SimulatedFrame(Frame(images[0], images[1], time_s), pose, shots[0], truth)


def aim(position: np.ndarray, heading_rad: float, pitch_rad: float = 0, roll_rad: float = 0) -> Pose:
    """world_from_camera for a camera that looks `heading_rad` anticlockwise from x and `pitch_rad` above level."""
    turn = Rotation.from_euler("ZXZ", [heading_rad - np.pi / 2, pitch_rad - np.pi / 2, roll_rad])
    return Pose(turn.as_matrix(), np.array(position, dtype=float))


def _route(rng: Generator, path: str, length_m: float) -> np.ndarray:
    along = np.arange(0, max(length_m, 2), PATH_STEP_M)
    if path == "loop":
        heading = 2 * np.pi * along / max(length_m, 2)
    else:
        heading = 0.6 * np.sin(along / 7 + rng.uniform(0, 7)) + 0.25 * np.sin(along / 2.9 + rng.uniform(0, 7))
    heading = heading + rng.uniform(0, 2 * np.pi)
    return np.cumsum(np.stack([np.cos(heading), np.sin(heading)], axis=1), axis=0) * PATH_STEP_M


def _dodge(route: np.ndarray, stems_xy: np.ndarray, radii_m: np.ndarray, closed: bool) -> np.ndarray:
    """Bend the route sideways, smoothly, until it passes every stem at arm's length."""
    if not len(stems_xy):
        return route
    stems, mode = KDTree(stems_xy), "wrap" if closed else "nearest"
    sideways = np.gradient(route, axis=0)[:, ::-1] * [-1, 1] / PATH_STEP_M
    for _ in range(120):
        distance, nearest = stems.query(route)
        side = np.sign(((route - stems_xy[nearest]) * sideways).sum(axis=1))
        push = side * np.clip(STEM_CLEARANCE_M + radii_m[nearest] - distance, 0, None)
        route = route + sideways * gaussian_filter1d(push, 1.0 / PATH_STEP_M, mode=mode)[:, None]
    return np.concatenate([route, route[:1]]) if closed else route


def _carry(
    rng: Generator, terrain: Terrain, route: np.ndarray, settings: WalkSettings
) -> Callable[[np.ndarray], list[Pose]]:
    """A walker's poses at any frame numbers, whole or not: bobbing, swaying, and looking about slowly."""
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(route, axis=0), axis=1))])
    ahead = gaussian_filter1d(np.gradient(route, axis=0), 1.2 / PATH_STEP_M, axis=0, mode="nearest")
    headings = np.unwrap(np.arctan2(ahead[:, 1], ahead[:, 0]))
    phases = rng.uniform(0, 7, 10)

    def poses_at(frames: np.ndarray) -> list[Pose]:
        times_s, next_phase = frames / settings.rate_hz, iter(phases)

        def wave(size: float, rate_hz: float) -> np.ndarray:
            return settings.sway * size * np.sin(2 * np.pi * rate_hz * times_s + next(next_phase))

        walked = times_s * settings.speed_m_s
        if settings.path == "loop" and settings.speed_m_s:  # dodging made the loop longer, and it must still close
            walked = along[-1] * frames / settings.frames
        heading, x, y = (np.interp(walked, along, values) for values in (headings, *route.T))
        forward = np.stack([np.cos(heading), np.sin(heading)], axis=1)
        eyes = terrain.on_ground(np.stack([x, y], axis=1) + forward[:, ::-1] * [-1, 1] * wave(0.03, 0.85)[:, None])
        eyes[:, 2] += EYE_HEIGHT_M + wave(0.025, 1.7)
        heading += wave(0.035, 0.85) + wave(0.22, 0.09) + wave(0.004, 3.1)
        pitch = 0.6 * np.arctan(forward @ terrain.gradient) + wave(0.02, 1.7) + wave(0.05, 0.13) + wave(0.004, 3.7)
        roll = wave(0.025, 0.85) + wave(0.03, 0.07)
        return [aim(*pose) for pose in zip(eyes, heading, pitch, roll, strict=True)]

    return poses_at
