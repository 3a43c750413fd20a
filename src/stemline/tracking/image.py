"""Tracks in the image, for one camera with no depth."""

import numpy as np

from stemline.core.boxes import Detections, clip_boxes
from stemline.motion.image_motion import ImageStep
from stemline.tracking.assignment import PairCosts
from stemline.tracking.model import Prediction, TrackModel, visible_share
from stemline.tracking.overlaps import meeting_pairs

TRACK = np.dtype(
    [
        ("centre", "f8", 2),
        ("velocity", "f8", 2),  # px/s on top of the picture's own motion: what is near moves faster
        ("variance", "f8", (3, 2)),  # of centre, centre with velocity, and velocity; for x and for y
        ("size", "f8", 2),
        ("width", "f8"),
        ("widest", "f8"),
        ("slope", "f8"),
        ("seen_s", "f8"),
        ("class_id", "i8"),
        ("cut", "?"),  # by the image's side, so that its width and centre are guesses
    ]
)
UNTIMED_STEP_S = 0.1
MEMORY_S = 4.0
VAGUEST_WIDTHS = 2.5
JOLT_WIDTHS = 0.8  # how much the speed changes in a second
SIZE_GAIN = 0.5
WIDTH_SD = 0.17  # of its logarithm


class ImageTracks(TrackModel):
    """A constant-velocity Kalman filter for each track, in a picture that moves as an `ImageStep` says."""

    gate = 14.0
    patience = 8

    def __init__(self, thinnest_share: float = 0.0) -> None:
        """A thing that has never been `thinnest_share` of the image wide gets no box.

        It is followed all the same, or a track that has lost its own thing would take this one.
        """
        self._thinnest_share = thinnest_share
        self.table = self._seen = np.zeros(0, TRACK)
        self._step = ImageStep(0.0)

    def move(self, motion: ImageStep | None) -> None:
        """With no `motion`, the camera stands still and calls come at an even pace."""
        motion = motion or ImageStep(self._step.time_s + UNTIMED_STEP_S)
        elapsed, self._step = motion.time_s - self._step.time_s, motion
        table, linear = self.table, motion.now_from_before[:, :2]
        table["centre"] = table["centre"] @ linear.T + motion.now_from_before[:, 2] + table["velocity"] * elapsed
        table["slope"] -= linear[1, 0]
        position, both, velocity = table["variance"].transpose(1, 0, 2)
        jolts = (JOLT_WIDTHS * table["width"][:, None] + 2) ** 2 * elapsed
        position += elapsed * (2 * both + elapsed * (velocity + jolts / 3))
        both += elapsed * (velocity + jolts / 2)
        velocity += jolts

    def predict(self) -> Prediction:
        table, size = self.table, self._step.size
        halves = table["size"] / 2
        xyxy = _around(table["centre"], halves)
        halves[:, 0] = table["width"] / 2
        bodies = _around(table["centre"], halves)
        shown = clip_boxes(bodies, size) if size else bodies
        nearness = xyxy[:, 3] + 3 * table["width"]  # lower on the ground, and thicker
        share = visible_share(bodies, shown, bodies, nearness)
        xyxy[~self.are_wide()] = 0
        return Prediction(np.arange(len(table)), clip_boxes(xyxy, size) if size else xyxy, share)

    def are_wide(self) -> np.ndarray:
        return self.table["widest"] >= self._thinnest_share * (self._step.size[0] if self._step.size else 0)

    def cost(self, prediction: Prediction, detections: Detections) -> PairCosts:
        self._seen = self._measure(detections)
        rows, columns = self._close_pairs()
        tracks, seen = self.table.take(rows), self._seen.take(columns)
        spread = tracks["variance"][:, 0] + seen["variance"][:, 0]
        squares = _innovation(tracks, seen) ** 2 / spread
        unseen_s = self._step.time_s - tracks["seen_s"]
        unlike = np.log((seen["width"] + 2) / (tracks["width"] + 2)) ** 2 / (WIDTH_SD**2 + 0.01 * unseen_s)
        unlike = np.where(tracks["cut"] | seen["cut"], unlike / 9, unlike)
        vagueness = np.log(spread[:, 0] / seen["variance"][:, 0, 0])  # a sure track outbids one that could be anywhere
        costs = squares[:, 0] + squares[:, 1] + unlike + vagueness
        return PairCosts(rows, columns, np.where(tracks["class_id"] == seen["class_id"], costs, np.inf))

    def correct(self, rows: np.ndarray, detections: Detections, found: np.ndarray) -> None:
        tracks, seen = self.table.take(rows), self._seen.take(found)
        position, both, velocity = tracks["variance"].transpose(1, 0, 2)
        spread, surprise = position + seen["variance"][:, 0], _innovation(tracks, seen)
        moved = position / spread * surprise
        moved[:, 1] = np.where(position[:, 1] > spread[:, 1] * SIZE_GAIN, moved[:, 1], SIZE_GAIN * surprise[:, 1])
        moved[:, 0] += tracks["slope"] * moved[:, 1]
        tracks["centre"] += moved
        tracks["velocity"] += both / spread * surprise
        velocity -= both * both / spread
        both *= 1 - position / spread
        position *= 1 - position / spread
        for name in ("size", "width", "slope"):
            tracks[name] += SIZE_GAIN * (seen[name] - tracks[name])
        tracks["cut"] = seen["cut"]
        tracks["seen_s"], tracks["widest"] = self._step.time_s, np.maximum(tracks["widest"], tracks["width"])
        self.table.put(rows, tracks)

    def start(self, detections: Detections, unmatched: np.ndarray) -> np.ndarray:
        if len(unmatched):
            tracks = self._seen.take(unmatched)
            tracks["variance"][:, 2] = (5 * tracks["width"][:, None] + 10) ** 2
            tracks["seen_s"], tracks["widest"] = self._step.time_s, tracks["width"]
            self.table = np.concatenate([self.table, tracks])
        return unmatched

    def out_of_reach(self) -> np.ndarray:
        vague = np.sqrt(self.table["variance"][:, 0, 0]) > VAGUEST_WIDTHS * self.table["width"] + 15
        return vague | (self._step.time_s - self.table["seen_s"] > MEMORY_S)

    def _close_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The tracks and sightings whose distance alone does not put them beyond the gate."""
        own, seen = (np.sqrt(self.gate * rows["variance"][:, 0]) for rows in (self.table, self._seen))
        own[:, 0] += np.abs(self.table["slope"]) * (own[:, 1] + seen[:, 1].max(initial=0))
        return meeting_pairs(_around(self.table["centre"], own), _around(self._seen["centre"], seen))

    def _measure(self, detections: Detections) -> np.ndarray:
        """Detections as rows of TRACK, with the variance of a measurement."""
        seen = np.zeros(len(detections), TRACK)
        base, top = detections.axis_px[:, 0], detections.axis_px[:, 1]
        seen["centre"], seen["size"] = (base + top) / 2, detections.xyxy[:, 2:] - detections.xyxy[:, :2]
        seen["size"][:, 0] = np.abs(base[:, 0] - top[:, 0]) + 2 * detections.width_px
        seen["width"] = detections.width_px
        # A class keeps things apart only where it is certain. A stem's species can be misread from view to view.
        seen["class_id"] = np.where(detections.class_confidence < 1, -1, detections.class_id)
        seen["slope"] = (base[:, 0] - top[:, 0]) / np.maximum(base[:, 1] - top[:, 1], 1)
        if self._step.size:
            seen["cut"] = (
                np.abs(seen["centre"][:, 0] - self._step.size[0] / 2) + 0.6 * seen["width"] > self._step.size[0] / 2
            )
        sideways = np.where(seen["cut"], 0.4, 0.15) * seen["width"]
        seen["variance"][:, 0] = (np.column_stack([sideways, 0.15 * seen["size"][:, 1]]) + 1) ** 2
        return seen


def _around(centres: np.ndarray, halves: np.ndarray) -> np.ndarray:
    return np.concatenate([centres - halves, centres + halves], axis=1)


def _innovation(tracks: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """x is measured from the track's leaning axis, since which part of a stem shows changes from frame to frame."""
    offset = seen["centre"] - tracks["centre"]
    offset[:, 0] -= tracks["slope"] * offset[:, 1]
    return offset
