"""The stems in one stereo shot, measured."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from stemline.core.boxes import Box
from stemline.core.compute import kernel
from stemline.core.errors import InputError
from stemline.core.frame import Frame
from stemline.core.pose import Pose
from stemline.core.rig import Pinhole, Rig
from stemline.core.vectors import vector
from stemline.detector.network import Detector, StemDetector, examiner, species_known_to
from stemline.detector.species import species_name
from stemline.forest.circle import TANGENTS, add_tangents, girth_of
from stemline.forest.edges import FAULTS, OUTLINE, outlines_in
from stemline.forest.eye_height import are_absurd, eye_height_m, wrong_scale
from stemline.forest.ground import Ground, uphill_rise
from stemline.forest.proposals import with_proposals
from stemline.forest.settings import ShotSettings
from stemline.forest.sightings import Sightings
from stemline.forest.stem_filter import DEEPEST_M, height_at_row
from stemline.forest.upright import LEAN_SD, Upright
from stemline.motion.calibration import Calibration
from stemline.motion.keyframe import Keyframe
from stemline.motion.odometry import TRIES_BEFORE_TRUST, Odometry

FOOT_SD_M = {True: 0.15, False: 0.4}  # by whether the foot was seen
FRAMED_M = 0.3  # of stem that is needed above and below the place of measuring
STEMS_FOR_UP = 4  # with fewer, a stem's lean cannot be told from the camera's tilt
SHORTEST_ABOVE_M = 0.1  # what ends this near breast height is a stump
TOUCHING_PX = 2.0
AROUND_M = 1.0
RIG_IN_DOUBT = "the pair lines up without its calibration, which may be another camera's"
UP = np.array([0, 0, 1.0])


@dataclass(frozen=True)
class Stem:
    """`distance_m` runs from the left camera to the axis at breast height. Pixels are the left image's, as shot.

    `edges_px` are the two fitted edges as (x, y). `height_estimated` says that the stem's foot was out of view.
    """

    box: Box
    confidence: float
    species: str
    distance_m: float | None = None
    dbh_cm: float | None = None
    dbh_sd_cm: float | None = None
    lean_deg: float | None = None
    height_estimated: bool = False
    edges_px: tuple[tuple[float, float], ...] | None = None
    reason: str = ""


def measure(
    left: np.ndarray,
    right: np.ndarray,
    rig: Rig,
    settings: ShotSettings | None = None,
    detector: Detector | None = None,
) -> list[Stem]:
    """The stems in a pair of images as shot, nearest first. One that cannot be measured has a `reason`."""
    settings = settings or ShotSettings()
    detector = detector or _shipped_detector(settings.min_confidence, settings.device)
    odometry = Odometry(rig, settings)
    for _ in range(TRIES_BEFORE_TRUST):  # a pair with few corners is taken on trust only in the end
        if (step := odometry.update(Frame(left, right, 0.0))).keyframe:
            break
    keyframe, rectifier, pose = step.keyframe, odometry.rectifier, step.world_from_rectified
    if keyframe is None or rectifier is None:
        raise InputError("The two images have too little in common to give depth. Are they one shot, and well lit?")
    if (height_m := eye_height_m(keyframe)) > 0 and are_absurd([height_m]):
        raise wrong_scale(height_m, rig.baseline_m)

    findings, upright, ground = examiner(detector)(rectifier.left(left)), Upright(UP), Ground()
    detections = with_proposals(findings, keyframe.disparity, keyframe.pinhole)
    sightings = Sightings.of(detections, keyframe, UP @ pose.rotation, upright.sd_rad, len(findings.stems))
    upright.add(sightings, keyframe.pinhole, pose)
    if height_m > 0:  # with no ground in view, foliage would pass for it
        ground.add(keyframe.disparity, keyframe.pinhole, pose)
    shot = _Shot(keyframe, sightings.table, pose, upright, ground, settings, odometry.calibration)

    stems, species = [], species_known_to(detector)
    for row, box in enumerate(rectifier.boxes_as_shot(sightings.xyxy).tolist()):
        name = species_name(species, int(sightings.class_id[row]), float(sightings.class_confidence[row]))
        stem = shot.measured(Stem(Box.from_xyxy(*box), float(sightings.confidence[row]), name), sightings.table[row])
        if stem and stem.edges_px and rectifier.remaps:
            edges = rectifier.pixels_as_shot(np.array(stem.edges_px))
            stem = replace(stem, edges_px=tuple(map(tuple, edges.tolist())))
        if stem and stem.dbh_cm and rectifier.may_be_anothers:
            stem = replace(stem, reason="; ".join(filter(None, (stem.reason, RIG_IN_DOUBT))))
        stems += [stem] if stem else []
    return sorted(stems, key=lambda stem: stem.distance_m or np.inf)


@lru_cache(maxsize=1)
def _shipped_detector(min_confidence: float, device: str) -> StemDetector:
    return StemDetector(min_confidence, device=device)


@dataclass(frozen=True)
class _Shot:
    keyframe: Keyframe
    sightings: np.ndarray
    world_from_camera: Pose
    upright: Upright
    ground: Ground
    settings: ShotSettings
    calibration: Calibration

    def measured(self, stem: Stem, sighting: np.void) -> Stem | None:
        """None for what is no tree: too thin, or a stump."""
        if np.isnan(sighting["disparity"][0]):
            return replace(stem, reason="not measured: the two cameras give it no depth")
        pinhole, up = self.keyframe.pinhole, self.upright.up @ self.world_from_camera.rotation
        middle, direction = _axis(sighting, pinhole, up)
        radius = sighting["width"] / 2 * middle[2] ** 2 / (pinhole.focal_px * np.hypot(middle[0], middle[2]))
        rows = (*sighting["end_y"], len(self.keyframe.disparity), 0)
        base, top, lowest, highest = _heights_at_rows(middle, direction, pinhole, np.array(rows))
        foot, foot_seen = self._foot(middle, direction, radius, base, bool(sighting["base_seen"]))
        breast = foot + self.settings.breast_height_m
        if sighting["top_seen"] and foot_seen and top < breast + SHORTEST_ABOVE_M:
            return None

        point, outlines = middle + breast * direction, np.zeros(1, OUTLINE)
        aimed = middle + np.clip(breast, lowest + FRAMED_M, max(highest, lowest + 2 * FRAMED_M) - FRAMED_M) * direction
        outlines["point"], outlines["direction"], outlines["radius"] = aimed, direction, radius
        outlines_in(self.keyframe, outlines)
        outline = outlines[0]
        lean_deg = (
            float(np.degrees(np.arccos(min(direction @ up, 1)))) if self.upright.sightings >= STEMS_FOR_UP else None
        )
        stem = replace(stem, distance_m=float(np.linalg.norm(point)), lean_deg=lean_deg, height_estimated=not foot_seen)
        if not outline["fault"] and self._peeps_out(sighting, outline):
            return replace(stem, distance_m=None, reason="not measured: partly behind another stem")
        if outline["fault"]:
            stem = replace(stem, reason=f"not measured: {FAULTS[outline['fault']]}")
            return stem if 200 * radius >= self.settings.min_dbh_cm else None

        views = np.zeros(1, TANGENTS)
        add_tangents(views, 0, outline, aimed, np.eye(4), np.zeros(3), pinhole, self.keyframe.offset_px)
        girth = girth_of(views, direction, point, FOOT_SD_M[foot_seen], pinhole, self.calibration)
        if not girth.dbh_cm > 0:
            return replace(stem, reason="not measured: its edges and its depth disagree")
        stem = replace(
            stem,
            distance_m=float(np.linalg.norm(point) * pinhole.depth_m(outline["disparity"]) / aimed[2]),
            dbh_cm=girth.dbh_cm,
            dbh_sd_cm=girth.sd_cm,
            edges_px=tuple((x, float(outline["y"])) for x in outline["x"].tolist()),
            reason="" if foot_seen else "its foot is out of view, so breast height is estimated",
        )
        return stem if girth.dbh_cm >= self.settings.min_dbh_cm else None

    def _peeps_out(self, sighting: np.void, outline: np.void) -> bool:
        """Whether it touches a wider stem that is about as near. A far stem there takes on the near one's depth."""
        others, (left, right) = self.sightings, outline["x"]
        (low_x, high_x), (low_y, high_y) = others["x"].T, others["y"].T
        x = low_x + (high_x - low_x) * (outline["y"] - low_y) / (high_y - low_y)
        touching = np.abs(x - (left + right) / 2) < (1.1 * others["width"] + right - left) / 2 + TOUCHING_PX
        as_near = others["disparity"].mean(axis=1) > 0.85 * outline["disparity"]
        return bool(np.any(touching & as_near & (others["width"] > sighting["width"])))

    def _foot(
        self, middle: np.ndarray, direction: np.ndarray, radius: float, base: float, base_seen: bool
    ) -> tuple[float, bool]:
        """How far along the axis from `middle` the uphill foot is, and whether it was seen.

        `base` is where the detector's stem ends. Without ground in view, the ground is taken to be level.
        """
        start, along = self.world_from_camera @ middle, self.world_from_camera.rotation @ direction
        x, y, _ = start + base * along
        on_ground = (self.ground.height_m(x, y) - start[2]) / along[2]
        if base - DEEPEST_M < on_ground < base + 0.5:
            rise = uphill_rise(self.ground.cells, x, y, tuple(along))
            return on_ground + rise * radius, base_seen and on_ground > base - 0.5
        level = -(self.settings.camera_height_m + self.upright.up @ (start - self.world_from_camera.translation))
        if base_seen:
            return base, True
        return min(max(level, self._floor_behind(middle + base * direction, radius) + base), base), False

    def _floor_behind(self, end: np.ndarray, radius: float) -> float:
        """How far above `end`, where a stem leaves the image, lies what that row shows close around it; or -inf.

        The ground is no higher than that. To guess high is safer than low, where the stem flares.
        """
        disparity, pinhole = self.keyframe.disparity, self.keyframe.pinhole
        x, y, own = pinhole.project(end)
        aside_m = np.abs(np.arange(disparity.shape[1]) - x) * end[2] / pinhole.focal_px - radius
        beside = disparity[max(int(y) - len(disparity) // 20, 0) : int(y), (aside_m > 0.05) & (aside_m < AROUND_M)]
        near = beside[beside > own * end[2] / (end[2] + AROUND_M)]
        if near.size <= 0.3 * beside.size:
            return -np.inf
        there = end * own / np.median(near)
        return float((there - end) @ (self.upright.up @ self.world_from_camera.rotation))


@kernel
def _heights_at_rows(point: np.ndarray, direction: np.ndarray, pinhole: Pinhole, rows: np.ndarray) -> np.ndarray:
    return np.array([height_at_row(vector(point), vector(direction), pinhole, y) for y in rows])


def _axis(sighting: np.void, pinhole: Pinhole, up: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point of a stem and its direction. Its lean toward the camera counts only as far as the disparities tell it."""
    low, high = pinhole.lift(sighting["x"], sighting["y"], sighting["disparity"])
    sideways, length = np.cross(low, high), np.linalg.norm(high - low)
    standing = up - sideways * (up @ sideways) / (sideways @ sideways)
    toward_sd = 2 * sighting["tilt_sd"] / sighting["disparity"][0] * low[2] / length
    direction = (high - low) / length / toward_sd**2 + standing / np.linalg.norm(standing) / (2 * LEAN_SD) ** 2
    return (low + high) / 2, direction / np.linalg.norm(direction)
