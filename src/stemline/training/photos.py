"""Real pixels for training: masked stems, backgrounds, and surfaces to dress rendered stands in."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from stemline.core.errors import InputError
from stemline.simulate.textures import SIDE
from stemline.training.targets import OUTLINE_POINTS, UNLABELLED, Labelled


@dataclass(frozen=True)
class Photos:
    """With none, the network learns from made-up surfaces alone."""

    masked: list[Labelled] = field(default_factory=list)
    forests: list[np.ndarray] = field(default_factory=list)
    barks: list[np.ndarray] = field(default_factory=list)
    floors: list[np.ndarray] = field(default_factory=list)
    leaves: list[np.ndarray] = field(default_factory=list)


def load_photos(folder: Path) -> Photos:
    """Read the sets that docs/detector.md lists. Test sets beside them are never opened."""

    def read(pattern: str, flags: int = cv2.IMREAD_COLOR) -> list[np.ndarray]:
        paths = sorted(folder.glob(pattern))
        if not paths:
            raise InputError(f"No photos match {folder / pattern}. docs/detector.md lists what the folder must hold.")
        return [np.asarray(cv2.imread(str(path), flags)) for path in paths]

    def tile(image: np.ndarray) -> np.ndarray:
        return cv2.cvtColor(cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2BGRA)

    pairs = zip(read("street/images/*"), read("street/masks/*", cv2.IMREAD_GRAYSCALE), strict=True)
    masked = [label_from_mask(image, mask > 0) for image, mask in pairs]
    forests = read("forest-photos/images/*")
    barks = [_mirrored(image[:, image.shape[1] // 4 : -image.shape[1] // 4]) for image in read("bark-species/*/*.jpg")]
    floors = [_mirrored(image[-image.shape[0] // 5 :, image.shape[1] // 3 : -image.shape[1] // 3]) for image in forests]
    return Photos(
        [photo for photo in masked if len(photo.outlines)],
        forests,
        [tile(image) for image in barks + 10 * read("textures/bark_*")],
        [tile(image) for image in floors + 10 * read("textures/floor_*")],
        [cv2.resize(image, (SIDE, SIDE)) for image in read("textures/leaves_*", cv2.IMREAD_UNCHANGED)],
    )


def _mirrored(image: np.ndarray) -> np.ndarray:
    return np.pad(image, ((0, image.shape[0]), (0, image.shape[1]), (0, 0)), "symmetric")


def label_from_mask(image: np.ndarray, mask: np.ndarray) -> Labelled:
    """Trace each masked tree from its foot up to its first fork. Limbs and the background stay unlabelled."""
    count, parts = cv2.connectedComponents(mask.astype(np.uint8))
    owner = np.full(mask.shape, UNLABELLED, np.uint8)
    outlines: list[np.ndarray] = []
    ends_known = []
    for part in range(1, count):
        runs, forked = _trace(parts == part)
        if len(runs) < 40:
            continue
        y, left, right = np.array(runs[::-1]).T
        widths = right - left
        # A mask's foot is rounded or slanted, so its last rows say nothing of the centre line.
        whole = np.flatnonzero(widths > 0.75 * np.median(widths))[-1] + 1
        if whole < widths.max() or np.ptp((left + right)[:whole]) > 1.2 * whole:
            continue
        at = np.linspace(y[0], y[-1], OUTLINE_POINTS)
        centres = np.interp(at, y[:whole], (left + right - 1)[:whole] / 2)
        outlines.append(np.stack([centres, at, np.interp(at, y[:whole], widths[:whole])], axis=1))
        ends_known.append((forked, y[-1] < mask.shape[0] - 3))
        for row, start, stop in runs:
            owner[row, start:stop] = len(outlines)
    return Labelled(
        image, owner, np.reshape(outlines, (-1, OUTLINE_POINTS, 3)), np.array(ends_known, bool).reshape(-1, 2)
    )


def _trace(tree: np.ndarray) -> tuple[list[tuple[int, int, int]], bool]:
    """(row, left, right) runs from the bottom up, and whether a fork ended them."""
    runs: list[tuple[int, int, int]] = []
    for row in np.flatnonzero(tree.any(axis=1))[::-1]:
        edges = np.flatnonzero(np.diff(tree[row], prepend=False, append=False)).reshape(-1, 2)
        if runs:
            edges = edges[(edges[:, 0] < runs[-1][2]) & (edges[:, 1] > runs[-1][1])]
        if not len(edges):
            break
        left, right = edges[0, 0], edges[-1, 1]
        if len(runs) > 35 and (len(edges) > 1 or right - left > 3 + 1.3 * np.median([b - a for _, a, b in runs[-25:]])):
            return runs[:-3], True
        runs.append((int(row), int(left), int(right)))
    return runs, False
