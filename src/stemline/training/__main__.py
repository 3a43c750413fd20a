"""Rebuild the shipped model: `python -m stemline.training --help`."""

import sys
from pathlib import Path
from typing import Annotated

import torch
import typer

from stemline.training.fit import fit
from stemline.training.mix import draw
from stemline.training.network import StemNetwork, export
from stemline.training.photos import Photos, load_photos
from stemline.training.renders import render_views

REPORT_STEPS = 100


def train(
    out: Annotated[Path, typer.Option(help="The ONNX file to write.")],
    checkpoint: Annotated[Path, typer.Option(help="Saved as training goes, and resumed from if it exists.")],
    photos: Annotated[Path | None, typer.Option(help="The folder of real photos; see docs/detector.md.")] = None,
    steps: int = 21_000,
    stands: int = 1000,
    seed: int = 0,
    threads: int = 1,
) -> None:
    """Render stands, mix them with real photos, train the stem network and export it."""
    torch.manual_seed(seed)
    torch.set_num_threads(threads)
    real = load_photos(photos) if photos else Photos()
    network = StemNetwork()
    views = render_views(stands, real, seed)
    losses = []

    def report(step: int, loss: float) -> None:
        losses.append(loss)
        if step % REPORT_STEPS == 0:
            print(f"step {step} of {steps}: loss {sum(losses) / len(losses):.3f}", file=sys.stderr, flush=True)
            losses.clear()

    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    export(fit(network, lambda rng: draw(rng, views, real), steps, seed, checkpoint, report), out)


if __name__ == "__main__":
    typer.run(train)
