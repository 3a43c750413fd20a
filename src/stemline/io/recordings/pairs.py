"""Two cameras, each with its own video or folder."""

import re
from contextlib import closing
from dataclasses import replace
from itertools import zip_longest
from operator import sub

from stemline.core.errors import InputError
from stemline.core.frame import Frame, check_pair
from stemline.io.background import read_ahead
from stemline.io.recordings.footage import FRAMES_AHEAD, Footage, Frames, one_camera
from stemline.io.recordings.pairing import pair_by_time, unpaired_warning
from stemline.io.sources import ImageFolder, Source, Video, Warn


def two_cameras(left: Source, right: Source, layout: str) -> Footage:
    """The two must be in step: see `put_in_step`."""
    check_pair(left.first, right.first)

    def frames(warn: Warn, start: int) -> Frames:
        with closing(read_ahead(right.pictures(warn, start), FRAMES_AHEAD)) as rights:
            for done, (one, other) in enumerate(zip_longest(left.pictures(warn, start), rights), start):
                if one is None or other is None:
                    shorter = right.path if one else left.path
                    warn(f"{shorter} ends after {done} frames, before the other camera. The rest is left out.")
                    return
                if isinstance(right, Video) and done and abs(one[0] - other[0]) > 0.5 * one[0] / done:
                    raise InputError(
                        f"The videos are out of step at frame {done + 1}: {one[0]:.3f} s against {other[0]:.3f} s. "
                        "One has dropped frames or another rate; export them again."
                    )
                yield Frame(one[1], other[1], one[0])

    return replace(both(left, right, layout), frames=frames, is_stereo=True)


def both(left: Source, right: Source, layout: str) -> Footage:
    footage = replace(one_camera(left, layout), files=[])
    if isinstance(left, ImageFolder) and isinstance(right, ImageFolder):
        footage.files = list(zip(left.files, right.files, strict=True))
    if left.is_timed and right.is_timed:
        footage.right_later_s = lambda: map(sub, right.times_s(), left.times_s())
    return footage


def put_in_step(left: Source, right: Source, warn: Warn, may_spare: bool = False) -> tuple[Source, Source]:
    """The same cameras, with partners at the same place in each. If `may_spare`, unused rights are no loss."""
    if left.path.samefile(right.path):
        raise InputError(f"{left.path} is given for both cameras. Give the right camera's own frames.")
    if isinstance(left, ImageFolder) and isinstance(right, ImageFolder):
        numbers = _numbers(left), _numbers(right)
        if left.is_timed and right.is_timed and numbers[0] != numbers[1] and [*left.times_s()] != [*right.times_s()]:
            return _by_time(left, right, warn, may_spare)
        if left.count == right.count and len({*numbers[0]} & {*numbers[1]}) > len(numbers[0]) / 2:
            for one, other, number, other_number in zip(left.files, right.files, *numbers, strict=True):
                if number != other_number:
                    raise InputError(
                        f"{one} would be paired with {other}: the cameras lack different frames. "
                        "Remove those without a partner."
                    )
    if left.count and right.count and left.count != right.count:
        raise InputError(
            f"{left.path} has {left.count} frames, but {right.path} has {right.count}. "
            "Each frame needs its partner: remove those without one."
        )
    return left, right


def _by_time(left: ImageFolder, right: ImageFolder, warn: Warn, may_spare: bool) -> tuple[Source, Source]:
    lefts, rights = ([(time_s, i) for i, time_s in enumerate(side.times_s())] for side in (left, right))
    pairs = [(one, other) for _, one, other in pair_by_time(lefts, rights) if other is not None]
    if not pairs:
        raise InputError(
            f"No image of {left.path} ({lefts[0][0]:.3f} to {lefts[-1][0]:.3f} s) was taken together with one of "
            f"{right.path} ({rights[0][0]:.3f} to {rights[-1][0]:.3f} s). Stamp both by one clock."
        )
    if unused := len(lefts) - len(pairs) + (0 if may_spare else len(rights) - len({other for _, other in pairs})):
        warn(unpaired_warning(f"{left.path} and {right.path}", unused))
    return left.only([one for one, _ in pairs]), right.only([other for _, other in pairs])


def _numbers(folder: ImageFolder) -> list[str]:
    """The longest number in each file's name."""
    return [
        max(re.findall(r"\d+(?:\.\d+)?", path.stem)[::-1], key=len, default="").lstrip("0") for path in folder.files
    ]
