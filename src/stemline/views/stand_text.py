"""Stand tables in words."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby

from stemline.forest.stand_table import StandRow
from stemline.io.units import in_system

UNIT_NAMES = {"per_ha": "stems/ha", "per_ac": "stems/ac", "m2_ha": "m2/ha", "ft2_ac": "ft2/ac"}


class Units:
    """Writes metric values in either system. A kind is the ending of a metric name: cm, ha, per_ha or m2_ha."""

    def __init__(self, imperial: bool = False) -> None:
        self._imperial = imperial

    def name(self, kind: str) -> str:
        ending = in_system(f"_{kind}", self._imperial).name[1:]
        return UNIT_NAMES.get(ending, ending)

    def number(self, value: float, kind: str, form: str = ".1f") -> str:
        return "-" if math.isnan(value) else format(value / in_system(f"_{kind}", self._imperial).size, form)

    def __call__(self, value: float, kind: str, form: str = ".1f") -> str:
        return f"{self.number(value, kind, form)} {self.name(kind)}"


def stand_text(rows: Sequence[StandRow], left_out: Mapping[str, int], min_dbh_cm: float, units: Units) -> str:
    blocks = [_plot_text(list(plot), units) for _, plot in groupby(rows, key=lambda row: row.plot)]
    lines = [f"Stems from {units(min_dbh_cm, 'cm', '.4g')} count."] if min_dbh_cm else []
    if causes := [f"{count} {cause.replace('_', ' ')}" for cause, count in left_out.items() if count]:
        lines.append(f"Rows left out: {', '.join(causes)}.")
    return "\n\n".join(filter(None, [*blocks, " ".join(lines)]))


def ground_text(total: StandRow, units: Units) -> str:
    plot = f"Plot {total.plot}. " if total.plot else ""
    size = "" if math.isnan(total.area_ha) else f"{units(total.area_ha, 'ha', '.4f')}, "
    text = f"{plot}Area: {size}{total.area_source}."
    if total.seen_percent < 99.95:
        text += f" Only {total.seen_percent:.1f}% of it was seen, and that part stands for the rest."
    return text


def figures_header(units: Units) -> str:
    return f"{'trees':>7}{'imputed':>9}{units.name('per_ha'):>10}{units.name('m2_ha'):>9}{'QMD ' + units.name('cm'):>8}"


def figures(row: StandRow, units: Units) -> str:
    return (
        f"{row.trees:>7}{row.imputed_trees or '':>9}{units.number(row.stems_per_ha, 'per_ha'):>10}"
        f"{units.number(row.basal_area_m2_ha, 'm2_ha', '.2f'):>9}{units.number(row.qmd_cm, 'cm'):>8}"
    )


def _plot_text(rows: list[StandRow], units: Units) -> str:
    total = rows[0]
    lines = [ground_text(total, units), figures_header(units)]
    for row in rows:  # names come last, where their width cannot upset the columns
        span = f"{units.number(row.dbh_from_cm, 'cm', 'g')} to under {units(row.dbh_under_cm, 'cm', 'g')}"
        name = {"total": "all live trees", "class": f"  {span}", "species": f"  {row.species}", "dead": "dead trees"}
        lines.append(f"{figures(row, units)}  {name[row.group]}")
    if not total.trees:
        return "\n".join(lines)
    doubts = [
        f"{units.number(low, kind)} to {units(high, kind)}"
        for low, high, kind in (
            (total.basal_area_low_m2_ha, total.basal_area_high_m2_ha, "m2_ha"),
            (total.stems_low_per_ha, total.stems_high_per_ha, "per_ha"),
        )
        if high > low
    ]
    interval = f" 95% interval on this ground: {', '.join(doubts)}." if doubts else ""
    lines.append(f"{total.measured_percent:.0f}% of the basal area was measured.{interval}")
    lines.append(f"Sampling error, if it is to speak for the stand around it: {total.sampling_error_percent:.0f}%.")
    return "\n".join(lines)
