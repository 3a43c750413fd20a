"""The simulated walks of the benchmarks, rendered once. No setting was chosen on them."""

from common import WORK

from stemline.jobs.simulation import write_walk
from stemline.simulate.settings import WalkSettings
from stemline.simulate.walk import Walk

WALKS = {
    "open": WalkSettings(seed=201, frames=300, stems_per_ha=300, slope=0.05, sun=1),
    "slope": WalkSettings(seed=202, frames=300, stems_per_ha=600, slope=0.3, shrubs=0.6, baseline_m=0.3, sway=1.5),
    "dense": WalkSettings(seed=203, frames=300, stems_per_ha=1000, shrubs=0.5, low_branches=0.7, wind_m=0.03),
    "mist": WalkSettings(seed=204, frames=300, stems_per_ha=700, baseline_m=0.075, mist=0.5, sun=0.1, noise_sd=4),
    "loop": WalkSettings(seed=205, frames=500, stems_per_ha=500, path="loop", lean_deg=3, exposure_swing=0.3),
}
LONG = WalkSettings(seed=206, frames=2000, rate_hz=6, speed_m_s=1.5, path="loop")


def walk(name):
    """The folder of a walk."""
    folder = WORK / "walks" / name
    if not (folder / "simulation.json").exists():
        write_walk(Walk(LONG if name == "long" else WALKS[name]), folder)
    return folder
