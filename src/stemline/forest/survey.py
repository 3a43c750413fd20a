"""A recording in, every stem once."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import shapely

from stemline.core.boxes import Box
from stemline.core.cores import core_count, workers
from stemline.core.errors import InputError
from stemline.core.frame import Frame
from stemline.core.pose import Pose
from stemline.core.rig import Rig
from stemline.core.state import State
from stemline.detector.model_file import ModelSource
from stemline.detector.network import Detector, StemDetector, examiner, species_known_to
from stemline.forest.diameters import Diameters
from stemline.forest.eye_height import ScaleCheck
from stemline.forest.looks import Looks
from stemline.forest.points import no_points, points_of
from stemline.forest.rehearsal import rehearse
from stemline.forest.seen import SeenArea
from stemline.forest.settings import SurveySettings
from stemline.forest.sightings import Sightings
from stemline.forest.stem_map import StemMap
from stemline.forest.terrain import Terrain
from stemline.forest.trees import Tree, unplaced_trees
from stemline.motion.image_motion import ImageMotion
from stemline.motion.odometry import Odometry, Step
from stemline.stereo.rectify import Rectifier
from stemline.tracking.image import ImageTracks
from stemline.tracking.tracker import Track, Tracker

THINNEST_SHARE = 10 / 640  # the paper ignores stems under 10 px wide, at VGA


@dataclass(frozen=True)
class View:
    """One frame's result. `world_from_camera` is None with one camera, and a guess while `state` is lost.

    On a stereo keyframe, `trees` are those in view as they are known so far, and `points()` gives its depth as (N, 3)
    points in the left camera's frame, with their BGR colours. `seen_m2` is the area that has been seen well so far,
    and `in_seen_area` says of each of `trees` whether it stands there. `looks()` is for their photos.
    """

    world_from_camera: Pose | None
    tracks: list[Track]
    state: State
    is_keyframe: bool
    trees: list[Tree] = field(default_factory=list)
    seen_m2: float = 0.0
    points: Callable[[], tuple[np.ndarray, np.ndarray]] = field(default=no_points, repr=False, compare=False)
    in_seen_area: list[bool] = field(default_factory=list)
    looks: Callable[[], Looks] | None = field(default=None, repr=False, compare=False)


class Survey:
    """Tracks, maps and measures the stems in a recording's frames. With `rig` None it only tracks them in the image.

    `mask` is a bool image of the left camera as shot, True on the parts of the machine that carries it.
    """

    def __init__(
        self,
        rig: Rig | None,
        settings: SurveySettings | None = None,
        detector: Detector | None = None,
        *,
        model: ModelSource = None,
        mask: np.ndarray | None = None,
    ) -> None:
        if detector and model:
            raise InputError("Give a detector or a model, not both.")
        self.settings = settings = settings or SurveySettings()
        threads = core_count() if rig is None else max(core_count() // 2, 1)  # matching takes the other cores
        self.detector = detector or StemDetector(
            settings.min_confidence, threads=threads, model=model, device=settings.device
        )
        self._run = _start(rig, settings, self.detector, mask)
        rehearse(_start, rig is not None, settings.method)

    def update(self, frame: Frame) -> View:
        """Motion since the last frame; on a keyframe, detect; predict, match and correct; measure."""
        return self._run.update(frame)

    def trees(self) -> list[Tree]:
        """Every stem so far, by id. A tree's id is its track's."""
        return sorted(self._run.trees(), key=lambda tree: tree.tree_id)

    def trajectory(self) -> list[Pose]:
        """Every frame's world_from_camera, in the frame of `trees()`.

        More stems say better which way is up, so this differs slightly from the poses that `update` gave on the way.
        """
        return self._run.trajectory()

    def seen_area(self) -> shapely.Geometry:
        """The level polygons, in the frame of `trees()`, in which breast height was seen well."""
        return self._run.seen_area()

    def ground(self) -> np.ndarray:
        """(N, 3) points in the frame of `trees()`, one for each square metre of ground that was seen."""
        return self._run.ground()

    def final_id(self, track_id: int) -> int:
        """The id that a track has now: of two tracks that turn out to be one stem, the older id stays."""
        return self._run.tracker.final_id(track_id)

    def warnings(self) -> list[str]:
        return self._run.warnings()


def _start(
    rig: Rig | None, settings: SurveySettings, detector: Detector, mask: np.ndarray | None = None
) -> "_Stereo | _OneCamera":
    return _OneCamera(settings, detector, mask) if rig is None else _Stereo(rig, settings, detector, mask)


class _Stereo:
    def __init__(self, rig: Rig, settings: SurveySettings, detector: Detector, mask: np.ndarray | None) -> None:
        self._odometry, self._detector = Odometry(rig, settings, mask), detector
        self._map, self._scale = StemMap(settings, species_known_to(detector)), ScaleCheck()
        self._diameters, self._seen = Diameters(settings), SeenArea(settings.breast_height_m)
        self.tracker, self.trajectory = self._map.tracker, self._map.trajectory
        self._terrain, self._frames = Terrain(), 0

    def update(self, frame: Frame) -> View:
        step, sightings = self._odometry.follow(frame), None
        if step.wants_keyframe:
            step, sightings = self._detect(frame, step)
        # A guessed pose places nothing. A keyframe that begins a new segment needs no pose but its own.
        tracks = self.tracker.update(sightings, step) if step.state is State.TRACKED or step.keyframe else []
        pose = self._map.place(step, frame.world_from_camera)
        view = View(pose, _as_shot(tracks, self._odometry.rectifier), step.state, False, [], self._seen.so_far_m2)
        if step.keyframe:
            view = self._measure(frame, step, view)
        self._frames += 1
        return view

    def _detect(self, frame: Frame, step: Step) -> tuple[Step, Sightings | None]:
        """The network runs on one core while the matcher runs on the others."""
        rectifier = self._odometry.rectifier
        assert rectifier
        detecting = workers().submit(lambda: examiner(self._detector)(rectifier.left(frame.left)))
        step = self._odometry.add_keyframe(step)
        if step.keyframe:
            self._scale.add(step.keyframe, step.world_from_camera.translation)
            self._map.add_ground(step)
        findings = detecting.result()
        return step, self._map.sight(findings, step) if step.keyframe else None

    def _measure(self, frame: Frame, step: Step, view: View) -> View:
        rectifier, keyframe, in_view = self._odometry.rectifier, step.keyframe, self._map.in_view()
        assert rectifier and keyframe and view.world_from_camera
        outlined = self._diameters.add(in_view, step, self._odometry.calibration)
        self._terrain.add(self._frames, in_view, rectifier.rectified_from_camera)
        self._seen.add(self._frames, keyframe, in_view, view.world_from_camera, rectifier.rectified_from_camera)
        trees = self._diameters.measured(self._map.trees_in_view())
        return replace(
            view,
            is_keyframe=True,
            looks=partial(Looks, *outlined, frame.left, rectifier),
            trees=trees,
            in_seen_area=[self._seen.holds(*place) for place in _places(trees).tolist()],
            seen_m2=self._seen.so_far_m2,
            points=partial(points_of, frame.left, keyframe.disparity, rectifier),
        )

    def trees(self) -> list[Tree]:
        return [] if self._scale.is_wrong else self._diameters.measured(self._map.trees(), self.tracker.final_id)

    def seen_area(self) -> shapely.Geometry:
        if self._scale.is_wrong:
            return shapely.Polygon()
        return self._seen.polygon(self.trajectory(), self._map.groups(), _places(self._map.trees()))

    def ground(self) -> np.ndarray:
        return self._terrain.points(self.trajectory())

    def warnings(self) -> list[str]:
        return self._odometry.warnings + self._map.warnings()


class _OneCamera:
    def __init__(self, settings: SurveySettings, detector: Detector, mask: np.ndarray | None) -> None:
        if mask is not None:
            raise InputError("A mask needs stereo. Give a stereo recording, or leave the mask out.")
        if settings.method == "paper":
            raise InputError("The paper's method needs stereo. Give a stereo recording, or use the default method.")
        self._motion, self._detector = ImageMotion(keyframe_s=settings.keyframe_s), detector
        self._model, self._species = ImageTracks(THINNEST_SHARE), species_known_to(detector)
        self.tracker = Tracker(self._model, settings.min_sightings, self._remember)
        self._ended: list[Tree] = []

    def update(self, frame: Frame) -> View:
        step = self._motion.update(frame)
        detections = self._detector.detect(frame.left) if step.wants_keyframe else None
        return View(None, self.tracker.update(detections, step), step.state, step.wants_keyframe)

    def trees(self) -> list[Tree]:
        return self._ended + self._trees_among(np.arange(len(self.tracker.ledger)))

    def trajectory(self) -> list[Pose]:
        return []

    def seen_area(self) -> shapely.Geometry:
        return shapely.Polygon()

    def ground(self) -> np.ndarray:
        return np.zeros((0, 3))

    def warnings(self) -> list[str]:
        return [
            "One camera: stems are tracked in the image only, and one that returns to view later is counted again. "
            "Positions and diameters need stereo."
        ]

    def _remember(self, rows: np.ndarray) -> None:
        self._ended += self._trees_among(rows)

    def _trees_among(self, rows: np.ndarray) -> list[Tree]:
        wide = self.tracker.ledger[rows[self._model.are_wide()[rows]]]
        return unplaced_trees(wide, self.tracker.min_sightings, self._species)


def _places(trees: list[Tree]) -> np.ndarray:
    return np.reshape([(tree.x_m, tree.y_m) for tree in trees], (-1, 2))


def _as_shot(tracks: list[Track], rectifier: Rectifier | None) -> list[Track]:
    if not (rectifier and rectifier.remaps and tracks):
        return tracks
    boxes = rectifier.boxes_as_shot(np.array([track.box.as_xyxy() for track in tracks])).tolist()
    return [track._replace(box=Box.from_xyxy(*box)) for track, box in zip(tracks, boxes, strict=True)]
