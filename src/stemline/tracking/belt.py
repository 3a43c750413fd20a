"""Tracks of things that stand still on a belt."""

import numpy as np

from stemline.core.boxes import clip_boxes
from stemline.tracking.model import Prediction, TrackModel
from stemline.tracking.tracker import PLAIN_VIEW_SHARE

# Points of the image are complex numbers, x + iy.
_SIGHTING = [
    ("point", "c16"),
    ("breadth", "f8"),  # px: no two things lie much closer than this
    ("reach", "f8"),  # px from the point to its furthest corner
    ("angle_deg", "f8"),
    ("period_deg", "f8"),  # after which it looks the same again; 0 if it has no angle
    ("scale", "f8"),
    ("confidence", "f8"),
    ("class_id", "i8"),
    ("class_confidence", "f8"),
    ("vague", "?"),  # a patch that is not belt, rather than a match
    ("proof", "f8"),  # px that it must ride with the belt to be taken for a rider
]
SIGHTING = np.dtype(_SIGHTING)
TRACK = np.dtype(
    [
        *_SIGHTING,  # the last
        ("travel", "c16"),  # the belt's, at that sighting
        ("first_point", "c16"),
        ("first_travel", "c16"),
        ("best_confidence", "f8"),
        ("moves", "?"),
        ("rides", "?"),
        ("shown", "f8"),  # the share of its place that nothing else covers
        ("unseen", "i8"),  # keyframes since the last sighting
        ("origin", "c16"),  # where it was when it first could have been on the belt. NaN until that is worked out
        ("side", "i1"),  # of the gate: -1 before, 1 past, 0 not known yet
        ("told", "i8"),  # the class as which its crossing was reported, or -1
    ]
)
NEAR = 0.7  # breadths
NUDGED = 2.0
DRIFT = 0.12  # of the travel: perspective, and the height of a part, make it run faster or slower than the belt
SAME_ANGLE_DEG = 15
MOVED = 0.2
REMEMBERED_VIEWS = 4


