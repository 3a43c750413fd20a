"""A survey's results in a few lines."""

from typing import TYPE_CHECKING

import numpy as np

from stemline.forest.tape import FEWEST_TREES
from stemline.jobs.placing import describe_fit
from stemline.views.stand_text import Units, ground_text
from stemline.views.thinning_text import thinning_text

if TYPE_CHECKING:
    from stemline.jobs.recompute import Report


def summary(report: "Report") -> list[str]:
    trees, units = report.trees[~report.trees.removed], Units(report.options.imperial)
    counts = {"taped": trees.taped.sum(), "dead": trees.dead.sum()}
    lines = [
        f"Trees: {len(trees)}. Measured: {np.isfinite(trees.dbh_cm).sum()}."
        + "".join(f" {name.capitalize()}: {count}." for name, count in counts.items() if count)
        + (f" Removed: {report.trees.removed.sum()} more." if report.trees.removed.any() else "")
    ]
    for total in (row for row in report.rows if row.group == "total"):
        imputed = f", {total.imputed_trees} with an imputed diameter" * bool(total.imputed_trees)
        lines += [
            ground_text(total, units),
            f"Live trees inside that area: {total.trees} of the {len(trees)}{imputed}. That is "
            f"{units(total.stems_per_ha, 'per_ha', '.0f')}, basal area {units(total.basal_area_m2_ha, 'm2_ha')} "
            f"(95%: {units.number(total.basal_area_low_m2_ha, 'm2_ha')} to "
            f"{units.number(total.basal_area_high_m2_ha, 'm2_ha')}).",
        ]
    lines += checks(report)
    if report.thinning:
        lines.append(f"\nThinning. {thinning_text(report.thinning, units)}\n")
    return lines


def checks(report: "Report") -> list[str]:
    """Against the tape, and against the earth."""
    return _tape_lines(report) + ([describe_fit(report.placed.fit)] if report.placed else [])


def _tape_lines(report: "Report") -> list[str]:
    if (tape := report.tape) is None:
        wanted = f"To check the scale, tape {FEWEST_TREES} or more of the measured trees; their ratios must agree."
        return [wanted] if report.trees.taped.any() and np.any(report.trees.dbh_sd_cm > 0) else []
    if report.options.tape_scale:
        verdict = "Diameters, positions and area are multiplied by that."
    elif tape.low <= 1 <= tape.high:
        verdict = "The scale holds."
    else:
        verdict = "The scale is off; --tape-scale corrects it."
    strays = ", ".join(report.trees.tree_id[tape.blunders])
    return [
        f"Taped over measured diameter, on {tape.trees} trees: {tape.ratio:.3f} (95%: {tape.low:.3f} to "
        f"{tape.high:.3f}). {verdict}" + (f" Check the taped diameter of tree {strays}: it is far off." * bool(strays))
    ]
