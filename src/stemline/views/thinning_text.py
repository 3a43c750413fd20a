"""A thinning in words."""

import numpy as np

from stemline.forest.stand_table import totals
from stemline.forest.thinning import CUT, SHOWN, Outcome, Thinning
from stemline.views.stand_text import Units, figures, figures_header, ground_text


def thinning_text(thinning: Thinning, units: Units) -> str:
    """Each plot before and after, and how near it came."""
    stands = thinning.before, thinning.before.without(thinning.marks != CUT), thinning.after
    blocks = []
    for outcome, *rows in zip(thinning.outcomes, *map(totals, stands), strict=True):
        table = [f"{figures(row, units)}  {name}" for row, name in zip(rows, ("before", "cut", "after"), strict=True)]
        blocks.append(
            "\n".join([ground_text(rows[0], units), figures_header(units), *table, verdict(thinning, outcome, units)])
        )
    if shown := sum(reason.startswith(SHOWN) for reason in thinning.reasons):
        blocks.append(f"{shown} trees keep the mark that they were shown with during the survey.")
    if beyond := np.sum((thinning.marks == CUT) & ~thinning.before.inside):
        blocks[-1] += f" {beyond} of those to cut stand outside this area, and are not in its figures."
    return "\n\n".join(blocks)


def shortfalls(thinning: Thinning, units: Units) -> list[str]:
    """For each plot where the prescription could not be met, how near it got."""
    return [
        (f"Plot {outcome.plot}: " if outcome.plot else "") + verdict(thinning, outcome, units)
        for outcome in thinning.outcomes
        if outcome.verdict != "met" or outcome.too_close
    ]


def verdict(thinning: Thinning, outcome: Outcome, units: Units) -> str:
    rules, sentences = thinning.prescription, []

    def amount(value: float) -> str:
        return units(value, rules.target_kind, ".2f" if rules.target_kind == "m2_ha" else ".1f")

    if (target := rules.target) is not None:
        gap = f"{amount(outcome.after)} stay, {amount(abs(outcome.after - target))}"
        if outcome.verdict == "met":
            sentences.append(f"The target of {amount(target)} is met to within a tree: {gap} above it.")
        elif outcome.verdict == "above":
            held = "; ".join(f"{amount(value)}, {reason}" for reason, value in outcome.held.items())
            sentences.append(f"The target of {amount(target)} cannot be met: {gap} above it. Not to be cut: {held}.")
        else:
            cause = "The stand was under it already." if outcome.before < target else "Too many cuts were shown."
            sentences.append(f"The target of {amount(target)} cannot be met: {gap} under it. {cause}")
    if outcome.too_close:
        sentences.append(
            f"{outcome.too_close} trees stay within {units(rules.spacing_m, 'm', '.4g')} of another, because the "
            "target or another rule keeps them."
        )
    elif rules.spacing_m:
        sentences.append(f"The trees that stay are at least {units(rules.spacing_m, 'm', '.4g')} apart.")
    return " ".join(sentences)
