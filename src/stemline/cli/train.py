import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stemline.cli.terminal import INTERRUPTED, complain, manner, print_done, say

REPORT_S = 15


class Arch(StrEnum):
    STEMLINE = "stemline"
    DARKNET19 = "darknet19"


def train(
    labels: Annotated[Path, typer.Argument(help="A YOLO, COCO, VOC, mask or bark set: its folder or zip.")],
    out: Annotated[Path, typer.Option(help="The .onnx file to write.", show_default=False)],
    start: Annotated[Path | None, typer.Option("--from", help="Start from this model, not the shipped one.")] = None,
    arch: Annotated[Arch, typer.Option(help="darknet19 is Wells and Chung's network, from scratch.")] = Arch.STEMLINE,
    epochs: Annotated[int | None, typer.Option(help="Passes through the photos; by default about 50.")] = None,
    partly_labelled: Annotated[
        bool | None,
        typer.Option(
            "--partly-labelled/--fully-labelled",
            help="Whether stems without a box may be real. By default the photos decide.",
            show_default=False,
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed and photos give the same model.")] = 0,
    device: Annotated[str, typer.Option(help="As PyTorch names it: cpu, cuda, cuda:1, mps.")] = "cpu",
    resume: Annotated[bool, typer.Option("--resume", help="Go on with an interrupted run.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the model, or an unfinished run.")] = False,
) -> None:
    """Fine-tune the detector on your own photos. Labels with several classes teach it species."""
    from stemline.jobs.training import run_training
    from stemline.training.settings import TrainSettings

    settings = TrainSettings(arch=arch.value, epochs=epochs, partly_labelled=partly_labelled, seed=seed)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        scores = run_training(
            labels, out, settings, _Console(), start=start, device=device, resume=resume, overwrite=overwrite
        )
    except KeyboardInterrupt:
        complain("warning", "Interrupted. If learning had begun, the same command with --resume goes on from there.")
        raise typer.Exit(INTERRUPTED) from None
    if scores:
        before, after = scores["before"], scores["after"]
        say(f"{'validation':<20}{'before':<8}after")
        for name in (name for name in after if name not in ("images", "stems")):
            say(f"{name:<20}{f'{before[name]:.3f}' if name in before else '-':<8}{after[name]:.3f}")
        if after.get("ap_mean", 0) < before.get("ap_mean", 0):
            complain("warning", "It scores below the starting model. Check the labels, or add photos or --epochs.")
    else:
        complain("warning", "There were too few photos to validate with, so the model is untested.")
    print_done(f"The model is {out}. Use it with --model.", {"file": out, "validation": scores or None})


class _Console:
    """Lines rather than a bar, so that a long run's log can be read."""

    def note(self, message: str) -> None:
        complain("note", message)

    @contextmanager
    def task(self, name: str, total: int) -> Iterator[Callable[[int, float | None], None]]:
        losses: list[float] = []
        steps, since = 0, time.monotonic()

        def report(done: int, loss: float | None) -> None:
            nonlocal steps, since
            steps, elapsed_s = steps + 1, time.monotonic() - since
            losses.extend([] if loss is None else [loss])
            if elapsed_s > REPORT_S or done == total:
                line = f"{name}: {done} of {total}" + (f", loss {sum(losses) / len(losses):.3f}" if losses else "")
                left = f", {(total - done) * elapsed_s / steps / 60:.1f} min left" if done < total else ""
                if not manner.quiet:
                    print(line + left, file=sys.stderr, flush=True)
                steps, since = 0, time.monotonic()
                losses.clear()

        yield report
