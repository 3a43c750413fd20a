"""The training loop, for every network."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, default_convert

from stemline.core.cores import core_count
from stemline.core.errors import InputError

CHECKPOINT_S = 20

Batch = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Course:
    """What to teach a network. `batch` gives a step's images and targets, and `rate` its learning rate."""

    network: nn.Module
    optimiser: torch.optim.Optimizer
    steps: int
    batch: Callable[[int], Batch]
    loss: Callable[[Tensor, Tensor], Tensor]
    rate: Callable[[int], float]
    averaged_share: float = 0.02  # of the steps, over which the final weights are a running average
    at_once: int = 64  # images; a larger batch goes through in parts
    longest_gradient: float = 5.0


def adam_course(
    network: nn.Module,
    steps: int,
    peak_rate: float,
    batch: Callable[[int], Batch],
    loss: Callable[[Tensor, Tensor], Tensor],
) -> Course:
    """AdamW, with a short warm-up and a cosine decay."""

    def rate(step: int) -> float:
        return peak_rate * min((step + 1) / (0.03 * steps), 1) * (0.505 + 0.495 * math.cos(math.pi * step / steps))

    return Course(
        network, torch.optim.AdamW(network.parameters(), weight_decay=0.02, foreach=True), steps, batch, loss, rate
    )


def choose_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
        return torch.device(name)
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f"PyTorch cannot use the device {name!r} here. Give --device cpu, or one it has.") from None


def fit(
    course: Course, checkpoint: Path, report: Callable[[int, float], None], device: torch.device | str = "cpu"
) -> nn.Module:
    """The trained network, on the CPU. It resumes from `checkpoint` if that exists, and saves to it as it goes."""
    device = torch.device(device)
    network, optimiser = course.network.to(device, memory_format=torch.channels_last), course.optimiser
    for layer in network.modules():
        layer.training = not getattr(layer, "frozen", False)
    decay = 1 - 1 / max(course.averaged_share * course.steps, 1)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)
    parts = {"network": network, "average": average, "optimiser": optimiser}
    done = _resume(parts, checkpoint) if checkpoint.exists() else 0
    saved_s = -math.inf
    batches = _drawn_by_every_core if device.type == "cuda" and sys.platform == "linux" else _drawn_meanwhile
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        for step, batch in enumerate(batches(course.batch, range(done, course.steps)), done):
            loss = _learn(course, step, *(torch.as_tensor(part).to(device) for part in batch))
            average.update_parameters(network)
            if step + 1 == course.steps or monotonic() - saved_s > CHECKPOINT_S:
                scratch = checkpoint.with_name(checkpoint.name + ".part")
                torch.save({"step": step + 1} | {name: part.state_dict() for name, part in parts.items()}, scratch)
                scratch.replace(checkpoint)
                saved_s = monotonic()
            report(step + 1, loss)
    return average.module.cpu().eval()


def _drawn_meanwhile(batch: Callable[[int], Batch], steps: range) -> Iterator[Batch]:
    with ThreadPoolExecutor(1) as loader:
        coming = [loader.submit(batch, step) for step in steps[:1]]
        for step in steps:
            if step + 1 in steps:
                coming.append(loader.submit(batch, step + 1))
            yield coming.pop(0).result()


def _drawn_by_every_core(batch: Callable[[int], Batch], steps: range) -> Iterable[Batch]:
    """A GPU learns faster than one core draws. Forked workers share the photos and views without copying them."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)  # OpenCV's threads do not survive a fork
    try:
        workers = max(core_count() - 1, 1)
        options = {"num_workers": workers, "multiprocessing_context": "fork", "pin_memory": True}
        return iter(DataLoader(steps, batch_size=None, collate_fn=lambda step: default_convert(batch(step)), **options))
    finally:
        cv2.setNumThreads(threads)


def _learn(course: Course, step: int, images: Tensor, targets: Tensor) -> float:
    torch.manual_seed(step)  # dropout then does not depend on where a run was resumed
    # bfloat16 is much faster where the processor has it, and much slower where it is emulated.
    half_precision = images.is_cpu and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    course.optimiser.zero_grad()
    total, parts = 0.0, math.ceil(len(images) / course.at_once)
    for some_images, their_targets in zip(images.tensor_split(parts), targets.tensor_split(parts), strict=True):
        with torch.autocast("cpu", torch.bfloat16, enabled=half_precision):
            outputs = course.network(some_images)
        loss = course.loss(outputs.float(), their_targets) * len(some_images) / len(images)
        loss.backward()
        total += loss.item()
    if not math.isfinite(total):
        raise InputError(f"Training diverged at step {step + 1}. Start afresh with another --seed.")
    torch.nn.utils.clip_grad_norm_(course.network.parameters(), course.longest_gradient)
    for group in course.optimiser.param_groups:
        group["lr"] = course.rate(step)
    course.optimiser.step()
    return total


def _resume(parts: dict[str, nn.Module], checkpoint: Path) -> int:
    try:
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        return int(saved["step"])
    except Exception:  # torch names no kind of error for a damaged file
        raise InputError(f"{checkpoint} is damaged, or belongs to another run. Delete it to start afresh.") from None
