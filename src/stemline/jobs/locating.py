"""The parts in some photos, as JSON and as pictures."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stemline.core.boxes import Box
from stemline.core.errors import InputError, OutputError
from stemline.core.frame import size_of
from stemline.io.background import read_ahead
from stemline.io.files import results_folder
from stemline.io.images import SUFFIXES, distinct_stems, find_images, read_image, write_image
from stemline.io.suffixes import VIDEO_SUFFIXES
from stemline.line.finder import Finder
from stemline.line.match import Match
from stemline.line.part import Part
from stemline.line.plane import Plane
from stemline.line.rigid.face import has_its_size
from stemline.views.parts import draw_matches
from stemline.views.words import counted

# Each is tried, and reported if it cannot be read: to pass over a photo would lower the count in silence.
RARER_SUFFIXES = {".avif", ".gif", ".heic", ".heif", ".jfif", ".jp2"}


class Query(NamedTuple):
    finder: Finder
    region: Box | None = None
    min_score: float | None = None
    plane: Plane | None = None


class Found(NamedTuple):
    """In one photo: a line for each part, and the things that nearly are one."""

    lines: list[dict[str, Any]]
    impostors: list[Match]


def locate_parts(
    paths: Sequence[Path], query: Query, out: Path | None, overwrite: bool
) -> Iterator[Found | InputError]:
    """For each photo its matches, or why it could not be searched."""
    if out and out.is_dir() and any(path.is_dir() and path.samefile(out) for path in paths):
        raise OutputError(f"Overlays in {out} would be searched as photos the next time. Choose another --out.")
    photos = find_images(paths, SUFFIXES | RARER_SUFFIXES)
    pictures = [f"{stem}-parts.jpg" for stem in distinct_stems(photos)]
    with ExitStack() as stack:
        folder = out and stack.enter_context(results_folder(out, pictures, overwrite))
        images = stack.enter_context(closing(read_ahead(_read(photos), 1)))
        for photo, picture, image in zip(photos, pictures, images, strict=True):
            if isinstance(image, InputError):
                yield image
                continue
            try:
                if query.plane:
                    query.plane.check(size_of(image))
                matches, impostors = query.finder.look(image, query.region, query.min_score)
            except InputError as error:
                yield InputError(f"{photo}: {error}")
                continue
            yield Found([_describe(photo, match, query.plane) for match in matches], impostors)
            if folder:
                write_image(folder / picture, draw_matches(image, query.finder.parts, matches, impostors, query.region))


def impostor_notes(impostors: Sequence[Match], parts: Sequence[Part]) -> Iterator[str]:
    for part in parts:
        scales = [impostor.scale for impostor in impostors if impostor.part == part.name]
        if sizes := sorted(scale for scale in scales if not has_its_size(scale, part.search)):
            span = " to ".join(dict.fromkeys(f"{size:.2f}" for size in (sizes[0], sizes[-1])))
            yield (
                f"Left out {counted(len(sizes), 'thing')} like {part.name!r} at {span} times its size. "
                "--min-scale and --max-scale widen the search."
            )
        if others := len(scales) - len(sizes):
            yield f"Left out {counted(others, 'thing')} like {part.name!r} but mirrored, or unlike in colour or detail."


def _read(photos: Sequence[Path]) -> Generator[np.ndarray | InputError, None, None]:
    for photo in photos:
        if photo.suffix.lower() in VIDEO_SUFFIXES:
            yield InputError(f"{photo} is a video. Give images, or use `stemline count`.")
            continue
        try:
            yield read_image(photo)
        except InputError as error:
            yield error
        except OSError as error:
            yield InputError(f"{photo} cannot be read: {error.strerror}.")


def _describe(photo: Path, match: Match, plane: Plane | None) -> dict[str, Any]:
    numbers = {name: round(getattr(match, name), 3) + 0.0 for name in ("x_px", "y_px", "angle_deg", "scale", "score")}
    on_belt = plane.describe(match.x_px, match.y_px, match.angle_deg) if plane else {}
    return {"image": str(photo), "part": match.part, **numbers, **on_belt}
