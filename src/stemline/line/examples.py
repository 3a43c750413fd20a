"""What a part is taught from, and the checks on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stemline.core.boxes import Box, clip_boxes
from stemline.core.errors import InputError
from stemline.core.frame import check_image, size_of, size_text

LEAST_SIDE_PX, LEAST_AREA_PX, MOST_SIDE_PX = 8, 16 * 16, 4096
MOST_NAME_LENGTH = 200
SURROUNDINGS_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Example:
    """A box within a `whole` image, and a mask of the box's size. `image` is the box with some of its surroundings."""

    whole: np.ndarray
    box: Box
    mask: np.ndarray | None

    @cached_property
    def _window(self) -> tuple[slice, slice]:
        margin = math.ceil(SURROUNDINGS_SHARE * math.sqrt(self.box.width * self.box.height)) + 4
        rows, columns = (slice(max(side.start - margin, 0), side.stop + margin) for side in _pixels(self.box))
        return rows, columns

    @property
    def boxed(self) -> np.ndarray:
        return self.whole[_pixels(self.box)].copy()

    @cached_property
    def image(self) -> np.ndarray:
        return self.whole[self._window].copy()

    @cached_property
    def on_part(self) -> np.ndarray:
        on_part = np.zeros(self.whole.shape[:2], bool)
        on_part[_pixels(self.box)] = True if self.mask is None else self.mask
        return on_part[self._window].copy()

    @property
    def centre(self) -> complex:
        (x, y, width, height), (rows, columns) = self.box, self._window
        return complex(x + (width - 1) / 2 - columns.start, y + (height - 1) / 2 - rows.start)


def checked_examples(
    images: Sequence[np.ndarray],
    boxes: Sequence[Box],
    masks: Sequence[np.ndarray | None] | None,
    negatives: Sequence[np.ndarray],
    name: str,
) -> list[Example]:
    if not isinstance(name, str) or not name.strip() or not name.isprintable() or len(name) > MOST_NAME_LENGTH:
        raise InputError(f"A part's name must be one line of 1 to {MOST_NAME_LENGTH} characters, not {name!r}.")
    masks = [None] * len(images) if masks is None else masks
    if not len(images) or not len(images) == len(boxes) == len(masks):
        raise InputError(
            "Teaching takes a list of images, with one box for each and, if any, one mask: "
            "Part.teach([image], [box]). Repeat an image that shows the part twice."
        )
    for image in (*images, *negatives):
        check_image(image, least_side_px=LEAST_SIDE_PX)
    inside = [_inside(box, size_of(image)) for image, box in zip(images, boxes, strict=True)]
    return [
        Example(image, box, _cut(mask, box, size_of(image)))
        for image, box, mask in zip(images, inside, masks, strict=True)
    ]


def _pixels(box: Box) -> tuple[slice, slice]:
    left, top, right, bottom = (math.floor(side + 0.5) for side in box.as_xyxy())
    return slice(top, bottom), slice(left, right)


def _inside(box: Box, size: tuple[int, int]) -> Box:
    if np.shape(box) != (4,) or not np.isfinite(box).all():
        raise InputError(f"A box is four numbers, x, y, width and height, not {box}.")
    text = ",".join(f"{side:g}" for side in box)
    inside = Box.from_xyxy(*clip_boxes(np.array(Box(*box).as_xyxy(), float), size).tolist())
    if min(box[2:]) <= 0 or inside.width * inside.height < 0.8 * box[2] * box[3]:
        raise InputError(
            f"The box {text} is not within the {size_text(size)} image. Give its left, top, width and height in pixels."
        )
    if min(inside[2:]) < LEAST_SIDE_PX or inside.width * inside.height < LEAST_AREA_PX:
        raise InputError(
            f"The box {text} is too small to learn from: it needs {LEAST_AREA_PX} pixels, and sides of "
            f"{LEAST_SIDE_PX}. Move the camera closer."
        )
    if max(inside[2:]) > MOST_SIDE_PX:
        raise InputError(
            f"The box {text} has a side of over {MOST_SIDE_PX} px. Shrink the pictures, or box the part alone."
        )
    return inside


def _cut(mask: np.ndarray | None, box: Box, size: tuple[int, int]) -> np.ndarray | None:
    if mask is None:
        return None
    rows, columns = _pixels(box)
    box_size = columns.stop - columns.start, rows.stop - rows.start
    on_part = np.atleast_3d(mask).max(axis=2) > 0
    if size_of(on_part) == size:
        on_part = on_part[rows, columns]
    if size_of(on_part) != box_size:
        raise InputError(
            f"The mask is {size_text(size_of(on_part))}. It must be the size of the image, {size_text(size)}, "
            f"or of the box, {size_text(box_size)}."
        )
    if on_part.sum() < LEAST_AREA_PX / 2:
        raise InputError(
            "The mask leaves next to nothing of the box. It must be white on the part and black elsewhere."
        )
    return on_part
