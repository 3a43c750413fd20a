"""The training loop."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from stemline.training.loss import stem_loss
from stemline.training.network import StemNetwork
from stemline.training.targets import Labelled

BATCH = 16
PEAK_RATE = 2e-3
CHECKPOINT_STEPS = 200


def fit(
    network: StemNetwork,
    draw: Callable[[np.random.Generator], Labelled],
    steps: int,
    seed: int,
    checkpoint: Path,
    report: Callable[[int, float], None],
) -> StemNetwork:
    """Returns a running average of the weights. Resumes from `checkpoint` if it exists."""
    network = network.to(memory_format=torch.channels_last).train()
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(1 - min(50 / steps, 0.5)), use_buffers=True)
    optimiser = torch.optim.AdamW(network.parameters(), PEAK_RATE, weight_decay=0.02, fused=True)
    parts = {"network": network, "average": average, "optimiser": optimiser}
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        done = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    # bfloat16 is much faster where the processor has it, and much slower where it is emulated.
    half_precision = torch.cpu.get_capabilities().get("avx512_bf16", False)
    for step in range(done, steps):
        rng = np.random.default_rng([seed, step])
        samples = [draw(rng) for _ in range(BATCH)]
        images = torch.from_numpy(np.stack([sample.image for sample in samples]))
        targets = torch.from_numpy(np.stack([sample.targets() for sample in samples]))
        warmth = min((step + 1) / (0.02 * steps), 1)
        optimiser.param_groups[0]["lr"] = PEAK_RATE * warmth * (0.505 + 0.495 * math.cos(math.pi * step / steps))
        with torch.autocast("cpu", torch.bfloat16, enabled=half_precision):
            loss = stem_loss(network(images), targets)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0, foreach=True)
        optimiser.step()
        average.update_parameters(network)
        report(step + 1, loss.item())
        if (step + 1) % CHECKPOINT_STEPS == 0:
            scratch = checkpoint.with_suffix(".part")
            torch.save({"step": step + 1} | {name: part.state_dict() for name, part in parts.items()}, scratch)
            scratch.replace(checkpoint)
    return average.module
