"""From a user's pictures to a part file."""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from stemline.core.boxes import Box
from stemline.core.errors import InputError, OutputError
from stemline.core.frame import as_grey, size_of
from stemline.io.files import check_result_file, result_file
from stemline.io.images import SUFFIXES, write_image
from stemline.io.part_examples import Example, is_image, read_boxed, read_negatives, read_unboxed, with_masks
from stemline.io.parts import save_part
from stemline.io.suffixes import VIDEO_SUFFIXES
from stemline.line.examples import checked_examples
from stemline.line.match import SearchSettings
from stemline.line.part import Part
from stemline.views.parts import describe_part, draw_part
from stemline.views.words import counted

CLEAR_CONTRAST = 18  # grey levels


@dataclass(frozen=True)
class Lesson:
    """Without `boxes`, `sources` are crops or label sets, and `kind` chooses a set's class."""

    sources: Sequence[Path]
    boxes: Sequence[Box] = ()
    frames: Sequence[int] = ()
    kind: str | None = None
    masks: Sequence[Path] = ()
    negatives: Sequence[Path] = ()


def teach_part(
    lesson: Lesson,
    name: str,
    search: SearchSettings,
    out: Path,
    picture: Path | None,
    overwrite: bool,
    warn: Callable[[str], None],
) -> list[str]:
    """Gives what was learnt, in words."""
    _check_outputs(lesson, out, picture, overwrite)
    if lesson.boxes and lesson.kind is not None:
        raise InputError("--class takes the boxes from a label set. Leave --box out, or to name the part use --name.")
    if lesson.frames and not lesson.boxes:
        raise InputError("--frame needs the part's place in that frame. Add --box X,Y,W,H.")
    examples, negatives = (
        (read_boxed(lesson.sources, lesson.frames or [0], lesson.boxes, warn), [])
        if lesson.boxes
        else read_unboxed(lesson.sources, lesson.kind, warn)
    )
    examples = with_masks(examples, lesson.masks) if lesson.masks else examples
    negatives += read_negatives(lesson.negatives, warn)
    for place, image, box, mask in examples:
        try:
            checked_examples([image], [box], [mask], (), "part")
        except InputError as error:
            raise InputError(f"{place}: {error}") from None

    places, images, boxes, masks = zip(*chain.from_iterable(map(_on_belts, examples)), strict=True)
    try:
        part = Part.teach(images, boxes, masks, [image for _, image in negatives], name, search)
    except InputError as error:
        message = _named(str(error), places, [place for place, _ in negatives])
        if len(examples) == 1 and lesson.boxes and not lesson.frames and not is_image(lesson.sources[0]):
            message = f"{places[0]}: {message} If the part is in another frame, give --frame N."
        raise InputError(message) from None
    with ExitStack() as stack:
        if picture:
            write_image(stack.enter_context(result_file(picture, overwrite)), draw_part(part))
        save_part(part, out, overwrite)
    others = f" and {counted(len(negatives), 'picture')} of what it is not" if negatives else ""
    taught = f"Taught {name!r} from {counted(len(examples), 'example')}{others}."
    place, image, box, mask = examples[0]
    if len(examples) == 1 and not lesson.boxes and mask is None and box[2:] == size_of(image):
        taught += f" All of {place} was taken for the part. If that is too much, give --box X,Y,W,H."
    return [taught, *describe_part(part)]


def _named(message: str, examples: Sequence[str], negatives: Sequence[str]) -> str:
    """Teaching knows its pictures by their numbers, and the user by their files."""
    message = re.sub(r"^Negative example (\d+)", lambda found: negatives[int(found[1]) - 1], message)
    return re.sub(r"^Example (\d+)", lambda found: f"{found[0]}, in {examples[int(found[1]) - 1]}", message)


def _on_belts(example: Example) -> list[Example]:
    """A part that was cut out of its photo is laid on black and on white, since its belt may be lighter or darker."""
    place, image, box, mask = example
    if mask is None or mask.shape != image.shape[:2] or mask.all():
        return [example]
    grey = as_grey(image)
    if np.bincount(grey[~mask]).max() < 0.7 * np.sum(~mask):
        return [example]  # the photo is still there under the mask
    margin = 2 + max(mask.shape) // 20  # cut-outs are mostly trimmed to the outline
    image, grey, mask = (np.pad(one, [(margin,) * 2] * 2 + [(0, 0)] * (one.ndim - 2)) for one in (image, grey, mask))
    box = box._replace(x=box.x + margin, y=box.y + margin)
    rim = np.median(grey[mask & (cv2.erode(mask.astype(np.uint8), np.ones((7, 7), np.uint8)) == 0)])
    belts = [level for level in ((0, 255) if rim > 128 else (255, 0)) if abs(level - rim) > CLEAR_CONTRAST]
    return [Example(place, np.where(mask.T, image.T, np.uint8(level)).T.copy(), box, mask) for level in belts]


def _check_outputs(lesson: Lesson, out: Path, picture: Path | None, overwrite: bool) -> None:
    if out.suffix.lower() in SUFFIXES | VIDEO_SUFFIXES:
        raise OutputError(f"--out names the part file, which is no picture. Call it {out.with_suffix('.part')}.")
    if picture and picture.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise OutputError(f"The picture {picture} must end in .png or .jpg.")
    inputs = {path.resolve() for path in (*lesson.sources, *lesson.masks, *lesson.negatives)}
    for path in filter(None, (out, picture)):
        if path.resolve() in inputs:
            raise OutputError(f"{path} is what the part is taught from. Choose another name for the result.")
        check_result_file(path, overwrite)
    if picture and inputs & {*picture.resolve().parents}:
        raise OutputError(f"{picture} would lie among the pictures that the part is taught from. Put it elsewhere.")
