"""Tracks of things that stand still on a belt."""

import numpy as np

from stemline.core.boxes import clip_boxes
from stemline.tracking.assignment import PairCosts
from stemline.tracking.model import Prediction, TrackModel
from stemline.tracking.overlaps import meeting_pairs
from stemline.tracking.points import boxes_round, pairs_within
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
        ("matches", "i8"),  # the searches that matched it
        ("moves", "?"),
        ("rides", "?"),  # it has kept pace with the belt
        ("lagged", "?"),  # it has failed to, since which `first_point` is where it last failed
        ("shown", "f8"),  # the share of its place that nothing else covers
        ("unseen", "i8"),  # keyframes since the last sighting
        ("missed", "i8"),  # those of them on which its place was bare
        ("origin", "c16"),  # where it was when it first could have been on the belt. NaN until that is worked out
        ("side", "i1"),  # of the gate: -1 before, 1 past, 0 not known yet
        ("told", "i8"),  # the class as which its crossing was reported, or -1
    ]
)
NEAR = 0.7  # breadths
NUDGED = 2.0
SAME_PLACE = 0.35
DRIFT = 0.12  # of the travel: perspective, and the height of a part, make it run faster or slower than the belt
MOST_DRIFT = 0.5  # breadths
SAME_ANGLE_DEG = 15
MOST_SLIPS = 200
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
        self.has_run = False  # whether anything has ridden. Until then, the travel may be that of an arm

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

    def cost(self, prediction: Prediction, detections: Sightings) -> PairCosts:
        """In breadths. A part whose place is bare may have been nudged, or held back while the belt slid under it."""
        table, points = self.table, self.points()
        ways = boxes_round(np.where(table["unseen"], points, table["point"]), points, NUDGED * table["breadth"])
        places = detections.rows["point"]
        rows, columns = meeting_pairs(
            ways, boxes_round(places, places, (NEAR + MOST_DRIFT) * detections.rows["breadth"])
        )
        tracks, seen = table.take(rows), detections.rows.take(columns)
        carried, offset = self.travel - tracks["travel"], seen["point"] - tracks["point"]
        vague = tracks["vague"] | seen["vague"]
        breadth = np.where(vague, np.maximum(tracks["breadth"], seen["breadth"]), tracks["breadth"])
        distance = np.abs(offset - carried) / breadth
        twin = _twins(tracks, seen)
        near = distance < NEAR + np.minimum(DRIFT * np.abs(carried) / breadth, MOST_DRIFT) * (twin | vague)
        near &= ~seen["vague"] | (np.abs(np.log(seen["breadth"] / tracks["breadth"])) < 0.7)
        bare = (prediction.visible_share[rows] >= PLAIN_VIEW_SHARE) & (tracks["missed"] < 2)
        nudged = bare & ~vague & (tracks["class_id"] == seen["class_id"]) & (distance < NUDGED)
        cost = np.where(near, distance + 0.3 * ~twin, np.where(nudged, 1.5 + distance / 2, np.inf))
        slid = np.clip((offset * carried.conj()).real / (np.abs(carried) ** 2 + 1e-9), 0, 1) * carried
        held = twin & (tracks["unseen"] == 0) & (np.abs(offset - slid) < MOVED * breadth)
        return PairCosts(rows, columns, np.where(held, np.minimum(cost, 1.4), cost))

    def reconcile(self, seen: np.ndarray, leeway_px: float) -> None:
        """Where the matched things in a picture contradict the travel, they are right.

        `leeway_px` is how far the travel may be out, because the belt could not be followed.
        """
        if self.has_run:
            self.travel += self._slip(seen, leeway_px)
            return
        table = self.table
        carried, room = self.travel - table["travel"], 0.1 * table["breadth"]
        has_gone = np.abs(carried) > 2 * room
        stayed = has_gone & _twins_within(table, table["point"], room, seen).astype(bool)
        rode = has_gone & _twins_within(table, self.points(), room + DRIFT * np.abs(carried), seen).astype(bool)
        if stayed.any() and not rode.any():
            matched = ~table["vague"]
            table["travel"][matched] = table["first_travel"][matched] = self.travel
            table["origin"][matched] = table["first_point"][matched] = table["point"][matched]
            table["lagged"] |= stayed

    def _slip(self, seen: np.ndarray, leeway_px: float) -> complex:
        """What to add to the travel so that the most parts lie where they are seen. Within the leeway, one will do."""
        table, points = self.table, self.points()
        fitting = _twins_within(table, points, 0.3 * table["breadth"], seen)[table["missed"] < 2].sum()
        expected = np.count_nonzero(
            (self.outside_px(points) < -table["reach"]) & ~table["vague"] & (table["missed"] < 2)
        )
        if 2 * fitting >= min(len(seen), len(seen) if leeway_px else expected):
            return 0j
        rows, columns = np.nonzero(_twins(table[:, None], seen[None]) & (table["missed"] < 2)[:, None])
        errors, room = seen["point"][columns] - points[rows], 0.3 * table["breadth"][rows]
        run = (table["point"] - table["first_point"])[rows]
        aside, lane = np.abs((errors * run.conj()).imag), (room + 0.05 * np.abs(errors)) * np.abs(run)
        reach_px = max(0.5 * max(self.size), leeway_px)
        offered = errors[(aside <= lane) & table["rides"][rows] & (np.abs(errors) < reach_px)]
        offered = offered[np.argsort(np.abs(offered), kind="stable")]
        if len(offered) > MOST_SLIPS:  # one for each place, or a crowd's would all be short
            places = np.round(offered / room.min())
            offered = offered[np.sort(np.unique(places, return_index=True)[1])]
        errors, room = errors[aside <= 3 * lane], room[aside <= 3 * lane]
        votes = np.array([np.count_nonzero(np.abs(errors - one) < room) for one in offered], int)
        votes -= np.abs(offered) > leeway_px
        convincing = votes.max(initial=0) > max(2 * fitting, (len(seen) - 1) // 2)
        return complex(offered[votes.argmax()]) if convincing else 0j

    def correct(self, rows: np.ndarray, detections: Sightings, found: np.ndarray) -> None:
        self.table["unseen"] += 1
        self.table["missed"] += self.predict().visible_share >= PLAIN_VIEW_SHARE
        self.table["matches"][rows] += ~detections.rows["vague"][found]
        self.note(rows, detections.rows[found])

    def note(self, rows: np.ndarray, seen: np.ndarray) -> None:
        """A vague sighting says little of where a matched thing lies, and does not move it."""
        telling = self.table["vague"][rows] | ~seen["vague"]
        self.table["unseen"][rows] = self.table["missed"][rows] = 0
        rows, seen = rows[telling], seen[telling]
        tracks = self.table[rows]
        anew = tracks["vague"] & ~seen["vague"]  # the patch's middle was not the part's
        tracks["first_point"][anew], tracks["first_travel"][anew] = seen["point"][anew], self.travel
        tracks[list(SIGHTING.names or ())] = seen
        tracks["travel"] = self.travel
        tracks["best_confidence"] = np.maximum(tracks["best_confidence"], seen["confidence"])
        went, carried = seen["point"] - tracks["first_point"], self.travel - tracks["first_travel"]
        tracks["moves"] |= np.abs(went) > MOVED * seen["breadth"]
        tried, kept_pace = np.abs(carried) > seen["proof"], np.abs(went - carried) < 0.25 * np.abs(carried)
        tracks["rides"] |= tried & kept_pace
        self.has_run |= bool(tracks["rides"].any())
        lagging = tried & ~tracks["rides"] & ~seen["vague"]
        tracks["lagged"] |= lagging
        tracks["first_point"][lagging], tracks["first_travel"][lagging] = seen["point"][lagging], self.travel
        self.table[rows] = tracks

    def start(self, detections: Sightings, unmatched: np.ndarray) -> np.ndarray:
        if len(unmatched):
            seen, tracks = detections.rows[unmatched], np.zeros(len(unmatched), TRACK)
            tracks[list(SIGHTING.names or ())] = seen
            tracks["travel"] = tracks["first_travel"] = self.travel
            tracks["first_point"], tracks["best_confidence"] = seen["point"], seen["confidence"]
            tracks["matches"] = ~seen["vague"]
            tracks["shown"], tracks["origin"], tracks["told"] = 1, np.nan, -1
            self.table = np.concatenate([self.table, tracks])
        return unmatched

    def merge_doubles(self) -> list[tuple[int, int]]:
        """A track that was not seen, and lies where a matched thing is seen, is of that thing."""
        table, points = self.table, self.points()
        seen, unseen = np.flatnonzero((table["unseen"] == 0) & ~table["vague"]), np.flatnonzero(table["unseen"])
        rows, columns = pairs_within(points[seen], SAME_PLACE * table["breadth"][seen], points[unseen])
        pairs = dict(sorted(zip(unseen[columns].tolist(), seen[rows].tolist(), strict=True)))
        for double, kept in pairs.items():
            if table["told"][kept] < 0 and (table["told"][double] >= 0 or np.isnan(table["origin"][kept])):
                for name in ("origin", "side", "told"):
                    table[name][kept] = table[name][double]
        return [(kept, double) for double, kept in pairs.items()]

    def out_of_reach(self) -> np.ndarray:
        table = self.table
        fleeting = table["vague"] & ~table["rides"] & ((table["missed"] > 3) | (table["unseen"] > 16))
        return fleeting | (self.outside_px(self.points()) > REMEMBERED_VIEWS * max(self.size))


def _twins_within(table: np.ndarray, points: np.ndarray, room: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """For each track, how many things of its kind and angle are seen within `room` of a point."""
    rows, columns = pairs_within(points, room, seen["point"])
    return np.bincount(rows[_twins(table.take(rows), seen.take(columns))], minlength=len(table))


def _twins(tracks: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Which pairs are of one kind and lie at one angle."""
    period = np.maximum(seen["period_deg"], 1e-9)
    turned = np.abs((tracks["angle_deg"] - seen["angle_deg"] + period / 2) % period - period / 2)
    return (tracks["class_id"] == seen["class_id"]) & ~seen["vague"] & (turned < SAME_ANGLE_DEG)
