"""Times as people type them."""

import re
from datetime import datetime, time, tzinfo
from zoneinfo import ZoneInfo

from stemline.core.errors import InputError


def parse_moment(option: str, text: str, zone: tzinfo | None = None) -> float:
    """Unix time. One that states no offset is local."""
    try:
        moment = datetime.fromisoformat(text.strip())
        if 1971 <= moment.year <= 2999:
            return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except ValueError:
        pass
    raise InputError(f"{option} {text[:40]!r} is not a date and time. Give it as 2027-03-01T06:00.")


def parse_shifts(text: str) -> list[time]:
    cells = [re.fullmatch(r"([01]?\d|2[0-4])(?::([0-5]\d))?", cell) for cell in re.split(r"[\s,;]+", text.strip(" ,;"))]
    if not all(cells):
        raise InputError(f"--shifts {text[:60]!r} are not times of day. Give each shift's start, as 06:00,14:00,22:00.")
    return [time(int(cell[1]) % 24, int(cell[2] or 0)) for cell in cells if cell]


def parse_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise InputError(f"--timezone {name[:60]!r} is not known here. Give a name such as Europe/Berlin.") from None
