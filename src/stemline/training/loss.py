"""The loss of the dense head."""

import torch
from torch import Tensor
from torch.nn import functional

from stemline.detector.layout import ARTIFICIAL, CENTRE, LOG_WIDTH, OFFSET, SLOPE, TO_BASE, TO_TOP
from stemline.training.targets import ARTIFICIAL_WEIGHT, BEYOND, CENTRE_WEIGHT, EXACT, SHAPE_WEIGHT, TOP_KIND


def stem_loss(cells: Tensor, targets: Tensor) -> Tensor:
    """Quality focal loss on the centre line, plus L1 on what its cells say of their stem."""
    logits, wanted = cells[:, CENTRE], targets[:, CENTRE]
    surprise = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    focus = (logits.sigmoid() - wanted).abs() + 0.1
    weight = targets[:, SHAPE_WEIGHT]
    total = 0.6 * (surprise * focus * targets[:, CENTRE_WEIGHT]).sum()
    built, weight_built = cells[:, ARTIFICIAL], targets[:, ARTIFICIAL_WEIGHT]
    surprise = functional.binary_cross_entropy_with_logits(built, targets[:, ARTIFICIAL], reduction="none")
    total = total + 0.15 * (surprise * weight_built).sum()

    error = cells - targets[:, : cells.shape[1]]
    for channel, factor in ((OFFSET, 1.0), (LOG_WIDTH, 2.0), (SLOPE, 1.0)):
        total = total + factor * (error[:, channel].abs() * weight).sum()
    for end, channel in enumerate((TO_TOP, TO_BASE)):
        kind = targets[:, TOP_KIND + end]
        # Of an end outside the picture only this is known: it is no nearer than the edge.
        miss = error[:, channel].abs() * (kind == EXACT) + torch.relu(-error[:, channel]) * (kind == BEYOND)
        total = total + (miss * weight).sum()
    return total / weight.sum().clamp(min=10)
