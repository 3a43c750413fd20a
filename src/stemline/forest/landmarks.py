"""The track models of a stereo survey. Both keep every stem as a landmark; they differ in how identity is kept."""

import numpy as np

from stemline.core.boxes import stem_boxes
from stemline.core.frame import size_of
from stemline.core.pose import Pose
from stemline.core.rig import Pinhole
from stemline.forest import doubles, stem_filter, stem_view
from stemline.forest.ground import Ground
from stemline.forest.listing import is_established, is_removed
from stemline.forest.sightings import SIGHTING, Sightings
from stemline.forest.upright import Upright
from stemline.motion.keyframe import NO_DISPARITY, NO_MASK
from stemline.motion.odometry import Step
from stemline.tracking.model import Prediction, TrackModel
from stemline.tracking.paper import PaperTracks

SURE_REACH_M = 11.5  # nearer stems are always taken up, unless their disparity is under FAINTEST_DISPARITY_PX
FAINTEST_DISPARITY_PX = 2.5
CLEAR_DISPARITY_PX = 5.2  # further ones need this much, pixels this small, and this width
CLEAR_PIXEL_M = 0.029
CLEAR_WIDTH_PX = 9.0
HIGHEST_BASE_M = 0.6
WITNESS_VIEWS = 4


class Landmarks(TrackModel):
    """Stems stand still in the world, so a stem is matched wherever and whenever it comes back into view."""

    gate = 16.0
    patience = np.inf

    def __init__(self, range_m: float) -> None:
        self.table = np.zeros(0, stem_filter.LANDMARK)
        self.reach_m = self._range_m = range_m
        self.walked_m, self.keyframes, self._mask = 0.0, 0, NO_MASK
        self.begin(Pose.identity(), np.array([0, 0, 1.0]))

    def begin(self, world_from_camera: Pose, up: np.ndarray) -> None:
        """Start a stretch of unbroken odometry, with its own ground and up."""
        self.ground, self.upright = Ground(), Upright(up)
        self._pose = world_from_camera.as_matrix()
        self._keyframe_position = world_from_camera.translation
        self._last_sightings = np.zeros(0, SIGHTING), self._pose

    def move(self, motion: Step) -> None:
        self._pose = motion.world_from_rectified.as_matrix()
        self._disparity = NO_DISPARITY
        if keyframe := motion.keyframe:
            self._disparity, self._size, self._pinhole = keyframe.disparity, size_of(keyframe.left), keyframe.pinhole
            self.reach_m, self._mask = reach_m(keyframe.pinhole, self._range_m), keyframe.mask
            self.walked_m += float(np.linalg.norm(self._pose[:3, 3] - self._keyframe_position))
            self._keyframe_position, self.keyframes = self._pose[:3, 3], self.keyframes + 1

    def predict(self) -> Prediction:
        self._in_view, outlines = self._project()
        standing = ~is_removed(self.table)[self._in_view]
        rows, outlines = self._in_view[standing], outlines[standing]
        solid = self.table["views"][rows] >= 3
        shares = stem_view.visible_shares(self.table, rows, outlines, solid, self._size[0], self._disparity, self._mask)
        boxes = stem_boxes(outlines[:, :4].reshape(-1, 2, 2), outlines[:, stem_view.WIDTH], self._size)
        return Prediction(rows, boxes, shares)

    def cost(self, prediction: Prediction, detections: Sightings) -> np.ndarray:
        view = (self._pose, self._pinhole, self.walked_m)
        costs = stem_filter.match_costs(self.table, prediction.rows, detections.table, *view)
        absent = is_established(self.table[prediction.rows])
        absent[absent] = stem_view.seen_through(
            self.table, prediction.rows[absent], *view[:2], self._disparity, view[2]
        )
        costs[absent] = np.inf  # or a stem behind its place would be taken for it
        self._absent = prediction.rows[absent]
        if len(detections):
            self._last_sightings = detections.table, self._pose
        return costs

    def correct(self, rows: np.ndarray, detections: Sightings, found: np.ndarray) -> None:
        self._filter(rows, detections, found)
        if len(self._absent):
            self._note_absences(rows[np.isfinite(detections.table["disparity"][found, 0])])

    def start(self, detections: Sightings, unmatched: np.ndarray) -> np.ndarray:
        started = self._worth_starting(detections, unmatched)
        self._append(detections, started)
        return started

    def in_view(self) -> tuple[np.ndarray, np.ndarray, Pose]:
        """The rows in view, whether the last keyframe sighted each, and the camera's pose among them."""
        rows = self._project()[0]
        return rows, self.table["last_keyframe"][rows] == self.keyframes, Pose.from_matrix(self._pose)

    def last_view(self) -> tuple[np.ndarray, np.ndarray]:
        """A landmark for each stem that the last keyframe placed, however far, from that view alone; and the eye."""
        sightings, pose = self._last_sightings
        sightings = sightings[sightings["whole"] & (sightings["disparity"].min(axis=1) > FAINTEST_DISPARITY_PX)]
        table = np.zeros(len(sightings), stem_filter.LANDMARK)
        if len(table):
            view = (pose, self._pinhole, self.walked_m, self.keyframes, self.upright.up, self.ground.cells)
            stem_filter.correct(table, np.arange(len(table)), sightings, *view)
        return table, pose[:3, 3]

    def merge_doubles(self) -> list[tuple[int, int]]:
        rows = np.union1d(self._in_view, np.flatnonzero(self.table["last_keyframe"] == self.keyframes))
        pairs = doubles.find_doubles(self.table, rows, self.keyframes, self.walked_m).tolist()
        doubles.fold(self.table, pairs)
        return pairs

    def _project(self) -> tuple[np.ndarray, np.ndarray]:
        return stem_view.project(self.table, self._pose, self._pinhole, *self._size, self.reach_m, self.walked_m)

    def _filter(self, rows: np.ndarray, detections: Sightings, found: np.ndarray) -> None:
        view = (self._pose, self._pinhole, self.walked_m, self.keyframes)
        stem_filter.correct(self.table, rows.copy(), detections.table[found], *view, self.upright.up, self.ground.cells)

    def _note_absences(self, matched: np.ndarray) -> None:
        """Drift would empty every place at once, so as many stems of that time must be found where they were."""
        table = self.table
        witnesses = table[matched[table["views"][matched] >= WITNESS_VIEWS]]
        for row in self._absent:
            found = np.count_nonzero(witnesses["first_keyframe"] <= table["last_keyframe"][row])
            needed = max(len(self._absent), 1 if table["visit_views"][row] else 2)
            table["seen_through"][row] += found >= needed

    def _worth_starting(self, detections: Sightings, unmatched: np.ndarray) -> np.ndarray:
        sightings = detections.table[unmatched]
        depth_m = self._pinhole.depth_m(sightings["disparity"].mean(axis=1))
        wide, in_reach = sightings["width"] >= CLEAR_WIDTH_PX, depth_m < self.reach_m
        worthy = in_reach & sightings["whole"] & (wide | (depth_m < SURE_REACH_M))
        for row in np.flatnonzero(worthy & ~wide & sightings["base_seen"]):
            worthy[row] = not self._hangs_in_the_air(sightings[row])
        return unmatched[worthy]

    def _hangs_in_the_air(self, sighting: np.ndarray) -> bool:
        """A far, thin stem can take on the disparity of something nearer. Its base then ends well above the ground."""
        base = self._pinhole.lift(sighting["x"][0], sighting["end_y"][0], sighting["disparity"][0])
        x, y, z = Pose.from_matrix(self._pose) @ base
        return z - self.ground.height_m(x, y) > HIGHEST_BASE_M

    def _append(self, detections: Sightings, started: np.ndarray) -> None:
        if len(started):
            rows = len(self.table) + np.arange(len(started))
            self.table = np.concatenate([self.table, np.zeros(len(started), stem_filter.LANDMARK)])
            self._filter(rows, detections, started)


