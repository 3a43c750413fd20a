"""From a GPX track or a file of control points to a survey's placement.json."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from stemline.core.errors import InputError
from stemline.forest.placing import Fit, fit_points, fit_track
from stemline.forest.tree_list import TreeList
from stemline.io.control_points import ControlPoints, read_control_points
from stemline.io.earth import Placement, gis, level_plane
from stemline.io.files import read_versioned, write_versioned
from stemline.io.gpx import read_gpx
from stemline.io.sequences import Walked

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Placed:
    """`fit` says where the placement came from and how well it fitted."""

    placement: Placement
    fit: dict[str, Any]

    @staticmethod
    def read(path: Path) -> "Placed":
        return read_versioned(
            path, FORMAT_VERSION, lambda held: Placed(Placement(**held["placement"]), {**held["fit"]})
        )

    def write(self, path: Path) -> None:
        write_versioned(path, FORMAT_VERSION, {"placement": self.placement.model_dump(), "fit": self.fit})


@dataclass(frozen=True)
class SatelliteTrack:
    path: Path
    times_s: np.ndarray
    degrees: np.ndarray
    start_s: float | None  # of the recording, on the track's clock


Evidence = SatelliteTrack | ControlPoints


def read_evidence(gpx: Path | None, gpx_start: str | None, control: Path | None, crs: str | None) -> Evidence | None:
    if gpx and control:
        raise InputError("Give --gpx or --control, not both. Control points are the more exact.")
    if gpx_start is not None and not gpx:
        raise InputError("--gpx-start needs the track too. Add --gpx FILE.")
    if gpx or control:
        gis("pyproj")
    if not gpx:
        return read_control_points(control, crs) if control else None
    return SatelliteTrack(gpx, *read_gpx(gpx), None if gpx_start is None else _seconds(gpx_start))


def place(evidence: Evidence, trees: TreeList, walks: list[Walked], scale: float = 1) -> Placed:
    """The fit is of the map enlarged by `scale`, but its result is in the frame of `trees`, and holds at any scale."""
    plane = level_plane(evidence.degrees)
    ground = plane.as_metres(evidence.degrees) @ [1, 1j]
    on_map = evidence.on_map(trees) @ [scale, scale * 1j] if isinstance(evidence, ControlPoints) else None
    try:
        if isinstance(evidence, SatelliteTrack):
            fit, details = _by_track(evidence, ground, walks, scale)
        else:
            fit, details = _by_points(evidence, on_map, ground)
    except InputError as error:
        raise InputError(f"{evidence.path} does not place the map. {error}") from None
    there, here = (np.array([centre.real, centre.imag]) for centre in (fit.ground_centre, fit.map_centre / scale))
    figures = {
        "file": evidence.path.name,
        "used": int(fit.used.sum()),
        "left_out": int((~fit.used).sum()),
        "rms_m": round(fit.rms_m, 3),
        "worst_m": round(fit.residuals_m[fit.used].max(), 3),
        "heading_sd_deg": round(fit.heading_sd_deg, 3),
    }
    return Placed(plane.moved(there, here, float(np.angle(fit.turn, deg=True))), figures | details)


def describe_fit(fit: dict[str, Any]) -> str:
    kind = "control points" if "points" in fit else "fixes"
    text = (
        f"Placed on the earth by {fit['used']} {kind} of {fit['file']}: residuals {fit['rms_m']:.2f} m RMS and "
        f"{fit['worst_m']:.2f} m at worst, heading good to {fit['heading_sd_deg']:.1f} degrees (one deviation)."
    )
    if "walk_began" in fit:
        return f"{text} The walk began at {fit['walk_began']}; {fit['left_out']} stray fixes were left out."
    strays = [f"{point['name']} ({point['residual_m']:.1f} m off)" for point in fit["points"] if not point["used"]]
    return text + (f" Left out, as the others contradict them: {', '.join(strays)}." if strays else "")


def _by_points(points: ControlPoints, on_map: Any, ground: np.ndarray) -> tuple[Fit, dict[str, Any]]:
    fit = fit_points(on_map, ground)
    each = zip(points.names, fit.residuals_m.round(3).tolist(), fit.used.tolist(), strict=True)
    return fit, {"points": [{"name": name, "residual_m": off_m, "used": used} for name, off_m, used in each]}


def _by_track(
    track: SatelliteTrack, fixes: np.ndarray, walks: list[Walked], scale: float
) -> tuple[Fit, dict[str, Any]]:
    """Joined walks each have their own clock, so the one that fits best places all. A start time is the first's."""
    fits, faults = [], []
    for walk in walks if track.start_s is None else walks[:1]:
        offset_s = None if track.start_s is None else track.start_s - walk.times_s[0]
        try:
            fit = fit_track(walk.times_s, walk.xy_m @ [scale, scale * 1j], track.times_s, fixes, offset_s)
            fits.append((fit, walk.times_s[0] + fit.clock_offset_s))
        except InputError as error:
            faults.append(error)
    if not fits:
        raise faults[0]
    fit, began_s = min(fits, key=lambda pair: pair[0].heading_sd_deg)
    return fit, {"walk_began": datetime.fromtimestamp(round(began_s), UTC).isoformat()}


def _seconds(text: str) -> float:
    try:
        if (moment := datetime.fromisoformat(text.strip())).tzinfo:
            return moment.timestamp()
    except ValueError:
        pass
    raise InputError(
        f"--gpx-start {text}: give the date, time and zone, as in 2026-05-03T09:14:20Z or 2026-05-03T11:14:20+02:00."
    )
