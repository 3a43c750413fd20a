"""Tracks in the image, for one camera with no depth."""

import math
from typing import Any

import numpy as np

from stemline.core.boxes import Detections
from stemline.core.compute import inlined, kernel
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
_POSITION, _BOTH, _VELOCITY = range(3)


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
        _move(self.table, np.array(motion.now_from_before, float, order="C"), float(elapsed))

    def predict(self) -> Prediction:
        count, size = len(self.table), self._step.size
        view = (0.0, float(size[0]), float(size[1])) if size else (-math.inf, math.inf, math.inf)
        boxes, nearness = np.empty((3, count, 4)), np.empty(count)
        _outline(self.table, view, self._thinnest_px(), boxes, nearness)
        return Prediction(np.arange(count), boxes[0], visible_share(boxes[1], boxes[2], boxes[1], nearness))

    def are_wide(self) -> np.ndarray:
        return self.table["widest"] >= self._thinnest_px()

    def cost(self, prediction: Prediction, detections: Detections) -> PairCosts:
        self._seen, size = np.zeros(len(detections), TRACK), self._step.size
        xyxy, axes, widths = map(np.ascontiguousarray, (detections.xyxy, detections.axis_px, detections.width_px))
        classes, sureness = map(np.ascontiguousarray, (detections.class_id, detections.class_confidence))
        image_width = float(size[0]) if size else math.nan  # so that no box counts as cut
        _measure(xyxy, axes, widths, classes, sureness, image_width, float(self._step.time_s), self._seen)
        rows, columns = self._close_pairs()
        _costs(self.table, self._seen, rows, columns, costs := np.empty(len(rows)))
        return PairCosts(rows, columns, costs)

    def correct(self, rows: np.ndarray, detections: Detections, found: np.ndarray) -> None:
        _correct(self.table, self._seen, rows, found)

    def start(self, detections: Detections, unmatched: np.ndarray) -> np.ndarray:
        if len(unmatched):
            self.table = np.concatenate([self.table, self._seen.take(unmatched)], dtype=TRACK)
        return unmatched

    def out_of_reach(self) -> np.ndarray:
        _mark_out_of_reach(self.table, float(self._step.time_s), ended := np.empty(len(self.table), bool))
        return ended

    def _thinnest_px(self) -> float:
        return float(self._thinnest_share * self._step.size[0]) if self._step.size else 0.0

    def _close_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The tracks and sightings whose distance alone does not put them beyond the gate."""
        own, seen = np.empty((len(self.table), 4)), np.empty((len(self._seen), 4))
        _reaches(self.table, self.gate, _reaches(self._seen, self.gate, 0.0, seen), own)
        return meeting_pairs(own, seen)


@kernel
def _move(table: np.ndarray, now_from_before: np.ndarray, elapsed: float) -> None:
    """x = A x + v t and P = F P F' + Q along each axis, where Q is that of a speed that walks at random."""
    for row in range(len(table)):
        track = table[row]
        x, y, variance = track.centre[0], track.centre[1], track.variance
        jolts = (JOLT_WIDTHS * track.width + 2) ** 2 * elapsed
        track.slope -= now_from_before[1, 0]
        for axis in range(2):
            carried = now_from_before[axis, 0] * x + now_from_before[axis, 1] * y + now_from_before[axis, 2]
            track.centre[axis] = carried + track.velocity[axis] * elapsed
            both, velocity = variance[_BOTH, axis], variance[_VELOCITY, axis]
            variance[_POSITION, axis] += elapsed * (2 * both + elapsed * (velocity + jolts / 3))
            variance[_BOTH, axis] += elapsed * (velocity + jolts / 2)
            variance[_VELOCITY, axis] += jolts


@kernel
def _outline(
    table: np.ndarray, view: tuple[float, float, float], thinnest_px: float, boxes: np.ndarray, nearness: np.ndarray
) -> None:
    """Each track's box within the `view`, its body, and that within the view, which is (least, most x, most y)."""
    for row in range(len(table)):
        track = table[row]
        nearness[row] = track.centre[1] + track.size[1] / 2 + 3 * track.width  # lower on the ground, and thicker
        for side in range(4):
            axis, half = side % 2, side // 2 - 0.5
            edge = track.centre[axis] + half * track.size[axis]
            body = edge if axis else track.centre[0] + half * track.width
            boxes[0, row, side] = min(max(edge, view[0]), view[1 + axis]) if track.widest >= thinnest_px else 0.0
            boxes[1, row, side], boxes[2, row, side] = body, min(max(body, view[0]), view[1 + axis])


