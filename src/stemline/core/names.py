"""Names of settings: how they may be spelt, the units they end in, and which one was meant."""

import difflib
from collections.abc import Collection

# Longer endings come first.
UNITS = {
    "_px_s": "pixels a second",
    "_m_s": "metres a second",
    "_per_ha": "on a hectare",
    "mm_per_px": "millimetres a pixel",
    "_mm": "millimetres",
    "_cm": "centimetres",
    "_m": "metres",
    "_in": "inches",
    "_ft": "feet",
    "_px": "pixels",
    "_deg": "degrees",
    "_rad": "radians",
    "_ms": "milliseconds",
    "_s": "seconds",
    "_hz": "hertz",
}


def plain(name: str) -> str:
    """`--Min-DBH-cm` is `min_dbh_cm`."""
    return name.lower().replace("-", "_").replace(" ", "_").strip("_")


def unit_of(name: str) -> str | None:
    return next((unit for ending, unit in UNITS.items() if name.endswith(ending)), None)


def without_unit(name: str) -> str:
    return next((name.removesuffix(ending) for ending in UNITS if name.endswith(ending)), name)


def suggestion(name: str, known: Collection[str]) -> str:
    """A sentence with the nearest name. One that differs only in its unit is nearest, and the value must change too."""
    name = plain(name)[:100]
    namesakes = [one for one in known if without_unit(one) == without_unit(name)]
    (nearest,) = difflib.get_close_matches(name, namesakes or known, 1, 0)
    unit = unit_of(nearest)
    return f"The nearest name is {nearest}{f', which is in {unit}' if unit and unit != unit_of(name) else ''}."
