"""Lays one stem map on another by the pattern of the stems, or refuses.

Like triangles of neighbours suggest alignments. The best few are grown outward, each stem placed by the matched ones
around it, so that a map may bend a little. Each is then weighed against chance and against the others.
Level positions are complex numbers here: a turn is a product.
"""

from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from stemline.core.pose import Pose
from stemline.forest.level import fit_level

FEWEST_PAIRS = 3
LEAST_EVIDENCE = 6.0  # logarithm of the odds against chance
USUAL_EVIDENCE = 0.0  # what chance alone often gives
LEAST_LEAD = 11.0  # and against any other alignment
RIVAL_SHARE = 0.5  # of the best alignment's evidence; a second one with more is about as good
POSITION_SDS_M = np.array([0.05, 0.1, 0.2])  # how well two maps may agree, along each axis
DIAMETER_SDS = np.array([0.05, 0.12, 0.25])  # of the logarithm
ROW_SDS_M = np.geomspace(0.04, 0.45, 12)
LEAST_ROW_EVIDENCE = 1.5
HEIGHT_SD_M = 0.4
SHARED_SHARE = 0.7  # of the stems that stand where both maps reach
DRIFT_PER_M = 0.02
LEAST_SHARE, SCALES = 0.15, 3  # of the bounds on a move; and how many sizes of move that leaves
TRIANGLE_NEIGHBOURS = 7
TRIANGLE_SLACK_M = 0.5
MOST_SEEDS = 60_000
MOST_GROWN = 10
NEIGHBOURS = 12
SCALE_STIFFNESS_M2 = 100.0


class MapAlignment(NamedTuple):
    first_from_second: Pose  # a turn about z, and a shift
    pairs: np.ndarray  # (K, 2) rows: in the first map, in the second


def align_maps(
    first: np.ndarray, second: np.ndarray, within_m: float = np.inf, within_rad: float = np.pi
) -> MapAlignment | None:
    """Both are (N, 4): x_m, y_m, z_m, dbh_cm, with z up. z or dbh may be NaN, and a row without x or y is ignored.

    None if chance explains the best alignment, or another is about as good. Where the maps are known to lie within
    `within_m` and `within_rad` of each other already, the alignment must too, and fewer stems suffice.
    """
    rows = [np.flatnonzero(np.isfinite(stems[:, :2]).all(axis=1)) for stems in (first, second)]
    if min(map(len, rows)) < FEWEST_PAIRS:
        return None
    pairs = _Search(_Map(first[rows[0]]), _Map(second[rows[1]]), within_m, within_rad).pairs()
    if pairs is None:
        return None
    pairs = np.column_stack([rows[0][pairs[:, 0]], rows[1][pairs[:, 1]]])
    return MapAlignment(fit_level_pose(first[pairs[:, 0], :3], second[pairs[:, 1], :3]), pairs)


def are_in_rows(stems: np.ndarray) -> bool:
    return bool(np.isfinite(_Map(stems).row_variance_m2()))


def fit_level_pose(first_m: np.ndarray, second_m: np.ndarray) -> Pose:
    """The turn about z and the shift that lay (N, 3) points best on their partners. Unknown heights shift nothing."""
    fit = fit_level(_level(second_m), _level(first_m))
    turn, shift = fit.turn.item(), fit.shift.item()
    rises = first_m[:, 2] - second_m[:, 2]
    rise = np.nanmedian(rises) if np.isfinite(rises).any() else 0.0
    return Pose.from_rotvec(np.array([0, 0, np.angle(turn)]), np.array([shift.real, shift.imag, rise]))


