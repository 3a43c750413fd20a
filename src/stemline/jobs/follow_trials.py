"""Runs followers over sequences in OTB layout, and scores them."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np

from stemline.core.boxes import Box
from stemline.core.cores import share
from stemline.core.errors import InputError
from stemline.core.state import State
from stemline.filters.follower import Follower
from stemline.io.otb import Target
from stemline.io.sources import Warn
from stemline.jobs.follow_scores import Outcome, Outcomes
from stemline.scoring.following import score_sequence


def run_methods(
    targets: Sequence[Target], methods: Sequence[str], distance: str, warn: Warn, carry_on: Callable[[], bool]
) -> Outcomes:
    """A sequence to a core, decoded once for all methods. `carry_on` is asked after each frame.

    Every sequence is checked before the first is run. Those that an interruption cut short are left out.
    """
    work = {}
    for target in targets:
        image = target.open().first
        _start(target, image, methods[0], distance)
        work[target] = target.end * image.size
    done: dict[Target, list[Outcome]] = {}
    failed = threading.Event()

    def goes_on() -> bool:
        return carry_on() and not failed.is_set()

    def run(target: Target) -> None:
        try:
            if outcomes := _run(target, methods, distance, warn, goes_on):
                done[target] = outcomes
        except Exception:
            failed.set()
            raise

    share(run, sorted(targets, key=lambda target: -work[target]))
    return {method: {one.name: done[one][n] for one in targets if one in done} for n, method in enumerate(methods)}


def _start(target: Target, image: np.ndarray, method: str, distance: str) -> Follower:
    try:
        return Follower(image, Box(*target.boxes[0].tolist()), method=method, distance=distance)
    except InputError as error:
        raise InputError(f"{target.path}, first box: {error}") from None


def _run(
    target: Target, methods: Sequence[str], distance: str, warn: Warn, carry_on: Callable[[], bool]
) -> list[Outcome]:
    """Nothing if it was stopped."""
    source, boxes = target.open(), np.tile(target.boxes, (len(methods), 1, 1))
    states, spent_s = np.full(boxes.shape[:2], State.TRACKED, object), [0.0] * len(methods)
    with closing(target.images(source, warn)) as images:
        for frame, image in enumerate(images):
            if not carry_on():
                return []
            if not frame:
                followers = [_start(target, image, method, distance) for method in methods]
                continue
            for n, follower in enumerate(followers):
                before_s = time.thread_time()  # waiting for a core or for the interpreter's lock does not count
                try:
                    boxes[n, frame], _, states[n, frame] = follower.update(image)
                except InputError as error:
                    raise InputError(f"{source.path}, frame {target.start + frame}: {error}") from None
                spent_s[n] += time.thread_time() - before_s
    return [
        Outcome(score_sequence(found, target.boxes, said, target.visible), (len(found) - 1) / took if took else None)
        for found, said, took in zip(boxes, states, spent_s, strict=True)
    ]