class Sightings:
    """Rows of SIGHTING, as the Tracker wants them."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows
        self.confidence, self.class_id = rows["confidence"], rows["class_id"]
        self.class_confidence = rows["class_confidence"]

    def __len__(self) -> int:
        return len(self.rows)


class BeltTracks(TrackModel):
    """A track is its last sighting, carried on by the belt's `travel` since."""

    gate = 3.0
    patience = 24  # a sleeve of the belt's colour looks like an empty place

    def __init__(self, size: tuple[int, int]) -> None:
        self.table = np.zeros(0, TRACK)
        self.size, self.travel = size, 0j

    def move(self, motion: complex | None) -> None:
        self.travel += motion or 0

    def points(self) -> np.ndarray:
        return self.table["point"] + (self.travel - self.table["travel"])

    def outside_px(self, points: np.ndarray) -> np.ndarray:
        """How far each point is outside the image; negative inside it."""
        width, height = self.size
        return np.maximum(np.abs(points.real - width / 2) - width / 2, np.abs(points.imag - height / 2) - height / 2)

    def predict(self) -> Prediction:
        points, reach = self.points(), self.table["reach"]
        xyxy = np.stack([points - reach * (1 + 1j), points + reach * (1 + 1j)], axis=1).view(float)
        shown = self.table["shown"] * (self.outside_px(points) < -reach)
        return Prediction(np.arange(len(points)), clip_boxes(xyxy, self.size), shown)

    def cost(self, prediction: Prediction, detections: Sightings) -> np.ndarray:
        """In breadths. A part whose place is bare may have been nudged, or held back while the belt slid under it."""
        tracks, seen = self.table[:, None], detections.rows[None]
        carried, offset = self.travel - tracks["travel"], seen["point"] - tracks["point"]
        vague = tracks["vague"] | seen["vague"]
        breadth = np.where(vague, np.maximum(tracks["breadth"], seen["breadth"]), tracks["breadth"])
        distance = np.abs(offset - carried) / breadth
        twin = _twins(tracks, seen)
        near = distance < NEAR + np.minimum(DRIFT * np.abs(carried) / breadth, 0.5) * (twin | vague)
        near &= ~seen["vague"] | (np.abs(np.log(seen["breadth"] / tracks["breadth"])) < 0.7)
        bare = (prediction.visible_share[:, None] >= PLAIN_VIEW_SHARE) & (tracks["unseen"] < 4)
        nudged = bare & ~vague & (tracks["class_id"] == seen["class_id"]) & (distance < NUDGED)
        cost = np.where(near, distance + 0.3 * ~twin, np.where(nudged, 1.5 + distance / 2, np.inf))
        slid = np.clip((offset * carried.conj()).real / (np.abs(carried) ** 2 + 1e-9), 0, 1) * carried
        held = twin & (tracks["unseen"] == 0) & (np.abs(offset - slid) < MOVED * breadth)
        return np.where(held, np.minimum(cost, 1.4), cost)

    def slip(self, seen: np.ndarray, sure: bool) -> complex:
        """What to add to the travel so that the most parts lie where they are seen. Unless `sure`, one is enough."""
        tracks = self.table[self.table["moves"] & (self.table["rides"] | (not sure))][:, None]
        errors = seen["point"] - tracks["point"] - (self.travel - tracks["travel"])
        rows, columns = np.nonzero(_twins(tracks, seen[None]))
        if not len(rows):
            return 0j
        errors, room = errors[rows, columns], 0.3 * tracks["breadth"][rows, 0]
        fitting = np.abs(errors) < room
        if 2 * fitting.sum() > len(set(columns.tolist())):
            return 0j
        run = self.travel - tracks["first_travel"][rows, 0]
        run += tracks["travel"][rows, 0] - tracks["first_travel"][rows, 0]
        along = np.abs((errors * run.conj()).imag) <= (room + 0.05 * np.abs(errors)) * np.abs(run)
        offered = np.flatnonzero(along & (np.abs(errors) < max(self.size)))
        offered = offered[np.argsort(np.abs(errors[offered]), kind="stable")[:200]]
        votes = (np.abs(errors[offered, None] - errors) < room).sum(axis=1)
        return complex(errors[offered[votes.argmax()]]) if votes.max(initial=0) > 2 * fitting.sum() + sure else 0j

    def correct(self, rows: np.ndarray, detections: Sightings, found: np.ndarray) -> None:
        self.table["unseen"] += 1
        self.note(rows, detections.rows[found])

    def note(self, rows: np.ndarray, seen: np.ndarray) -> None:
        """A vague sighting says little of where a matched thing lies, and does not move it."""
        telling = self.table["vague"][rows] | ~seen["vague"]
        self.table["unseen"][rows] = 0
        rows, seen = rows[telling], seen[telling]
        tracks = self.table[rows]
        anew = tracks["vague"] & ~seen["vague"]  # the patch's middle was not the part's
        tracks["first_point"][anew], tracks["first_travel"][anew] = seen["point"][anew], self.travel
        tracks[list(SIGHTING.names or ())] = seen
        tracks["travel"] = self.travel
        tracks["best_confidence"] = np.maximum(tracks["best_confidence"], seen["confidence"])
        went, carried = seen["point"] - tracks["first_point"], self.travel - tracks["first_travel"]
        tracks["moves"] |= np.abs(went) > MOVED * seen["breadth"]
        tracks["rides"] |= (np.abs(carried) > seen["proof"]) & (np.abs(went - carried) < 0.25 * np.abs(carried))
        self.table[rows] = tracks

    def start(self, detections: Sightings, unmatched: np.ndarray) -> np.ndarray:
        if len(unmatched):
            seen, tracks = detections.rows[unmatched], np.zeros(len(unmatched), TRACK)
            tracks[list(SIGHTING.names or ())] = seen
            tracks["travel"] = tracks["first_travel"] = self.travel
            tracks["first_point"], tracks["best_confidence"] = seen["point"], seen["confidence"]
            tracks["shown"], tracks["origin"], tracks["told"] = 1, np.nan, -1
            self.table = np.concatenate([self.table, tracks])
        return unmatched

    def out_of_reach(self) -> np.ndarray:
        table = self.table
        fleeting = table["vague"] & ~table["rides"] & (table["unseen"] > 4)
        return fleeting | (self.outside_px(self.points()) > REMEMBERED_VIEWS * max(self.size))


def _twins(tracks: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Which pairs are of one kind and lie at one angle."""
    period = np.maximum(seen["period_deg"], 1e-9)
    turned = np.abs((tracks["angle_deg"] - seen["angle_deg"] + period / 2) % period - period / 2)
    return (tracks["class_id"] == seen["class_id"]) & ~seen["vague"] & (turned < SAME_ANGLE_DEG)