class PaperLandmarks(Landmarks):
    """Identity by the paper's boxes. The landmarks only ride along, to give each track a place in the tree list."""

    gate, patience = PaperTracks.gate, PaperTracks.patience

    def __init__(self, range_m: float) -> None:
        super().__init__(range_m)
        self._paper = PaperTracks()

    def move(self, motion: Step) -> None:
        super().move(motion)
        self._paper.move(motion)

    def predict(self) -> Prediction:
        return self._paper.predict()

    def cost(self, prediction: Prediction, detections: Sightings) -> np.ndarray:
        return self._paper.cost(prediction, detections)

    def correct(self, rows: np.ndarray, detections: Sightings, found: np.ndarray) -> None:
        self._filter(rows, detections, found)
        self._paper.correct(rows, detections, found)

    def start(self, detections: Sightings, unmatched: np.ndarray) -> np.ndarray:
        started = self._paper.start(detections, self._worth_starting(detections, unmatched))
        self._append(detections, started)
        return started

    def keep(self, kept: np.ndarray) -> None:
        super().keep(kept)
        self._paper.keep(kept)

    def out_of_reach(self) -> np.ndarray:
        return self._paper.out_of_reach()

    def merge_doubles(self) -> list[tuple[int, int]]:
        return []


def reach_m(pinhole: Pinhole, range_m: float) -> float:
    at_one_px = pinhole.focal_px * pinhole.baseline_m
    clear_m = min(at_one_px / CLEAR_DISPARITY_PX, pinhole.focal_px * CLEAR_PIXEL_M)
    return min(range_m, max(clear_m, SURE_REACH_M), at_one_px / FAINTEST_DISPARITY_PX)
