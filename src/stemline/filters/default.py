"""The default follower: when to believe the filter, when to learn, and when to search."""

import math

import numpy as np

from stemline.core.boxes import Box
from stemline.core.frame import size_of
from stemline.core.state import State
from stemline.filters.appearance import CHANCE, Appearance, Sighting
from stemline.filters.confined import LESSONS_A_SUB_FILTER, Response
from stemline.filters.hunt import Hunt
from stemline.filters.method import MIN_SIDE_PX, Followed
from stemline.filters.patches import Place
from stemline.filters.rivals import Rivals
from stemline.filters.search import Snapshot

# Matches: over the first a view is worth a snapshot, over the second it is the object, over the third a fair guess.
CLEAR, SEEN, FAINT = 0.85, 0.5, 0.15
# Shares of the box within the image: enough for a snapshot, about to leave, and too little to tell.
WHOLE, LEAVING, LEAST_INSIDE = 0.9, 0.55, 0.4
JUMP_SIDES = 0.6
# A place that had this share of its height in the last frame already held whatever is there now.
WAS_THERE = 0.6
# Just after it was seen, the object may fall this much further short of proof. That shrinks to nothing.
LEEWAY, FRAMES_OF_LEEWAY = 0.5, 25
FRAMES_OCCLUDED = 50
# An object may have changed while hidden. With no look-alike about, what is seen near its place for so long is it.
FRAMES_FAIR = 20
VELOCITY_RATE, COASTING = 0.3, 0.97
# What is left of a sighting's confidence in each state.
CONFIDENCE_SHARES = {State.TRACKED: 1.0, State.OCCLUDED: 0.5, State.LOST: 0.2}


class DefaultFollower:
    def __init__(self, image: np.ndarray, box: Box, distance: str) -> None:
        self._place, self._velocity, self._size = Place.of(box), 0j, size_of(image)
        self._appearance = Appearance(image, self._place, distance)
        self._snapshot, self._snapshot_age = Snapshot.take(self._appearance.cutter, image, self._place), 0
        self._last_response = self._appearance.first_response
        self._rivals, self._has_left, self._fair_frames = Rivals(self._appearance), False, 0
        self._hunt: Hunt | None = None

    def update(self, image: np.ndarray) -> Followed:
        self._snapshot_age += 1
        expected = self._place.shifted(self._velocity)
        response = self._appearance.filter.respond(image, self._place)
        nearby = self._best_nearby(image, response, expected)
        if self._is_object(nearby):
            self._learn(image, nearby)
            self._last_response = response
            self._velocity += VELOCITY_RATE * (self._place.step_to(nearby.place) - self._velocity)
            return self._accept(nearby)
        self._hunt = self._hunt or self._begin_hunt(image, expected)
        if found := self._hunt.find(image):
            self._last_response, self._velocity = None, 0j
            return self._accept(found)
        self._guess(nearby, expected)
        is_blank = response is None or self._appearance.first_response is None
        is_lost = is_blank or self._has_left or self._hunt.frames > FRAMES_OCCLUDED
        return self._report(nearby, State.LOST if is_lost else State.OCCLUDED)

    def rehearse(self, first: np.ndarray) -> None:
        for _ in range(LESSONS_A_SUB_FILTER):
            self._appearance.filter.learn(self._place, 1.0)
        self._appearance.template.likeness_to(self._appearance.template.last_look())
        Hunt(self._appearance, self._rivals, self._snapshot, self._size).find(first)

    def _best_nearby(self, image: np.ndarray, response: Response | None, expected: Place) -> Sighting:
        """At the highest peak, unless that is a jump to something that was there already."""
        if response is None:
            return Sighting(self._place)
        peak = response.peak()
        is_jump = min(self._place.sides_from(peak.place), expected.sides_from(peak.place)) > JUMP_SIDES
        last = self._last_response
        if is_jump and last and last.peak_near(peak.place, 0.4).height > WAS_THERE * peak.height:
            peak = response.peak_near(self._place, JUMP_SIDES)
        return self._appearance.at_peak(image, peak, self._place)

    def _is_object(self, sighting: Sighting) -> bool:
        """The longer it has not been seen, the more it must look like itself."""
        if sighting.match < SEEN or sighting.place.share_inside(self._size) < LEAST_INSIDE:
            return False
        if self._hunt is None:
            return True
        if self._fair_frames >= FRAMES_FAIR and not (self._has_left or self._rivals.are_about):
            return not self._hunt.excludes(sighting)
        if self._has_left or self._hunt.frames > FRAMES_OCCLUDED:
            return self._hunt.proves(sighting)
        leeway = LEEWAY * max(1 - self._hunt.frames / FRAMES_OF_LEEWAY, 0)
        return sighting.likeness > self._appearance.proof - leeway and not self._hunt.excludes(sighting)

    def _begin_hunt(self, image: np.ndarray, expected: Place) -> Hunt:
        self._has_left = self._is_heading_out(expected)
        hunt = Hunt(self._appearance, self._rivals, self._snapshot, self._size)
        hunt.note_rivals(image, expected, self._snapshot_age, self._has_left)
        return hunt

    def _is_heading_out(self, expected: Place) -> bool:
        return expected.share_inside(self._size) < min(self._place.share_inside(self._size), WHOLE) - 0.05

    def _learn(self, image: np.ndarray, sighting: Sighting) -> None:
        self._appearance.learn(sighting)
        is_due = self._snapshot_age >= self._snapshot.lasts_frames
        if is_due and sighting.match > CLEAR and sighting.place.share_inside(self._size) > WHOLE:
            self._snapshot, self._snapshot_age = Snapshot.take(self._appearance.cutter, image, sighting.place), 0

    def _accept(self, sighting: Sighting) -> Followed:
        self._hunt, self._has_left, self._fair_frames = None, False, 0
        self._rivals.let_go()
        self._move(sighting.place)
        return self._report(sighting, State.TRACKED)

    def _guess(self, nearby: Sighting, expected: Place) -> None:
        """Keep to whatever is faintly like it, or else coast."""
        self._velocity *= COASTING
        is_fair = nearby.match > SEEN and nearby.first_likeness > CHANCE  # a cover can have been half learnt
        self._fair_frames = self._fair_frames + 1 if is_fair else 0
        if nearby.match < FAINT or self._rivals.hold(nearby.place):
            self._move(expected)
        else:
            self._move(nearby.place if nearby.match > SEEN else self._place.shifted(self._place.step_to(nearby.place)))
        self._has_left |= self._place.share_inside(self._size) < LEAVING

    def _move(self, place: Place) -> None:
        """The centre stays on the image, and the size within reason."""
        sides = place[2:4] if MIN_SIDE_PX <= place.side <= 2 * max(self._size) else self._place[2:4]
        self._place = Place(place.x, place.y, *sides, place.angle).centred_within(self._size)

    def _report(self, sighting: Sighting, state: State) -> Followed:
        # A logistic fit of whether the box overlaps the truth by half. A follower that has slid onto the background
        # matches what it has learnt there, so the likeness to the first frame tells far more.
        chance = 1 / (1 + math.exp(1 - sighting.match - 7 * sighting.first_likeness)) if sighting.match else 0.0
        return Followed(self._place.as_box(), chance * CONFIDENCE_SHARES[state], state)
