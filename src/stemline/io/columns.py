"""What the columns of a tree list are called, and the units that their names give."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from stemline.core.errors import InputError
from stemline.io.tables import words
from stemline.io.units import AREA_M2, COUNT_PER_HA, DIAMETER_CM, LENGTH_M, SYMBOLS

POSITION_UNITS = (*LENGTH_M, "deg")
# Each role's names, best first, without spaces or punctuation, and the units that may follow them.
ROLES: dict[str, tuple[str, tuple[str, ...]]] = {
    "id": ("treeid tree treeno treenumber treenum treenr tag tagno stemid id no nr number baum arbre arbol", ()),
    "dbh": ("dbh diameter diameteratbreastheight diam dia bhd dap dhp d13 d130 d durchmesser", (*DIAMETER_CM,)),
    "girth": ("gbh cbh girth circumference", (*DIAMETER_CM,)),
    "taped": ("tapeddbh", (*DIAMETER_CM,)),
    "sd": ("dbhsd", (*DIAMETER_CM,)),
    "rough": ("roughdbh", (*DIAMETER_CM,)),
    "x": ("x xrel xcoord xpos easting east utmeast utmx longitude lon long lng", POSITION_UNITS),
    "y": ("y yrel ycoord ypos northing north utmnorth utmy latitude lat", POSITION_UNITS),
    "species": (
        "species speciesname scientificname commonname treespecies speciescode spcd spp sp baumart essence especie",
        (),
    ),
    "plot": ("plot plotid plotno plotnumber plotnum plotnr plotname plotcode transect subplot parcela placette", ()),
    "area": ("plotarea plotsize area", (*AREA_M2,)),
    "expansion": (
        "expansionfactor expansion expfactor expfac expf ef tpa tpaunadj tph trees stems n",
        (*COUNT_PER_HA,),
    ),
    "count": ("count treecount stemcount tally frequency", ()),
    "dead": ("dead deadyn isdead snag tot mort muerto morta", ()),
    "alive": ("alive live isalive living", ()),
    "status": ("status treestatus statuscd livedead condition", ()),
}
IMPLIED_UNITS = {
    **dict.fromkeys(("longitude", "lon", "long", "lng", "latitude", "lat"), "deg"),
    **dict.fromkeys(("utmeast", "utmx", "utmnorth", "utmy"), "m"),
    **{"tpa": "ac", "tpaunadj": "ac", "tph": "ha"},
}
FILLERS = ("in", "per", "trees", "stems")  # between a name and its unit
NEED_A_UNIT = ("trees", "stems", "n")  # to be an expansion factor
# Plot 1 of one of these is not plot 1 of another.
ABOVE_PLOTS = ("stand", "standid", "site", "compartment", "block", "stratum", "strata", "year", "invyr", "census")


class Column(NamedTuple):
    place: int
    unit: str | None


def name_and_unit(cell: str, units: tuple[str, ...]) -> tuple[str, str | None]:
    """`Dead (y/n)` is dead, and `Expansion (trees per acre)` is expansion, in ac."""
    cell = re.sub(r"(?i)^(dbh|bhd|dap)(cm|mm|in)$", r"\1 \2", cell).replace("°", " deg")
    parts = words(re.sub(r"(?i)\bsq\W+", "sq", cell) if units else re.split(r"[(\[]", cell)[0])
    if len(parts) > 1 and SYMBOLS.get(parts[-1]) in units:
        return parts[0] + "".join(part for part in parts[1:-1] if part not in FILLERS), SYMBOLS[parts[-1]]
    name = "".join(parts)
    return name, IMPLIED_UNITS.get(name)


def candidates(header: list[str], role: str, chosen: Mapping[str, str]) -> list[Column]:
    """The columns that have the role's best name. `chosen` names columns by role; an empty name means none."""
    names, units = ROLES[role][0].split(), ROLES[role][1]
    read = [name_and_unit(cell, units) for cell in header]
    if role in chosen:
        places = [place for place, cell in enumerate(header) if chosen[role] and words(cell) == words(chosen[role])]
    else:
        taken = [words(name) for name in chosen.values()]
        ranks = {
            place: names.index(name)
            for place, (name, unit) in enumerate(read)
            if name in names and (unit or name not in NEED_A_UNIT) and words(header[place]) not in taken
        }
        places = [place for place, rank in ranks.items() if rank == min(ranks.values())]
    return [Column(place, read[place][1]) for place in places]


def find_columns(header: list[str], chosen: Mapping[str, str], source: object) -> dict[str, Column]:
    columns = {}
    for role in ROLES:
        found = candidates(header, role, chosen)
        if len(found) > 1:
            names = " and ".join(repr(header[column.place]) for column in found)
            raise InputError(f"{source} has both {names}. Rename one, or choose with --column {role}=NAME.")
        if found:
            columns[role] = found[0]
        elif chosen.get(role):
            raise InputError(f"{source} has no column {chosen[role]!r}. It has {', '.join(filter(None, header))}.")
    return columns
