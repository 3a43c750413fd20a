"""Sequences in the layout of the Object Tracking Benchmark (OTB), whose pixels count from 1."""

from __future__ import annotations

import os
import re
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from stemline.core.errors import InputError
from stemline.io.files import read_start, require
from stemline.io.images import list_images, natural_order
from stemline.io.numbers import read_numbers

if TYPE_CHECKING:
    from stemline.io.sources import Source, Warn

TRUTH_NAME = re.compile(r"groundtruth_rect(?:[._-](\d+))?\.txt", re.IGNORECASE)
# The first and last frame, from 1, of those of OTB-100's sequences that its toolkit scores only in part.
PARTS = {
    "david": (300, 770),
    "diving": (1, 215),
    "football1": (1, 74),
    "freeman3": (1, 460),
    "freeman4": (1, 283),
    "tiger1": (6, 354),
}


@dataclass(frozen=True, eq=False)
class Target:
    """One object's truth, from its first box on."""

    sequence: str
    number: str  # among the sequence's several, or empty
    path: Path
    boxes: np.ndarray  # (N, 4), 0-based, NaN without the object
    visible: np.ndarray | None
    start: int  # the frame of boxes[0], from 0
    runs_on: bool  # whether frames may follow the last box

    @property
    def name(self) -> str:
        return f"{self.sequence}.{self.number}" if self.number else self.sequence

    @property
    def end(self) -> int:
        return self.start + len(self.boxes)

    def fits(self, frame_count: int) -> bool:
        return frame_count >= self.end if self.runs_on else frame_count == self.end

    def open(self) -> Source:
        from stemline.io.recordings import open_camera  # scoring from files needs no decoder

        source = open_camera(self.path.parent)
        if source.count and not self.fits(source.count):
            self._check(source, _count_frames(source))
        return source

    def images(self, source: Source, warn: Warn) -> Generator[np.ndarray, None, None]:
        """One for each box."""
        count = 0
        for count, (_, image) in enumerate(source.pictures(warn), 1):
            if self.start < count <= self.end:
                yield image
        self._check(source, count)

    def _check(self, source: Source, frame_count: int) -> None:
        if not self.fits(frame_count):
            mend = "Add the missing rows, or cut the frames" if frame_count > self.end else "Restore the missing frames"
            raise InputError(
                f"{self.path} covers {self.end} frames, but {source.path} has {frame_count} that can be read. {mend}: "
                "each frame needs one row, which is 0,0,0,0 where the object is not seen."
            )


def read_targets(path: Path) -> list[Target]:
    """Of a file of boxes, a sequence's folder, or a folder of sequences. Empty files and other things are passed by."""
    files = truth_files(path) if require(path).is_dir() else [path]
    if not files:
        raise InputError(
            f"{path} holds no groundtruth_rect.txt, nor do its folders. Give a folder in OTB layout: "
            "that file, with a row of x,y,w,h for each frame, beside img/ or a video."
        )
    folders = [Path(os.path.abspath(file.parent)) for file in files]  # noqa: PTH100, as a link keeps its own name
    # Unpacking often leaves Name/Name/.
    folders = [folder.parent if folder.name == folder.parent.name else folder for folder in folders]
    above = os.path.commonpath([folder.parent for folder in folders])
    names = ["-".join(folder.relative_to(above).parts) for folder in folders]
    if not (targets := [target for target in map(_read_target, files, names) if target]):
        raise InputError(f"{files[0]} holds no box. Give a row of x,y,w,h for each frame.")
    return targets


def holds_truth(path: Path) -> bool:
    """A folder in OTB layout, or a file that begins with a box. Tracks and trajectories have longer rows."""
    if path.is_dir():
        return bool(truth_files(path))
    cells = re.findall(r'[^,;"\s]+', read_start(path).partition("\n")[0])
    is_box = len(cells) == 4 and all(re.fullmatch(r"[-+.\de]+|nan", cell.lower()) for cell in cells)
    return is_box or bool(TRUTH_NAME.fullmatch(path.name))


def truth_files(folder: Path, levels: int = 2) -> list[Path]:
    """The folder's own, or else those of the folders up to `levels` below it."""
    entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    files = [Path(entry) for entry in entries if TRUTH_NAME.fullmatch(entry.name)]
    if files or not levels:
        return sorted(files, key=natural_order)
    below = [Path(entry) for entry in entries if entry.is_dir() and os.access(entry, os.R_OK | os.X_OK)]
    return [file for inner in sorted(below, key=natural_order) for file in truth_files(inner, levels - 1)]


def read_boxes(path: Path) -> np.ndarray:
    """(N, 4) 0-based x, y, width and height, NaN where a row is NaN or has no area."""
    rows = read_numbers(path, gaps=True)
    if len(rows) and rows.shape[1] != 4:
        raise InputError(f"{path} has {rows.shape[1]} numbers a line. Give the four of an upright box: x,y,w,h.")
    boxes = rows.reshape(-1, 4) - [1, 1, 0, 0]
    boxes[~has_box(boxes)] = np.nan
    return boxes


def has_box(xywh: np.ndarray) -> np.ndarray:
    x, y, width, height = xywh.T
    return (width > 0) & (height > 0) & np.isfinite(x + y)


def _read_target(path: Path, sequence: str) -> Target | None:
    boxes, named = read_boxes(path), TRUTH_NAME.fullmatch(path.name)
    present = ~np.isnan(boxes[:, 0])
    if not present.any():
        return None
    sequence, number = (sequence, named[1] or "") if named else (path.stem, "")
    visible = _read_visible(path.with_name("visible.txt"), len(boxes)) if named and not number else None
    first, last = PARTS.get(sequence.lower(), (1, 0))
    offset, is_part = 0, len(boxes) in (last, last - first + 1)
    if is_part and len(boxes) == last:
        present[: first - 1] = False
    elif is_part and _frames_beside(path) != len(boxes):  # else someone has cut the frames already
        offset = first - 1
    skip = int(present.argmax())
    visible = None if visible is None else visible[skip:]
    return Target(sequence, number, path, boxes[skip:], visible, offset + skip, is_part and first == 1)


def _read_visible(path: Path, count: int) -> np.ndarray | None:
    if not path.is_file():
        return None
    shares = read_numbers(path).ravel()
    if len(shares) != count or shares.min() < 0 or shares.max() > 1:
        raise InputError(f"{path} must have a share from 0 to 1 for each of the {count} rows of the truth. Mend it.")
    return shares


def _frames_beside(truth: Path) -> int:
    """0 if the truth came without its frames."""
    from stemline.io.recordings import VIDEO_SUFFIXES, open_camera

    folder = truth.parent
    if (
        (folder / "img").is_dir()
        or list_images(folder)
        or {path.suffix.lower() for path in folder.iterdir()} & VIDEO_SUFFIXES
    ):
        source = open_camera(folder)
        return source.count or _count_frames(source)
    return 0


def _count_frames(source: Source) -> int:
    """By decoding, since a video may state more frames than it shows."""
    return sum(1 for _ in source.pictures(lambda _: None))
