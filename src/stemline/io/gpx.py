"""GPX tracks."""

from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from stemline.core.errors import InputError
from stemline.io.files import MALFORMED, require_file

LARGEST_MB = 200
MOST_FIXES = 500_000


def read_gpx(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Seconds since 1970 and (N, 2) longitude and latitude of every timed track point, in order of time."""
    rows, untimed = [], 0
    try:
        for _, element in ElementTree.iterparse(require_file(path, LARGEST_MB)):
            if element.tag.rpartition("}")[2] == "trkpt":
                if not (time := (element.findtext("{*}time") or "").strip()):
                    untimed += 1
                elif element.findtext("{*}fix") != "none":
                    rows.append(_fix(path, element, time))
                element.clear()
            if len(rows) > MOST_FIXES:
                raise InputError(f"{path} has over {MOST_FIXES:,} fixes. Export only the day of the walk.")
    except InputError:
        raise
    except (ElementTree.ParseError, *MALFORMED) as error:
        raise InputError(f"{path} is no valid GPX ({error}). Export the track again, as GPX.") from None
    if not rows:
        lack = "track points have no times" if untimed else "points, if any, are no recorded track"
        raise InputError(f"{path}: its {lack}. Export the track as it was logged, or use control points.")
    fixes = np.array(rows)
    fixes = fixes[np.unique(fixes[:, 0], return_index=True)[1]]
    return fixes[:, 0], fixes[:, 1:]


def _fix(path: Path, point: ElementTree.Element, time: str) -> tuple[float, float, float]:
    try:
        moment = datetime.fromisoformat(time)
        longitude, latitude = (float(point.get(name, "").replace(",", ".")) for name in ("lon", "lat"))
        if abs(longitude) <= 180 and abs(latitude) <= 90:
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), longitude, latitude
    except ValueError:
        pass
    raise InputError(
        f"{path}: the point at {time[:40]!r} needs an ISO time, and lat and lon in degrees. Mend or remove it."
    )
