"""The patches of one picture of a belt, held against an earlier one. Shifts are complex numbers, x + iy."""

from typing import NamedTuple

import numpy as np

from stemline.motion.belt_patches import Detail, inherited, likeness, painted, summit, support

SAME = 0.8  # the likeness of a patch with itself in another frame
UNLIKE = 0.55
FULL_CONTRAST = 10
LEAST_WEIGHT = 0.35
VOUCHED = 4.0  # the record of a thing that is known to ride. Other patches can earn up to 1
AROUND = np.array([complex(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])


class Peak(NamedTuple):
    """Of the patches that fit, the sum of their records and how many are vouched for. `fits` has each likeness."""

    shift: complex
    support: float
    record: float
    vouched: int
    fits: np.ndarray
    merit: float = 0

    def misfits(self) -> int:
        return int(np.count_nonzero(self.fits < UNLIKE))

    def outvotes(self, other: "Peak") -> bool:
        """By the patches that tell the two apart, however faint: even parts fit both, and a belt's wear only one."""
        only_this = np.count_nonzero((self.fits > SAME) & (other.fits < UNLIKE))
        only_other = np.count_nonzero((other.fits > SAME) & (self.fits < UNLIKE))
        # A part that an arm uncovers fits its twin and not its own place, so a few patches cannot undo a good record.
        least = 3 if other.vouched < 2 or self.vouched > 1.5 * other.vouched else 24
        is_fair = self.merit > 0.6 * other.merit and self.vouched >= 0.6 * other.vouched
        return bool(only_this > 5 * only_other + least) and is_fair


class Vote:
    """`record` says for each pixel of `before` how surely it rides with the belt. An arm never gets one."""

    def __init__(self, now: Detail, before: Detail, record: np.ndarray, corners: np.ndarray) -> None:
        self.now, self.before, self._record, self.corners = now, before, record, corners

    def weigh(self, contrast: np.ndarray, trust: np.ndarray, expected: np.ndarray) -> None:
        """A patch that stands still votes only by its place's `trust`, or by its record at an `expected` shift."""
        fits = likeness(self.now, self.before, self.corners, np.array([0, *expected]))
        changed, strength = fits[0] < SAME, np.minimum(contrast / FULL_CONTRAST, 1)
        record = np.maximum(*(inherited(self._record, self.corners, fits[n + 1], expected[n]) for n in (0, 1)))
        weights = np.maximum(trust, 0.3 * changed)
        weights = strength * (weights * (1 + 2 * np.minimum(record, 1)) + 2 * np.maximum(record - 1, 0))
        voting = weights > 0
        self.corners, self.changed = self.corners[voting], changed[voting]
        self._weights, self._strength = weights[voting], strength[voting]
        self.is_weighty = bool(weights.sum() > LEAST_WEIGHT)

    def is_still(self) -> bool:
        return bool(self._weights @ self.changed < 0.05 * self._weights.sum())

    def support(self, shifts: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """By the weightiest patches, which is quicker than by all."""
        weights = self._weights * among
        chosen = np.argsort(-np.minimum(weights, self._strength), kind="stable")[: min(np.count_nonzero(weights), 64)]
        return support(likeness(self.now, self.before, self.corners[chosen], shifts), weights[chosen])

    def guess(self, shift: complex) -> Peak:
        return Peak(shift, 0, 0, 0, np.zeros(len(self.corners), np.float32))

    def peak_near(self, start: complex) -> Peak:
        """To a fraction of a pixel."""
        shift = complex(round(start.real), round(start.imag))
        for tries_left in (2, 1, 0):
            around = likeness(self.now, self.before, self.corners, shift + AROUND)
            votes = support(around, self._weights).tolist()
            if not tries_left or max(votes) <= votes[4] + 0.02:
                break
            shift += complex(AROUND[votes.index(max(votes))])
        x, y, fits = summit(around, self._weights)
        records, share = inherited(self._record, self.corners, fits - 0.1, shift), support(fits[None], self._weights)[0]
        return Peak(
            shift + complex(x, y), float(share), float(records @ self._strength), int((records > 1).sum()), fits
        )

    def handed_on(self, peak: Peak, has_run: bool) -> np.ndarray:
        """The record for `now`. What fits keeps its own, and adds to it if the belt has run meanwhile."""
        record = inherited(self._record, self.corners, peak.fits, peak.shift)
        earned = np.minimum(record + 0.25 * (has_run & self.changed & (peak.fits > SAME)), 1)
        return painted(self.now.values.shape, self.corners, np.maximum(record, earned))