@kernel
def _measure(
    xyxy: np.ndarray,
    axis_px: np.ndarray,
    width_px: np.ndarray,
    class_id: np.ndarray,
    class_confidence: np.ndarray,
    image_width: float,
    time_s: float,
    table: np.ndarray,
) -> None:
    """Each detection as the track that it would start, whose position has the variance of a measurement."""
    for row in range(len(table)):
        seen, width = table[row], width_px[row]
        aside, length = axis_px[row, 0, 0] - axis_px[row, 1, 0], axis_px[row, 0, 1] - axis_px[row, 1, 1]
        for axis in range(2):
            seen.centre[axis] = (axis_px[row, 0, axis] + axis_px[row, 1, axis]) / 2
            seen.variance[_VELOCITY, axis] = (5 * width + 10) ** 2
        seen.size[0], seen.size[1] = abs(aside) + 2 * width, xyxy[row, 3] - xyxy[row, 1]
        seen.width, seen.widest, seen.slope, seen.seen_s = width, width, aside / max(length, 1.0), time_s
        # A class keeps things apart only where it is certain. A stem's species can be misread from view to view.
        seen.class_id = -1 if class_confidence[row] < 1 else class_id[row]
        seen.cut = abs(seen.centre[0] - image_width / 2) + 0.6 * width > image_width / 2
        seen.variance[_POSITION, 0] = ((0.4 if seen.cut else 0.15) * width + 1) ** 2
        seen.variance[_POSITION, 1] = (0.15 * seen.size[1] + 1) ** 2


@kernel
def _reaches(table: np.ndarray, gate: float, others_down: float, boxes: np.ndarray) -> float:
    """Boxes of sqrt(gate) deviations about the centres. Gives the furthest that one reaches down.

    A box is widened by how far its axis leans over its own reach and that of the others.
    """
    most_down = 0.0
    for row in range(len(table)):
        track = table[row]
        across, down = math.sqrt(gate * track.variance[_POSITION, 0]), math.sqrt(gate * track.variance[_POSITION, 1])
        across += abs(track.slope) * (down + others_down)
        boxes[row, 0], boxes[row, 1] = track.centre[0] - across, track.centre[1] - down
        boxes[row, 2], boxes[row, 3] = track.centre[0] + across, track.centre[1] + down
        most_down = max(most_down, down)
    return most_down


@inlined
def _innovation(track: Any, seen: Any) -> tuple[float, float]:
    """x is measured from the track's leaning axis, since which part of a stem shows changes from frame to frame."""
    down = seen.centre[1] - track.centre[1]
    return seen.centre[0] - track.centre[0] - track.slope * down, down


@kernel
def _costs(table: np.ndarray, sightings: np.ndarray, rows: np.ndarray, columns: np.ndarray, costs: np.ndarray) -> None:
    """The squared Mahalanobis distance in position and in the width's logarithm, plus log((P + R) / R) along x."""
    for pair in range(len(costs)):
        track, seen = table[rows[pair]], sightings[columns[pair]]
        across, down = _innovation(track, seen)
        spread_x = track.variance[_POSITION, 0] + seen.variance[_POSITION, 0]
        distance = across**2 / spread_x + down**2 / (track.variance[_POSITION, 1] + seen.variance[_POSITION, 1])
        width_variance = (WIDTH_SD**2 + 0.01 * (seen.seen_s - track.seen_s)) * (9 if track.cut or seen.cut else 1)
        unlike = math.log((seen.width + 2) / (track.width + 2)) ** 2 / width_variance
        vagueness = math.log(spread_x / seen.variance[_POSITION, 0])  # a sure track outbids one that could be anywhere
        costs[pair] = distance + unlike + vagueness if track.class_id == seen.class_id else math.inf


@kernel
def _correct(table: np.ndarray, sightings: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    """Kalman's update along each axis, K = P H' / (H P H' + R). The shape follows at SIZE_GAIN, and y no slower."""
    for pair in range(len(rows)):
        track, seen = table[rows[pair]], sightings[columns[pair]]
        surprises, variance = _innovation(track, seen), track.variance
        for axis in range(2):
            position, both = variance[_POSITION, axis], variance[_BOTH, axis]
            spread = position + seen.variance[_POSITION, axis]
            moved = max(position / spread, SIZE_GAIN * axis) * surprises[axis]
            track.centre[axis] += moved
            track.centre[0] += axis * track.slope * moved
            track.velocity[axis] += both / spread * surprises[axis]
            track.size[axis] += SIZE_GAIN * (seen.size[axis] - track.size[axis])
            variance[_VELOCITY, axis] -= both * both / spread
            variance[_BOTH, axis] *= 1 - position / spread
            variance[_POSITION, axis] *= 1 - position / spread
        track.width += SIZE_GAIN * (seen.width - track.width)
        track.slope += SIZE_GAIN * (seen.slope - track.slope)
        track.cut, track.seen_s, track.widest = seen.cut, seen.seen_s, max(track.widest, track.width)


@kernel
def _mark_out_of_reach(table: np.ndarray, time_s: float, ended: np.ndarray) -> None:
    for row in range(len(table)):
        is_vague = math.sqrt(table[row].variance[_POSITION, 0]) > VAGUEST_WIDTHS * table[row].width + 15
        ended[row] = is_vague or time_s - table[row].seen_s > MEMORY_S
