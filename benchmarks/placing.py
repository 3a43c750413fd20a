"""Placing a map by a satellite track whose clock is unknown: simulated paths, and simulated errors under canopy."""

import numpy as np
from common import table
from scipy.signal import lfilter

from stemline.core.errors import InputError
from stemline.forest.placing import fit_track

TRIALS = 40
# Seconds of walk, and its turning in radians a second, given the time and a random generator.
SHAPES = {
    "40 m circle": (40, lambda t, rng: np.full(len(t), 2 * np.pi / 40)),
    "100 m straight": (100, lambda t, rng: 0 * t),
    "150 m winding": (150, lambda t, rng: np.repeat(rng.normal(0, 0.1, len(t)), 100)[: len(t)]),
    "500 m circle": (500, lambda t, rng: np.full(len(t), 2 * np.pi / 500)),
    "500 m winding": (500, lambda t, rng: np.repeat(rng.normal(0, 0.1, len(t)), 100)[: len(t)]),
    "600 m of strips": (600, lambda t, rng: (t % 100 > 80) * np.pi / 20 * (-1) ** (t // 100)),
}


def outing(rng, shape, wander_m):
    """The walk at 10 Hz on the map, its true places, and a 1 Hz track with ten minutes of strolling at each end."""
    seconds, turning = SHAPES[shape]
    times = np.arange(10 * seconds) / 10
    stroll = np.repeat(rng.normal(0, 0.08, (2, 60)), 100, axis=1)
    turns = np.concatenate([stroll[0], turning(times, rng), stroll[1]])
    speeds = np.repeat(rng.normal(1, 0.15, len(turns)), 50)[: len(turns)]
    speeds[5800:6000] = speeds[-6000:-5800] = 0  # to start and stop the camera
    ground = np.cumsum(speeds * np.exp(1j * (np.cumsum(turns) / 10 + rng.uniform(0, 7)))) / 10
    true, fixes = ground[6000:-6000], ground[::10]
    white, slow, wild = rng.normal(size=(3, len(fixes), 2)) @ [1, 1j]
    keep = np.exp(-1 / rng.uniform(20, 120))
    fixes = fixes + wander_m * (0.3 * white + lfilter([np.sqrt(1 - keep**2)], [1, -keep], slow))
    fixes += 30 * wild * (rng.random(len(fixes)) < 0.03)
    logged = np.repeat(rng.random(len(fixes)) > 0.1, 15)[: len(fixes)]
    on_map = (true - true[0]) * np.exp(1j * rng.uniform(0, 7))
    return times, on_map, true, 1.8e9 + np.flatnonzero(logged), fixes[logged]


def main():
    rows = []
    for shape in SHAPES:
        for wander_m in (1, 4):
            for offset_s in (None, 1.8e9 + 600):
                rng, errors = np.random.default_rng(wander_m), []
                for _ in range(TRIALS):
                    times, on_map, true, fix_times, fixes = outing(rng, shape, wander_m)
                    try:
                        fit = fit_track(times, on_map, fix_times, fixes, offset_s)
                    except InputError:
                        continue
                    off_m = np.abs(fit.ground_centre + fit.turn * (on_map - fit.map_centre) - true).mean()
                    off_deg = abs(np.angle(fit.turn * on_map[100] / (true[100] - true[0]), deg=True))
                    errors.append((off_m, off_deg, off_deg < 2 * fit.heading_sd_deg))
                row = [shape, wander_m, "given" if offset_s else "found", f"{len(errors)}/{TRIALS}"]
                if errors:
                    off_m, off_deg, within = np.transpose(errors)
                    row += [
                        f"{np.median(off_m):.1f}",
                        f"{off_m.max():.1f}",
                        f"{off_deg.max():.1f}",
                        f"{within.mean():.0%}",
                    ]
                rows.append(row + [""] * (8 - len(row)))
    header = ["walk", "wander m", "clock", "placed", "median m", "worst m", "worst degrees", "within 2 deviations"]
    table("Placing by a track (simulated)", header, rows)


if __name__ == "__main__":
    main()
