"""Lays the map on a level plane of the earth, by control points or by a satellite track of the walk.

A point is a complex number in metres: x + iy on the map, east + i north on the ground. A turn is a unit factor.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stemline.core.errors import InputError
from stemline.forest.level import fit_level

WORST_HEADING_SD_DEG = 5.0
WORST_MISFIT_M = 15.0
WORST_SCALE_ERROR = 0.1
LEAST_SD_M = 0.05  # the map's own error, which a lucky fit must not hide
FEWEST_FIXES = 6
SPIKE_M = 100.0
WANDER_S = 60.0  # how long a receiver's error lasts


@dataclass(frozen=True)
class Fit:
    """ground = ground_centre + turn * (map - map_centre). `residuals_m` has one a point or fix, `used` or not."""

    map_centre: complex
    ground_centre: complex
    turn: complex
    heading_sd_deg: float
    residuals_m: np.ndarray
    used: np.ndarray
    clock_offset_s: float = 0  # a track's time less the recording's

    @property
    def rms_m(self) -> float:
        return float(np.sqrt(np.mean(self.residuals_m[self.used] ** 2)))


def fit_points(on_map: np.ndarray, on_ground: np.ndarray) -> Fit:
    """Least squares. Of four points or more, one that the others clearly contradict is left out."""
    if len(on_map) < 2:
        raise InputError("One point cannot fix the heading. Give two or more, far apart.")
    everyone = np.ones(len(on_map), bool)
    fit = _fit_used(on_map, on_ground, everyone)
    while fit.used.sum() >= max(4, 0.75 * len(on_map)):
        worst = np.argmax(fit.residuals_m * fit.used)
        others = _fit_used(on_map, on_ground, fit.used & (np.arange(len(on_map)) != worst))
        if others.residuals_m[worst] < max(1.0, 10 * others.rms_m):
            break
        fit = others
    on_map, on_ground = on_map[fit.used], on_ground[fit.used]
    if fit.rms_m > max(1.0, 4 * _fit_used(on_map, on_ground.conj(), everyone[fit.used]).rms_m):
        raise InputError("The points fit only the map's mirror image. Are their two coordinates exchanged?")
    _check(fit, on_map, on_ground, "Check the ids and coordinates, or add points further apart.")
    return fit


def fit_track(
    times_s: np.ndarray, path: np.ndarray, fix_times_s: np.ndarray, fixes: np.ndarray, offset_s: float | None = None
) -> Fit:
    """Both are in order of time. Without `offset_s`, the shapes say how the two clocks differ."""
    around = sliding_window_view(np.pad(fixes, 5, mode="reflect"), 11)
    middle = np.median(around.real, axis=1) + 1j * np.median(around.imag, axis=1)
    sane = np.abs(fixes - middle) < SPIKE_M
    if sane.sum() < FEWEST_FIXES:
        raise InputError(f"The track has under {FEWEST_FIXES} usable fixes. Record one every few seconds.")
    walk, clock_sd_rad = _Walk(times_s, path, fix_times_s[sane], fixes[sane]), 0.0
    if offset_s is None:
        offset_s, clock_sd_rad = _find_offset(walk)
    fit = walk.fit(offset_s)[0]
    fit = replace(fit, heading_sd_deg=float(np.hypot(fit.heading_sd_deg, np.degrees(clock_sd_rad))))
    on_map, on_ground = (side[fit.used] for side in walk.pairs(offset_s)[1:])
    _check(fit, on_map, on_ground, "Is it this walk's track? A short walk needs control points.")
    return fit


def _fit_used(on_map: np.ndarray, on_ground: np.ndarray, used: np.ndarray) -> Fit:
    pose = fit_level(on_map, on_ground, used)
    residuals = on_ground - pose(on_map)
    sd_m = max(np.linalg.norm(residuals[used]) / np.sqrt(2 * used.sum() - 3), LEAST_SD_M)
    lever_m = max(float(np.linalg.norm(on_map[used] - pose.source_centre)), 1e-6)
    map_centre, ground_centre, turn = (part.item() for part in pose)
    return Fit(map_centre, ground_centre, turn, float(np.degrees(sd_m / lever_m)), np.abs(residuals), used)


def _check(fit: Fit, on_map: np.ndarray, on_ground: np.ndarray, mend: str) -> None:
    here, there = on_map - on_map.mean(), on_ground - on_ground.mean()
    if fit.rms_m > WORST_MISFIT_M:
        raise InputError(f"The best fit misses by {fit.rms_m:.0f} m. {mend}")
    if fit.heading_sd_deg > WORST_HEADING_SD_DEG:
        raise InputError(
            f"Errors of {fit.rms_m:.1f} m over a span of {2 * np.abs(here).max():.0f} m leave the heading uncertain by "
            f"{min(fit.heading_sd_deg, 180):.1f} degrees, and {WORST_HEADING_SD_DEG:g} is the most allowed. {mend}"
        )
    scale = abs(np.vdot(here, there) / np.vdot(here, here))
    if abs(scale - 1) > WORST_SCALE_ERROR + 2 * np.radians(fit.heading_sd_deg):
        raise InputError(f"Distances on the ground come out {scale:.2f} times those on the map. {mend}")


class _Trials(NamedTuple):
    """One row a clock offset. `misfit` is the log of a robust variance, and infinite where fixes are too few."""

    misfit: np.ndarray
    turn: np.ndarray
    shift: np.ndarray


@dataclass(frozen=True)
class _Walk:
    times_s: np.ndarray
    path: np.ndarray
    fix_times_s: np.ndarray
    fixes: np.ndarray

    @property
    def interval_s(self) -> float:
        return float(np.median(np.diff(self.fix_times_s)))

    def pairs(self, offset_s: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The time, the place on the map and the place on the ground of each fix made during the walk."""
        times_s = self.fix_times_s - offset_s
        during = (times_s >= self.times_s[0]) & (times_s <= self.times_s[-1])
        return times_s[during], np.interp(times_s[during], self.times_s, self.path), self.fixes[during]

    def fit(self, offset_s: float) -> tuple[Fit, float]:
        """Also how many independent fixes its residuals are worth."""
        times_s, on_map, on_ground = self.pairs(offset_s)
        if len(times_s) < FEWEST_FIXES:
            raise InputError(f"Only {len(times_s)} fixes fall within the walk. Check the start time and its time zone.")
        residuals_m = np.abs(_robust(on_map, on_ground, np.ones(len(on_map)))[-1])
        fit = _fit_used(on_map, on_ground, residuals_m < max(3.5 * np.median(residuals_m), 0.5))
        some = np.flatnonzero(fit.used)[:: fit.used.sum() // 300 + 1]
        sd_rad, worth = _wander(times_s[some], on_map[some], on_ground[some])
        return replace(fit, heading_sd_deg=max(np.degrees(sd_rad), fit.heading_sd_deg), clock_offset_s=offset_s), worth

    def trials(self, offsets_s: np.ndarray, samples: int) -> _Trials:
        """Fits the fixes nearest to evenly spaced moments of the walk, for each offset."""
        moments_s = np.linspace(self.times_s[0], self.times_s[-1], samples)
        borders_s = (self.fix_times_s[1:] + self.fix_times_s[:-1]) / 2
        reach_s = max(self.interval_s, 5.0)
        trials = _Trials(np.full(len(offsets_s), np.inf), *np.zeros((2, len(offsets_s)), complex))
        for rows in np.array_split(np.arange(len(offsets_s)), len(offsets_s) * samples // 50_000 + 1):
            nearest = np.searchsorted(borders_s, moments_s + offsets_s[rows, None])
            times_s = self.fix_times_s[nearest] - offsets_s[rows, None]
            near = np.abs(times_s - moments_s) <= reach_s
            counted = near & (times_s >= moments_s[0]) & (times_s <= moments_s[-1])
            counted[:, 1:] &= (np.diff(nearest) > 0) | ~counted[:, :-1]
            enough = (near.mean(axis=1) >= 0.5) & (counted.sum(axis=1) >= FEWEST_FIXES)
            on_map = np.interp(times_s[enough], self.times_s, self.path)
            *found, _ = _robust(on_map, self.fixes[nearest[enough]], counted[enough])
            for column, values in zip(trials, found, strict=True):
                column[rows[enough]] = values[:, 0]
        return trials


def _robust(on_map: np.ndarray, on_ground: np.ndarray, counted: np.ndarray) -> tuple[np.ndarray, ...]:
    """Misfit, turn, shift and residuals under Student's t with 2 degrees of freedom, by reweighting."""
    weights = shares = counted / counted.sum(axis=-1, keepdims=True)
    for _ in range(8):
        pose = fit_level(on_map, on_ground, weights)
        residuals = on_ground - pose(on_map)
        squares = residuals.real**2 + residuals.imag**2
        variance = np.average(squares, axis=-1, weights=weights, keepdims=True) + LEAST_SD_M**2
        weights = shares / (1 + squares / variance)
    misfit = np.log(variance) + 2 * np.sum(shares * np.log1p(squares / variance), axis=-1, keepdims=True)
    return misfit, pose.turn, pose.shift, residuals


def _wander(times_s: np.ndarray, on_map: np.ndarray, on_ground: np.ndarray) -> tuple[float, float]:
    """The heading's deviation in radians, and the number of independent residuals.

    A receiver's error is part jitter and part slow wander, and a fit swallows much of the wander. So the two are told
    apart by restricted maximum likelihood, which allows for that.
    """
    lever = on_map - on_map.mean()
    if np.linalg.norm(lever) < LEAST_SD_M:
        return np.pi, 1.0
    count, design = len(times_s), np.column_stack([np.ones(len(times_s)), lever / np.linalg.norm(lever)])
    lasting = np.exp(-np.abs(times_s - times_s[:, None]) / WANDER_S)
    left_over = np.eye(count) - design @ np.linalg.pinv(design)
    guesses = []
    for jitter in (1, 0.8, 0.5, 0.2, 0.1, 0.03, 0.01, 0.001):
        correlation = jitter * np.eye(count) + (1 - jitter) * lasting
        root = np.linalg.cholesky(correlation)
        white = np.linalg.solve(root, np.column_stack([design, on_ground - on_ground.mean()]))
        pivots = np.abs(np.diag(np.linalg.qr(white, mode="r"))) ** 2
        variance = pivots[2] / (count - 2) + 1e-12
        cost = (count - 2) * np.log(variance) + 2 * np.log(np.diag(root)).sum() + np.log(pivots[:2]).sum()
        turn_variance = variance / 2 * np.vdot(lever, correlation @ lever).real / np.vdot(lever, lever).real ** 2
        seen = left_over @ correlation
        guesses.append((cost, turn_variance, np.trace(seen).real ** 2 / np.sum(seen * seen.T).real))
    costs, turn_variances, worths = np.transpose(guesses)
    belief = np.exp(costs.min() - costs)
    return np.sqrt(np.average(turn_variances, weights=belief)), np.average(worths, weights=belief)


def _find_offset(walk: _Walk) -> tuple[float, float]:
    """The clock offset, and the deviation in radians that doubt about it adds to the heading."""
    duration_s = np.ptp(walk.times_s)
    step_s = max(duration_s / 200, 0.5)
    # Wherever the walk's middle, or a moment a quarter before or after it, has a fix near.
    middles = np.unique(np.rint((walk.fix_times_s - walk.times_s[0] - duration_s / 2) / step_s))
    reach = int(min(max(duration_s / 4, walk.interval_s), 600) / step_s)
    stretches = np.split(middles, np.flatnonzero(np.diff(middles) > 2 * reach) + 1)
    offsets_s = step_s * np.concatenate([np.arange(part[0] - reach, part[-1] + reach + 1) for part in stretches])
    rough = walk.trials(offsets_s, 24).misfit
    offsets_s = offsets_s[np.argsort(rough, kind="stable")[:1500]]
    trials = walk.trials(offsets_s, 200)
    if not np.isfinite(trials.misfit).any():
        raise InputError(
            f"No part of the track has fixes for half of the walk's {duration_s:.0f} s. Is it this walk's track?"
        )
    finer_s = offsets_s[np.argmin(trials.misfit)] + np.linspace(-1, 1, 41) * step_s
    best_s = float(finer_s[np.argmin(walk.trials(finer_s, 1000).misfit)])
    fit, worth = walk.fit(best_s)
    excess = trials.misfit - trials.misfit.min()
    rivals = excess < 0.3 + 8 / worth

    # A recording that keeps UTC, or a track just as long as the walk, needs only the shapes' consent.
    together = abs(np.ptp(walk.fix_times_s) - duration_s) <= walk.interval_s + 0.01
    for plain_s in [0.0, *([walk.fix_times_s[0] - walk.times_s[0]] if together else [])]:
        if np.any(np.abs(offsets_s[rivals] - plain_s) <= step_s):
            return float(plain_s), 0.0

    corners = walk.path[:: len(walk.path) // 50 + 1]
    placed = fit.ground_centre + fit.turn * (corners - fit.map_centre)
    apart_m = np.abs(trials.turn[rivals, None] * corners + trials.shift[rivals, None] - placed).mean(axis=1)
    if fit.rms_m <= WORST_MISFIT_M and apart_m.max() > 2 + 3 * fit.rms_m:
        raise InputError(
            f"The walk fits the track about as well at times {abs(offsets_s[rivals][apart_m.argmax()] - best_s):.0f} s "
            f"apart, which put it {apart_m.max():.0f} m apart. Give the time of the first frame with --gpx-start."
        )
    turns_rad = np.angle(trials.turn[rivals] / fit.turn)
    return best_s, float(np.sqrt(np.average(turns_rad**2, weights=np.exp(-worth * excess[rivals] / 2))))