class _Map:
    def __init__(self, stems: np.ndarray) -> None:
        self.places, self.z_m = _level(stems), stems[:, 2]
        self.log_dbh = np.log(np.where(stems[:, 3] > 0, stems[:, 3], np.nan))
        self._tree = _kd_tree(stems[:, :2])
        distances_m, self.around = self._tree.query(stems[:, :2], min(NEIGHBOURS + 1, len(stems)))
        # The denser of two estimates, so that neither a clump nor the map's edge makes a match look rare.
        count = min(5, len(stems) - 1)
        per_m2 = count / (np.pi * np.maximum(distances_m[:, count], 0.1) ** 2)
        self.per_m2 = np.maximum(per_m2, np.median(per_m2))

    def nearest(self, places: np.ndarray) -> np.ndarray:
        return self._tree.query(_as_xy(places))[1]

    @cached_property
    def diameter_variance(self) -> float:
        known = self.log_dbh[np.isfinite(self.log_dbh)]
        return float(known.var()) if len(known) else 0.0

    def row_variance_m2(self) -> float:
        """How nearly, along each axis, a stem laid on a wrong place in planted rows finds a partner; inf without rows.

        In rows, a stem has a neighbour opposite each of its neighbours. That misses by three times the variance.
        """
        opposite = 2 * self.places[:, None] - self.places[self.around[:, 1:5]]
        partners = self.nearest(opposite)
        misses_m2 = np.abs(self.places[partners] - opposite).ravel() ** 2
        odds = _density(misses_m2, 3 * ROW_SDS_M[:, None] ** 2) / self.per_m2[partners].ravel()
        evidence = np.log(0.5 + 0.5 * odds).sum(axis=1) / 2  # each three in a line are met from both ends
        return float(ROW_SDS_M[evidence.argmax()] ** 2) if evidence.max() > LEAST_ROW_EVIDENCE else np.inf

    def triangles(self) -> np.ndarray:
        """(N, 3) rows of near neighbours, anticlockwise."""
        ends = np.array(list(combinations(range(1, min(TRIANGLE_NEIGHBOURS + 1, self.around.shape[1])), 2)))
        corners = np.sort(self.around[:, np.insert(ends, 0, 0, axis=1)].reshape(-1, 3))
        corners = corners[np.unique(np.ravel_multi_index(corners.T, [len(self.places)] * 3), return_index=True)[1]]
        a, b, c = self.places[corners.T]
        return np.where((((b - a).conj() * (c - a)).imag < 0)[:, None], corners[:, ::-1], corners)

    def sides_m(self, triangles: np.ndarray) -> np.ndarray:
        return np.abs(self.places[triangles] - self.places[np.roll(triangles, 1, axis=1)])


class _Grown(NamedTuple):
    pairs: np.ndarray
    evidence: np.ndarray  # the log likelihood ratio, for each of POSITION_SDS_M by each of DIAMETER_SDS
    luck: np.ndarray
    allowed: bool

    @property
    def worth(self) -> float:
        return float((self.evidence - self.luck).max())


