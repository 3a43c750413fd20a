"""Units as foresters write them."""

import re
from functools import cache
from typing import NamedTuple

from stemline.core.errors import InputError

INCH_CM, FOOT_M, ACRE_HA = 2.54, 0.3048, 0.40468564224
SPELLINGS = {
    "mm": "millimetre millimetres millimeter millimeters",
    "cm": "centimetre centimetres centimeter centimeters",
    "m": "metre metres meter meters",
    "in": "inch inches ins",
    "ft": "foot feet",
    "deg": "degree degrees",
    "m2": "sqm",
    "ft2": "sqft",
    "ha": "hectare hectares",
    "ac": "acre acres",
}
SYMBOLS = {word: symbol for symbol, words in SPELLINGS.items() for word in (symbol, *words.split())}

# What one of each unit is in the unit that the table's name ends in.
DIAMETER_CM = {"cm": 1.0, "mm": 0.1, "m": 100.0, "in": INCH_CM}
LENGTH_M = {"m": 1.0, "ft": FOOT_M}
AREA_M2 = {"ha": 1e4, "m2": 1.0, "ac": 1e4 * ACRE_HA, "ft2": FOOT_M**2}
COUNT_PER_HA = {"ha": 1.0, "ac": 1 / ACRE_HA}
STEMS_PER_HA = {f"/{unit}": size for unit, size in COUNT_PER_HA.items()}
BASAL_AREA_M2_HA = {"m2/ha": 1.0, "ft2/ac": FOOT_M**2 / ACRE_HA}

# A metric name's ending, the imperial one, and what one of the latter is in the former. Longer endings come first.
IMPERIAL_ENDINGS = (
    ("_m2_ha", "_ft2_ac", BASAL_AREA_M2_HA["ft2/ac"]),
    ("_per_ha", "_per_ac", COUNT_PER_HA["ac"]),
    ("_ha", "_ac", ACRE_HA),
    ("_cm", "_in", INCH_CM),
    ("_m", "_ft", FOOT_M),
)


class Named(NamedTuple):
    name: str
    size: float  # of its unit, in the metric one


@cache
def in_system(metric_name: str, imperial: bool) -> Named:
    """`dbh_cm` is `dbh_in`, of size 2.54."""
    for metric, ending, size in IMPERIAL_ENDINGS if imperial else ():
        if metric_name.endswith(metric):
            return Named(metric_name.removesuffix(metric) + ending, size)
    return Named(metric_name, 1.0)


def symbol(unit: str) -> str:
    parts = re.sub(r"[\s^]", "", unit.lower().replace("²", "2")).split("/")
    return "/".join(SYMBOLS.get(part, part) for part in parts)


def quantity(text: str, units: dict[str, float], option: str) -> float:
    """A number and its unit, as in `0.25ha` or `7,5 cm`. `10,000` could be either of two numbers."""
    parts = re.fullmatch(r"\s*(?![1-9]\d*,\d{3}\D)(\d{1,12}(?:[.,]\d+)?|\.\d+)(.*)", text)
    if not parts or symbol(parts[2]) not in units:
        examples = " or ".join(f"20{unit}" for unit in units)
        raise InputError(f"{option} {text}: give a plain number and its unit, such as {examples}.")
    return float(parts[1].replace(",", ".")) * units[symbol(parts[2])]
