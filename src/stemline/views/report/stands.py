"""The stand tables of a survey's report, each with its chart of diameter classes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from stemline.forest.stand import Area, Stand, lay_out
from stemline.forest.stand_table import StandRow, totals
from stemline.forest.thinning import CUT, Thinning
from stemline.forest.tree_list import TreeList
from stemline.io.units import in_system
from stemline.views.report.bars import Series, bar_chart
from stemline.views.stand_text import Units, ground_text
from stemline.views.thinning_text import verdict

MOST_TICKS = 20


class Stands:
    """`tabulate` gives the rows of stand.csv, so that the classes are the same."""

    def __init__(self, tabulate: Callable[[Stand], list[StandRow]], imperial: bool) -> None:
        self._tabulate, self._units = tabulate, Units(imperial)
        self._per_area = in_system("_per_ha", imperial).size, self._units.name("per_ha").capitalize()

    def plots(self, stand: Stand) -> Iterator[dict[str, Any]]:
        imputed = stand.diameters.imputed
        parts = map(self._by_plot, (stand, stand.without(imputed), stand.without(~imputed)))
        for (total, *rest), *sources in zip(*parts, strict=True):
            rows = [(self._name(row), row, False) for row in rest if row.group != "dead"]
            rows += [("All live trees", total, True), *(("Dead", row, False) for row in rest if row.group == "dead")]
            text = ground_text(total, self._units)
            if total.trees:
                text += (
                    f" {total.measured_percent:.0f}% of the basal area was measured. The 95% interval holds for this "
                    f"ground; to speak for the stand around it, allow a sampling error of "
                    f"{total.sampling_error_percent:.0f}%."
                )
            chart = self._chart(dict(zip(("measured", "imputed"), sources, strict=True)), *self._per_area)
            yield {"total": total, "rows": rows, "text": text, "chart": chart}

    def thinned(self, thinning: Thinning) -> Iterator[dict[str, Any]]:
        cut = thinning.before.without(thinning.marks != CUT)
        parts = totals(thinning.before), self._by_plot(cut), self._by_plot(thinning.after)
        for outcome, before, gone, left in zip(thinning.outcomes, *parts, strict=True):
            yield {
                "name": outcome.plot,
                "verdict": verdict(thinning, outcome, self._units),
                "rows": [("Before", before, False), ("Cut", gone[0], False), ("After", left[0], True)],
                "text": f"{ground_text(before, self._units)} A whole bar is the stand before, and its blue part after.",
                "chart": self._chart({"leave": left, "cut": gone}, *self._per_area),
            }

    def tally(self, dbh_cm: np.ndarray) -> dict[str, Any] | None:
        """Numbers of trees, for a survey with no area: on one hectare they are its stems per hectare."""
        trees = TreeList.from_columns(len(dbh_cm), dbh_cm=dbh_cm)
        return self._chart({"measured": self._tabulate(lay_out(trees, Area(size_m2=1e4)))}, 1, "Trees")

    def _by_plot(self, stand: Stand) -> list[list[StandRow]]:
        plots = defaultdict(list)
        for row in self._tabulate(stand):
            plots[row.plot].append(row)
        return list(plots.values())

    def _name(self, row: StandRow) -> str:
        return f"Species: {row.species}" if row.group == "species" else self._span(row.dbh_from_cm, row.dbh_under_cm)

    def _span(self, from_cm: float, under_cm: float) -> str:
        return f"{self._units.number(from_cm, 'cm', 'g')} to under {self._units(under_cm, 'cm', 'g')}"

    def _chart(self, tables: dict[str, Sequence[StandRow]], size: float, title: str) -> dict[str, Any] | None:
        classes = [(part, row) for part, rows in enumerate(tables.values()) for row in rows if row.group == "class"]
        if not classes:
            return None
        width_cm = classes[0][1].dbh_under_cm - classes[0][1].dbh_from_cm
        places = [round(row.dbh_from_cm / width_cm) for _, row in classes]
        first = max(min(places) - 1, 0)
        edges_cm = width_cm * np.arange(first, max(places) + 3)
        heights = np.zeros((len(tables), len(edges_cm) - 1))
        for (part, row), place in zip(classes, places, strict=True):
            heights[part, place - first] = row.stems_per_ha / size
        return bar_chart(
            edges_cm,
            [Series(name, name, values) for name, values in zip(tables, heights, strict=True)],
            [(edge, self._units.number(edge, "cm", "g")) for edge in edges_cm[:: len(edges_cm) // MOST_TICKS + 1]],
            [self._span(edge, edge + width_cm) for edge in edges_cm[:-1]],
            (f"Diameter at breast height, {self._units.name('cm')}", title),
        )
