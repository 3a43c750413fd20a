"""What a part is taught from: boxes in images or in a frame, crops, label sets, masks, and what is not the part."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from stemline.core.boxes import Box
from stemline.core.errors import InputError
from stemline.core.frame import size_of
from stemline.io.files import require
from stemline.io.images import SUFFIXES, decode_image, find_images, read_image, read_opacity
from stemline.io.suffixes import VIDEO_SUFFIXES
from stemline.line.examples import LEAST_AREA_PX, LEAST_SIDE_PX

# The readers of label sets and of videos are slow to load, and are imported where they are used.
if TYPE_CHECKING:
    from stemline.io.labels.sets import LabelSet, Photo
    from stemline.io.sources import Warn

MOST_PICTURES, MOST_MEGAPIXELS = 5000, 1000  # of the part, and of what is not the part
SET_MEGAPIXELS = 500
LABEL_INDEXES = {".json", ".yaml", ".yml", ".zip"}
NEGATIVES_A_SOURCE = 20  # frames of a video, or photos of a label set

Marks = list[tuple[Box, np.ndarray | None]]
Item = TypeVar("Item")


class Example(NamedTuple):
    """`place` says where it is from, for messages."""

    place: str
    image: np.ndarray
    box: Box
    mask: np.ndarray | None = None


class Negative(NamedTuple):
    place: str
    image: np.ndarray


class _Allowance:
    """Refuses too many pictures as they are read, before they fill the memory."""

    def __init__(self, kind: str) -> None:
        self._kind, self._pictures, self._pixels = kind, 0, 0

    def admit(self, image: np.ndarray) -> np.ndarray:
        self._pictures, self._pixels = self._pictures + 1, self._pixels + math.prod(size_of(image))
        if self._pictures > MOST_PICTURES or self._pixels > MOST_MEGAPIXELS * 1e6:
            raise InputError(
                f"There are over {MOST_PICTURES:,} {self._kind}, or over {MOST_MEGAPIXELS:,} megapixels of them. "
                "Use some of them."
            )
        return image


def read_boxed(paths: Sequence[Path], frames: Sequence[int], boxes: Sequence[Box], warn: Warn) -> list[Example]:
    """There is one path for all boxes or one for each, and so with frames."""
    for given, kind in ((paths, "pictures"), (frames, "--frame")):
        if len(given) not in (1, len(boxes)):
            raise InputError(
                f"There are {len(given)} {kind} and {len(boxes)} --box. Give one for each, in their order."
            )
    allowance, pictures, examples = _Allowance("examples"), {}, []
    for box, path, frame in zip(boxes, cycle(paths), cycle(frames)):
        if (path, frame) not in pictures:
            pictures[path, frame] = _read_frame(path, frame, warn)
            allowance.admit(pictures[path, frame][0])
        image, mask = pictures[path, frame]
        examples.append(Example(str(path) if is_image(path) else f"{path}, frame {frame}", image, box, mask))
    return examples


def read_unboxed(paths: Sequence[Path], kind: str | None, warn: Warn) -> tuple[list[Example], list[Negative]]:
    """Crops, and a label set's parts of one `kind`. Also some of the set's photos that are labelled to hold none."""
    allowance, examples, negatives, has_labels = _Allowance("examples"), [], [], False
    for path in map(require, paths):
        with ExitStack() as stack:
            if labels := _labels_at(path, stack):
                marked, has_labels = _marked(path, labels, kind), True
                empty = [photo for photo, marks in marked if marks is None]
                negatives += [_negative(photo.path) for photo in _spread(empty, NEGATIVES_A_SOURCE)]
                for photo, marks in _usable(path, marked, warn):
                    image = allowance.admit(read_image(photo.path))
                    examples += [Example(str(photo.path), image, *mark) for mark in marks]
                continue
        for file in find_images([path]):
            if _is_video(file):
                raise InputError(
                    f"{file} is a video. Say where the part is, with --frame N --box X,Y,W,H, "
                    "or drag a box round it on the live page: `stemline count NEW.part VIDEO --serve`."
                )
            image, mask = _read_cutout(file)
            examples.append(Example(str(file), allowance.admit(image), Box(0, 0, *size_of(image)), mask))
    if kind is not None and not has_labels:
        raise InputError(f"--class chooses from a label set, but {paths[0]} is none. To name the part, use --name.")
    return examples, negatives


def with_masks(examples: Sequence[Example], paths: Sequence[Path]) -> list[Example]:
    """One mask for all, or one for each in order."""
    files = find_images(paths)
    if len(files) not in (1, len(examples)):
        raise InputError(f"There are {len(files)} masks for {len(examples)} examples. Give one, or one for each.")
    drawn = [_read_mask(path) for path in files]
    return [example._replace(mask=mask) for example, mask in zip(examples, cycle(drawn))]


def read_negatives(paths: Sequence[Path], warn: Warn) -> list[Negative]:
    allowance, negatives = _Allowance("pictures for --not"), []
    for path in find_images(paths):
        for place, image in _some_frames(path, warn) if _is_video(path) else [_negative(path)]:
            negatives.append(Negative(place, allowance.admit(image)))
    return negatives


def _negative(path: Path) -> Negative:
    return Negative(str(path), read_image(path, LEAST_SIDE_PX))


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _read_frame(path: Path, frame: int, warn: Warn) -> tuple[np.ndarray, np.ndarray | None]:
    if is_image(require(path)):
        if frame:
            raise InputError(f"{path} is a single image, and has no frame {frame}. Leave --frame out.")
        return _read_cutout(path)
    from stemline.io.recordings import open_camera

    source = open_camera(path)
    if not source.count or frame < source.count:
        with closing(source.pictures(warn, frame)) as pictures:
            for _, image in pictures:
                return image, None
    last = f", at frame {source.count - 1}" if source.count and source.count <= frame else ""
    raise InputError(f"{source.path} ends before frame {frame}{last}. Frames count from 0; give a lower --frame.")


def _some_frames(path: Path, warn: Warn) -> list[Negative]:
    """Spread over a video whose length need not be known."""
    from stemline.io.recordings import open_camera

    frames, step = [], 1
    for number, (_, image) in enumerate(open_camera(path).pictures(warn)):
        if number % step == 0:
            frames.append(Negative(f"Frame {number} of {path}", image))
        if len(frames) > NEGATIVES_A_SOURCE:
            frames, step = frames[::2], 2 * step
    return frames


def _read_cutout(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """An image and, if some of it is transparent, the rest as its mask."""
    return read_image(path, LEAST_SIDE_PX), read_opacity(path)


def _read_mask(path: Path) -> np.ndarray:
    if (opaque := read_opacity(path)) is not None:
        return opaque
    brightness = np.atleast_3d(decode_image(path)).max(axis=2)
    return brightness > brightness.max() / 2


def _labels_at(path: Path, stack: ExitStack) -> LabelSet | None:
    """None for an image, and for a folder of images alone."""
    if not path.is_dir() and path.suffix.lower() not in LABEL_INDEXES:
        return None
    from stemline.io.labels.reading import NoLabels, open_labels

    try:
        return stack.enter_context(open_labels(path, may_be_empty=True))
    except NoLabels:
        if path.is_dir():
            return None
        raise


def _marked(path: Path, labels: LabelSet, kind: str | None) -> list[tuple[Photo, Marks | None]]:
    """For each photo, the boxes and masks of that kind. None where it has not even one that is ignored."""
    things = [_things(photo, labels) for photo in labels.photos]
    classes = sorted({name for each in things for name, *_ in each})
    if not classes:
        raise InputError(f"{path} has no boxes. Label some parts.")
    if kind not in classes and (kind is not None or len(classes) > 1):
        shown = ", ".join(map(repr, classes[:20])) + ", ..." * (len(classes) > 20)
        lacking = "" if kind is None else f" no class {kind!r}, but"
        raise InputError(f"{path} has{lacking} the classes {shown}. Choose one with --class.")
    own = [[thing for thing in each if kind in (None, thing[0])] for each in things]
    marks = [[(box, mask) for _, box, mask, ignored in each if not ignored] if each else None for each in own]
    return list(zip(labels.photos, marks, strict=True))


def _things(photo: Photo, labels: LabelSet) -> list[tuple[str, Box, np.ndarray | None, bool]]:
    from stemline.io.labels import masks

    if labels.kind == masks.KIND:
        regions = masks.regions(Path(str(photo.key)), labels.class_names)
        return [(name or "part", box, mask, False) for name, box, mask in regions]
    return [(label.name, Box.from_xyxy(*label.xyxy), None, label.ignored) for label in photo.labels]


def _usable(path: Path, marked: Sequence[tuple[Photo, Marks | None]], warn: Warn) -> Sequence[tuple[Photo, Marks]]:
    every = [(photo, [mark for mark in marks or () if _is_usable(mark[0], photo.size)]) for photo, marks in marked]
    usable = [(photo, marks) for photo, marks in every if marks]
    if not usable:
        raise InputError(f"Every such box in {path} is tiny or cut by its image's edge. Label a whole part.")
    if left_out := sum(len(marks or ()) for _, marks in marked) - sum(len(marks) for _, marks in usable):
        warn(f"Boxes that are tiny or cut by their image's edge are left out: {left_out} in {path}.")
    most = min(MOST_PICTURES, int(SET_MEGAPIXELS * 1e6 / max(math.prod(photo.size) for photo, _ in usable)))
    if len(usable) > most:
        warn(f"{path} has more photos than teaching needs. Up to {most}, spread over the set, are used.")
    return _spread(usable, most)


def _spread(items: Sequence[Item], most: int) -> Sequence[Item]:
    return items[:: math.ceil(len(items) / most) or 1]


def _is_usable(box: Box, size: tuple[int, int]) -> bool:
    """A box that fills its image is a crop, and no part that the edge has cut."""
    is_cut = min(box.x, box.y, *np.subtract(size, box.as_xyxy()[2:])) < 0.5
    is_crop = box.width * box.height > 0.5 * math.prod(size)
    return min(box[2:]) >= LEAST_SIDE_PX and box.width * box.height >= LEAST_AREA_PX and (is_crop or not is_cut)
