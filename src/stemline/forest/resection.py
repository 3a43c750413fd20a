"""Places one keyframe among mapped stems, from all the stems that it shows.

Where a walk ends or its odometry breaks, too few stems are mapped on both sides to make a pattern. But the last
keyframe also shows the far ones, each on a sharp bearing at a vague range, and the other side has mapped those.
"""

import numpy as np
import shapely

from stemline.core.compute import kernel
from stemline.core.pose import Pose
from stemline.forest.patterns import MapAlignment, are_in_rows

STEP_M = 0.2
HEADINGS = 1024
NARROWEST_M = 6.0  # of the search, whatever the bounds, to show how alike the places there are
ACROSS_SD_M, ACROSS_SD_RAD = 0.08, 0.002
DIAMETER_SD = 0.2  # of the logarithm
MAPPED_SHARE = 0.5
FEWEST_PAIRS = 4
LEAST_EVIDENCE, LEAST_LEAD = 5.0, 6.0  # logarithms of the odds against chance, and against any other place
SCALES = 5  # how many sizes of shift and turn there are
SAME_PLACE_M = 1.5


def resect(
    mapped: np.ndarray, shown: np.ndarray, eye_m: np.ndarray, within_m: float, within_rad: float
) -> MapAlignment | None:
    """`mapped` is (N, 4): x_m, y_m, z_m, dbh_cm. `shown` is the same as seen from `eye_m`, with the sd of each range.

    The pose moves the eye by at most `within_m` and turns it by at most `within_rad`. Planted rows are refused.
    """
    if min(len(mapped), len(shown)) < FEWEST_PAIRS or are_in_rows(mapped):
        return None
    rays = shown[:, :2] - eye_m[:2]
    ranges_m = np.hypot(*rays.T)
    sights = np.column_stack(
        [np.arctan2(rays[:, 1], rays[:, 0]), ranges_m, shown[:, 4], np.log(shown[:, 3] / ranges_m)]
    )
    stems = np.column_stack([mapped[:, :2] - eye_m[:2], np.log(mapped[:, 3])])
    # As many stand in the view, and as unlike in diameter, as chance has to choose from.
    nearest_m = np.sort(np.linalg.norm(stems[:, None, :2] - stems[:, :2], axis=2))[:, FEWEST_PAIRS - 1]
    chance = ((FEWEST_PAIRS - 1) / (np.pi * np.median(nearest_m) ** 2), 2 * stems[:, 2].var() + DIAMETER_SD**2)

    count = int(max(within_m, NARROWEST_M) / STEP_M)
    shifts = STEP_M * np.indices((2 * count + 1,) * 2).reshape(2, -1).T - STEP_M * count
    shifts = shifts[np.hypot(*shifts.T) <= max(within_m, NARROWEST_M)]
    scores, turns = _best_turns(shifts, sights, stems, *chance)
    # A small move is likelier than a large one, so each pays for the poses that move about as little.
    radii_m, turns_rad = np.clip(1.5 * np.hypot(*shifts.T), 1, None), np.clip(1.5 * np.abs(turns), 0.05, np.pi)
    scores -= np.log(SCALES * (radii_m / STEP_M) ** 2 * HEADINGS * turns_rad)
    best = np.argmax(scores)
    here = np.hypot(*(shifts - shifts[best]).T) <= SAME_PLACE_M
    allowed = np.hypot(*shifts[best]) <= within_m and abs(turns[best]) <= within_rad
    if not allowed or scores[best] - scores[~here].max() < LEAST_LEAD:
        return None

    odds = _odds(shifts[best], turns[best], sights, stems, *chance)
    pairs = np.argwhere((odds > 2) & (odds == odds.max(axis=0)) & (odds == odds.max(axis=1, keepdims=True)))
    turn = Pose.from_rotvec([0, 0, turns[best]])
    moved = turn @ (shown[:, :3] - eye_m) + eye_m + np.append(shifts[best], 0)
    among = shapely.contains_xy(shapely.multipoints(mapped[:, :2]).convex_hull.buffer(1), moved[:, :2])
    evidence = np.logaddexp.reduce(scores[here]) + np.count_nonzero(among) * np.log(1 - MAPPED_SHARE)
    if len(pairs) < FEWEST_PAIRS or evidence < LEAST_EVIDENCE:
        return None
    rise_m = np.median(mapped[pairs[:, 0], 2] - shown[pairs[:, 1], 2])
    return MapAlignment(Pose(turn.rotation, eye_m - turn @ eye_m + np.append(shifts[best], rise_m)), pairs)


@kernel
def _peak_odds(
    range_m: float, sight: np.ndarray, log_dbh: float, per_m2: float, variance: float
) -> tuple[float, float]:
    """The odds that a sight is of a stem at this range, if their bearings agree; and the sd of that bearing."""
    across_m, unlike = ACROSS_SD_M + ACROSS_SD_RAD * range_m, (sight[3] + np.log(range_m) - log_dbh) ** 2
    place = np.exp(-0.5 * ((range_m - sight[1]) / sight[2]) ** 2) / (2 * np.pi * across_m * sight[2] * per_m2)
    width = np.sqrt(variance) / DIAMETER_SD * np.exp(0.5 * unlike * (1 / variance - 1 / DIAMETER_SD**2))
    return MAPPED_SHARE / (1 - MAPPED_SHARE) * place * (0.1 + 0.9 * width), across_m / range_m


@kernel
def _best_turns(
    shifts: np.ndarray, sights: np.ndarray, stems: np.ndarray, per_m2: float, variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each place of the eye, the greatest sum of log(1 + odds) over all pairs, and the turn that gives it."""
    scores, turns, votes, bin_rad = (
        np.empty(len(shifts)),
        np.empty(len(shifts)),
        np.empty(HEADINGS),
        2 * np.pi / HEADINGS,
    )
    for index, shift in enumerate(shifts):
        votes[:] = 0
        for stem in stems:
            range_m = np.hypot(stem[0] - shift[0], stem[1] - shift[1])
            azimuth = np.arctan2(stem[1] - shift[1], stem[0] - shift[0])
            for sight in sights:
                if range_m < 1 or abs(range_m - sight[1]) > 3 * sight[2]:
                    continue
                peak, sd = _peak_odds(range_m, sight, stem[2], per_m2, variance)
                turn = azimuth - sight[0]
                for at in range(int(np.ceil((turn - 3 * sd) / bin_rad)), int(np.ceil((turn + 3 * sd) / bin_rad))):
                    votes[at % HEADINGS] += np.log1p(peak * np.exp(-0.5 * ((at * bin_rad - turn) / sd) ** 2))
        at = int(np.argmax(votes))
        scores[index], turns[index] = votes[at], bin_rad * (at if at < HEADINGS // 2 else at - HEADINGS)
    return scores, turns


@kernel
def _odds(
    shift: np.ndarray, turn: float, sights: np.ndarray, stems: np.ndarray, per_m2: float, variance: float
) -> np.ndarray:
    odds = np.empty((len(stems), len(sights)))
    for row, stem in enumerate(stems):
        x, y = stem[0] - shift[0], stem[1] - shift[1]
        for column, sight in enumerate(sights):
            peak, sd = _peak_odds(max(np.hypot(x, y), 1.0), sight, stem[2], per_m2, variance)
            miss = (np.arctan2(y, x) - sight[0] - turn + np.pi) % (2 * np.pi) - np.pi
            odds[row, column] = peak * np.exp(-0.5 * (miss / sd) ** 2)
    return odds
