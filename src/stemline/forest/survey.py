"""A recording in, every stem once."""

from dataclasses import dataclass

import numpy as np

from stemline.core.boxes import Box
from stemline.core.compute import core_count, workers
from stemline.core.errors import InputError
from stemline.core.frame import Frame
from stemline.core.pose import Pose
from stemline.core.rig import Rig
from stemline.core.state import State
from stemline.detector.model_file import ModelSource
from stemline.detector.network import Detector, StemDetector, examiner
from stemline.forest.settings import SurveySettings
from stemline.forest.stem_map import StemMap
from stemline.forest.trees import Tree, unplaced_trees
from stemline.motion.image_motion import ImageMotion
from stemline.motion.odometry import Odometry
from stemline.tracking.image import ImageTracks
from stemline.tracking.tracker import Track, Tracker

THINNEST_SHARE = 10 / 640  # the paper ignores stems under 10 px wide, at VGA


@dataclass(frozen=True)
class View:
    """One frame's result. `world_from_camera` is None with one camera, and a guess while `state` is lost."""

    world_from_camera: Pose | None
    tracks: list[Track]
    state: State
    is_keyframe: bool


class Survey:
    """Tracks and maps the stems in a recording's frames. With `rig` None it tracks them in one camera's image."""

    def __init__(
        self,
        rig: Rig | None,
        settings: SurveySettings | None = None,
        detector: Detector | None = None,
        *,
        model: ModelSource = None,
    ) -> None:
        if detector and model:
            raise InputError("Give a detector or a model, not both.")
        self.settings = settings = settings or SurveySettings()
        threads = core_count() if rig is None else max(core_count() // 2, 1)  # matching takes the other cores
        self.detector = detector or StemDetector(settings.min_confidence, threads=threads, model=model)
        parts = (settings, self.detector, tuple(getattr(self.detector, "species", ())))
        self._run = _OneCamera(*parts) if rig is None else _Stereo(rig, *parts)

    def update(self, frame: Frame) -> View:
        return self._run.update(frame)

    def trees(self) -> list[Tree]:
        """Every stem so far, by id. A tree's id is its track's."""
        return sorted(self._run.trees(), key=lambda tree: tree.tree_id)

    def trajectory(self) -> list[Pose]:
        """Every frame's world_from_camera, in the frame of `trees()`.

        More stems say better which way is up, so this differs slightly from the poses that `update` gave on the way.
        """
        return self._run.trajectory()

    def final_id(self, track_id: int) -> int:
        """The id that a track has now: of two tracks that turn out to be one stem, the older id stays."""
        return self._run.tracker.final_id(track_id)

    def warnings(self) -> list[str]:
        return self._run.warnings()


class _Stereo:
    def __init__(self, rig: Rig, settings: SurveySettings, detector: Detector, species: tuple[str, ...]) -> None:
        self._odometry, self._map, self._examine = (
            Odometry(rig, settings),
            StemMap(settings, species),
            examiner(detector),
        )
        self.tracker, self.trees, self.trajectory = self._map.tracker, self._map.trees, self._map.trajectory

    def update(self, frame: Frame) -> View:
        step, sightings = self._odometry.follow(frame), None
        rectifier = self._odometry.rectifier
        if rectifier and step.wants_keyframe:
            detecting = workers().submit(lambda: self._examine(rectifier.left(frame.left)))
            step = self._odometry.add_keyframe(step)
            if step.keyframe:
                self._map.add_ground(step)
            findings = detecting.result()
            sightings = self._map.sight(findings, step) if step.keyframe else None

        # A guessed pose places nothing. A keyframe that begins a new segment needs no pose but its own.
        tracks = self.tracker.update(sightings, step) if step.state is State.TRACKED or step.keyframe else []
        if rectifier and rectifier.remaps and tracks:
            boxes = rectifier.boxes_as_shot(np.array([track.box.as_xyxy() for track in tracks])).tolist()
            tracks = [track._replace(box=Box.from_xyxy(*box)) for track, box in zip(tracks, boxes, strict=True)]
        return View(self._map.place(step), tracks, step.state, step.keyframe is not None)

    def warnings(self) -> list[str]:
        rectifier = self._odometry.rectifier
        warnings = rectifier.warnings if rectifier else ["No frame showed enough for the two cameras to be matched."]
        if not self._map.landmarks.upright.sightings:
            warnings.append("No stem showed which way is up, so z is the first frame's up.")
        return warnings


class _OneCamera:
    def __init__(self, settings: SurveySettings, detector: Detector, species: tuple[str, ...]) -> None:
        if settings.method == "paper":
            raise InputError("The paper's method needs stereo. Give a stereo recording, or use the default method.")
        self._motion, self._detector = ImageMotion(keyframe_s=settings.keyframe_s), detector
        self._model, self._species = ImageTracks(THINNEST_SHARE), species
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