class _Search:
    def __init__(self, first: _Map, second: _Map, within_m: float, within_rad: float) -> None:
        self._first, self._second, self._within_m, self._within_rad = first, second, within_m, within_rad
        self._row_variance_m2 = min(first.row_variance_m2(), second.row_variance_m2())

    def pairs(self) -> np.ndarray | None:
        seeds = self._seeds()
        allowed = self._allowed(seeds)
        grown = self._grow_each(seeds[allowed], [])
        if not any(one.allowed and one.worth > LEAST_EVIDENCE for one in grown):
            return None
        # Alignments that are not allowed still show what chance can do in this stand.
        grown = self._grow_each(seeds[~allowed], grown)
        grown = self._grow_each(self._one_stem_along(_best(grown).pairs), grown)
        best = _best(grown)
        accuracy = np.argmax(best.evidence - best.luck)
        evidence, pairs = best.evidence.flat[accuracy], best.pairs
        for other in grown:
            if other.worth < USUAL_EVIDENCE:
                continue
            if not self._agree(best.pairs, other.pairs):
                rival = other.evidence - np.maximum(other.luck - best.luck, 0)
                if rival.flat[accuracy] > RIVAL_SHARE * evidence or rival.max() > evidence - LEAST_LEAD:
                    return None
            elif other.allowed and other.worth > LEAST_EVIDENCE:  # the maps may overlap in a second place
                pairs = np.vstack([pairs, other.pairs[~_clashes(other.pairs, pairs)]])
        return pairs[np.argsort(pairs[:, 0])]

    def _luck(self, pairs: np.ndarray, allowed: bool) -> np.ndarray:
        """The best evidence to expect by chance: the logarithm of the number of poses that a few stems tell apart.

        Within bounds, a small move is likelier than a large one, so only the poses that move about as little count.
        """
        per_m2 = self._first.per_m2.min()
        poses = 2 * (len(self._first.places) + len(self._second.places)) / per_m2 * 2 * np.pi
        if allowed and np.isfinite(self._within_m):
            moved_m, turned_rad = self._moves(pairs[None])
            share = np.clip(1.5 * max(moved_m[0] / self._within_m, turned_rad[0] / self._within_rad), LEAST_SHARE, 1)
            poses = min(poses, SCALES * share**3 * np.pi * self._within_m**2 * 2 * self._within_rad)
        cell_m3 = (2 * np.pi * POSITION_SDS_M[:, None] ** 2 / 4) ** 1.5
        anywhere = np.log1p(poses / np.sqrt(per_m2) / cell_m3)
        # Rows can be laid only on rows, but a little shifting then suits a few stems.
        slack = np.maximum(self._row_variance_m2 / POSITION_SDS_M[:, None] ** 2, 1)
        return np.minimum(anywhere, np.log1p(poses * per_m2 / min(self._within_rad, 1.5)) + 1.5 * np.log(4 * slack))

    def _seeds(self) -> np.ndarray:
        """(N, 3, 2) pairs of like triangles, those first whose neighbours also fit."""
        first, second = self._first, self._second
        ours, theirs = first.triangles(), second.triangles()
        ours = np.vstack([np.roll(ours, turn, axis=1) for turn in range(3)])
        theirs = theirs[:: 1 + 4 * len(theirs) // MOST_SEEDS]
        tries = np.arange(min(MOST_SEEDS // len(theirs), len(ours))) + 1
        shapes = _kd_tree(first.sides_m(ours))
        found = shapes.query(second.sides_m(theirs), tries, distance_upper_bound=TRIANGLE_SLACK_M)
        rows, columns = np.nonzero(np.isfinite(found[0]))
        seeds = np.stack([ours[found[1][rows, columns]], theirs[rows]], axis=2)
        stems = second.around[seeds[:, 0, 1]]
        places = fit_level(second.places[seeds[..., 1]], first.places[seeds[..., 0]])(second.places[stems])
        partners = first.nearest(places)
        odds = self._position_odds(partners, places, 0.15**2) * self._diameter_odds(partners, stems, DIAMETER_SDS[1])
        return seeds[np.argsort(-np.log1p(odds).sum(axis=1), kind="stable")]

    def _one_stem_along(self, pairs: np.ndarray) -> np.ndarray:
        """Seeds for an alignment moved to each neighbouring stem, which in planted rows fits as well."""
        first = self._first
        places = first.places[pairs[:, 0]]
        middle = np.argmin(np.abs(places - places.mean()))
        core = pairs[np.argsort(np.abs(places - places[middle]), kind="stable")[:NEIGHBOURS]]
        steps = first.places[first.around[core[0, 0], 1:7]] - places[middle]
        wanted = first.places[core[:, 0]] + steps[:, None]
        partners = first.nearest(wanted)
        closest = np.argsort(np.abs(first.places[partners] - wanted), kind="stable")[:, : max(len(core) // 2, 3)]
        return np.stack([np.take_along_axis(partners, closest, axis=1), core[closest, 1]], axis=2)

    def _allowed(self, seeds: np.ndarray) -> np.ndarray:
        moved_m, turned_rad = self._moves(seeds)
        return (moved_m <= self._within_m) & (turned_rad <= self._within_rad)

    def _moves(self, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each set of pairs shifts its stems, and how far it surely turns them."""
        ours, theirs = self._first.places[seeds[..., 0]], self._second.places[seeds[..., 1]]
        doubt_rad = POSITION_SDS_M[1] / np.maximum(theirs.std(axis=1), 0.01)
        return np.abs((ours - theirs).mean(axis=1)), np.abs(np.angle(fit_level(theirs, ours).turn[:, 0])) - doubt_rad

    def _grow_each(self, seeds: np.ndarray, grown: list[_Grown]) -> list[_Grown]:
        """Add the alignments of the first few seeds that lead somewhere new."""
        count = len(self._second.places)

        def fresh(seeds: np.ndarray, pairs: np.ndarray) -> np.ndarray:
            partner = np.full(count, -1)
            partner[pairs[:, 1]] = pairs[:, 0]
            return seeds[(partner[seeds[..., 1]] == seeds[..., 0]).sum(axis=1) < 2]

        for earlier in grown:
            seeds = fresh(seeds, earlier.pairs)
        for _ in range(MOST_GROWN):
            if not len(seeds):
                break
            pairs = self._grow(seeds[0])
            seeds = fresh(seeds[1:], pairs)
            if len(pairs) >= FEWEST_PAIRS:
                grown = [*grown, self._weigh(pairs)]
        return grown

    def _grow(self, pairs: np.ndarray) -> np.ndarray:
        newest = pairs
        while len(newest):
            stems = np.setdiff1d(self._second.around[newest[:, 1]], pairs[:, 1])
            newest = self._match(pairs, stems)
            newest = newest[~_clashes(newest, pairs)]
            pairs = np.vstack([pairs, newest])
        return self._match(pairs, pairs[:, 1])  # each must follow from the others, the seed too

    def _match(self, pairs: np.ndarray, stems: np.ndarray) -> np.ndarray:
        """Partners for those of the second map's `stems` that have one, each partner used once."""
        partners, odds, _ = self._judge(pairs, stems)
        odds = odds.mean(axis=(0, 1))
        order = np.argsort(-odds, kind="stable")[: np.count_nonzero(odds > 1)]
        order = order[np.unique(partners[order], return_index=True)[1]]
        return np.column_stack([partners[order], stems[order]])

    def _judge(
        self, pairs: np.ndarray, stems: np.ndarray, rows_m2: float = np.inf
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Place `stems` by the nearest other pairs. Gives each one's nearest partner, the odds that they are one stem
        at each accuracy, and whether it stands among the pairs."""
        first, second = self._first, self._second
        count = min(NEIGHBOURS, len(pairs))
        near = pairs[_kd_tree(_as_xy(second.places[pairs[:, 1]])).query(_as_xy(second.places[stems]), count)[1]]
        others = near[..., 1] != stems[:, None]
        count = others.sum(axis=1)
        ours, theirs = first.places[near[..., 0]], second.places[near[..., 1]] - second.places[stems, None]
        our_middle, their_middle = (ours * others).sum(axis=1) / count, (theirs * others).sum(axis=1) / count
        arms = (theirs - their_middle[:, None]) * others
        spread = np.maximum((np.abs(arms) ** 2).sum(axis=1), 1e-6)
        product = ((ours - our_middle[:, None]) * arms.conj()).sum(axis=1)
        scale = (np.abs(product) + SCALE_STIFFNESS_M2) / (spread + SCALE_STIFFNESS_M2)
        places = our_middle - scale * np.exp(1j * np.angle(product)) * their_middle
        leverage = np.abs(their_middle) ** 2 / spread

        partners = first.nearest(places)
        widening = 1 + 1 / count + leverage / 2
        variances = POSITION_SDS_M[:, None, None] ** 2 * widening
        odds = self._position_odds(partners, places, variances, rows_m2 * widening)
        odds = odds * self._diameter_odds(partners, stems, DIAMETER_SDS[:, None])
        rises = first.z_m[near[..., 0]] - second.z_m[near[..., 1]]
        known = others & np.isfinite(rises)
        usual = np.where(known, rises, 0).sum(axis=1) / np.where(known.any(axis=1), known.sum(axis=1), np.nan)
        misfit = np.nan_to_num((first.z_m[partners] - second.z_m[stems] - usual) / HEIGHT_SD_M)
        return partners, odds / (1 + misfit**2), leverage * count < 1

    def _position_odds(
        self,
        partners: np.ndarray,
        places: np.ndarray,
        variance_m2: np.ndarray | float,
        rows_m2: np.ndarray | float = np.inf,
    ) -> np.ndarray:
        """The density of a true partner's miss, over that of a stem that only happens to be there."""
        misses_m2 = np.abs(self._first.places[partners] - places) ** 2
        return _density(misses_m2, variance_m2) / np.maximum(self._first.per_m2[partners], _density(misses_m2, rows_m2))

    def _diameter_odds(self, partners: np.ndarray, stems: np.ndarray, sd: np.ndarray | float) -> np.ndarray:
        """Like diameters say little where all are alike. One in ten may be plainly wrong."""
        squares = (self._first.log_dbh[partners] - self._second.log_dbh[stems]) ** 2
        at_large = np.maximum(self._first.diameter_variance + self._second.diameter_variance, sd**2)
        odds = np.sqrt(at_large) / sd * np.exp(squares / (2 * at_large) - squares / (2 * sd**2))
        return np.where(np.isnan(squares), 1.0, 0.1 + 0.9 * odds)

    def _weigh(self, pairs: np.ndarray) -> _Grown:
        stems = np.union1d(self._second.around[pairs[:, 1]], pairs[:, 1])
        _, odds, among = self._judge(pairs, stems, self._row_variance_m2)
        matched = np.isin(stems, pairs[:, 1])
        evidence = np.log(1 - SHARED_SHARE + SHARED_SHARE * odds * matched)[..., matched | among].sum(axis=2)
        allowed = bool(self._allowed(pairs[None])[0])
        return _Grown(pairs, evidence, self._luck(pairs, allowed), allowed)

    def _agree(self, pairs: np.ndarray, others: np.ndarray) -> bool:
        """Whether two alignments are one where they come closest, as far as drift over the gap allows."""
        ours, theirs = self._first.places, self._second.places
        gaps_m = _kd_tree(_as_xy(theirs[pairs[:, 1]])).query(_as_xy(theirs[others[:, 1]]))[0]
        meeting = theirs[others[np.argmin(gaps_m), 1]]
        pairs, others = (
            some[np.argsort(np.abs(theirs[some[:, 1]] - meeting), kind="stable")[:NEIGHBOURS]]
            for some in (pairs, others)
        )
        moved = fit_level(theirs[pairs[:, 1]], ours[pairs[:, 0]])(theirs[others[:, 1]])
        miss_m = np.median(np.abs(moved - ours[others[:, 0]]))
        return bool(miss_m < 2 * POSITION_SDS_M[-1] + DRIFT_PER_M * gaps_m.min())


def _density(misses_m2: np.ndarray, variance_m2: np.ndarray | float) -> np.ndarray:
    return np.exp(-misses_m2 / (2 * variance_m2)) / (2 * np.pi * variance_m2)


def _best(grown: list[_Grown]) -> _Grown:
    return max((one for one in grown if one.allowed), key=lambda one: one.worth)


def _clashes(new: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return np.isin(new[:, 0], pairs[:, 0]) | np.isin(new[:, 1], pairs[:, 1])


def _level(points: np.ndarray) -> np.ndarray:
    return points[:, 0] + 1j * points[:, 1]


def _kd_tree(points: np.ndarray) -> Any:
    from scipy.spatial import KDTree  # slow to load, and a walk that never comes back compares no maps

    return KDTree(points)


def _as_xy(places: np.ndarray) -> np.ndarray:
    return np.stack([places.real, places.imag], axis=-1)
