"""What a layout's reader makes of a recording."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from stemline.core.frame import Frame, size_of
from stemline.core.rig import Rig
from stemline.io.sources import ImageFolder, Source, Warn

FRAMES_AHEAD = 4

Frames = Generator[Frame, None, None]


@dataclass
class Footage:
    """`frames(warn, start)` reads from a frame on, and `times_s()` gives the frames' times without decoding them.

    `right_later_s()` is by how much each partner's stamp follows the left one's.
    `files` are each frame's images, where it has any. `own_rig` reads the calibration that the layout itself implies;
    a file beside the frames overrides it, unless `is_own_rig_first`.
    `depth_step_m` is the unit that depth, if any, was read in.
    `cameras` are the pair's numbers in a calibration of several.
    """

    layout: str
    paths: list[Path]
    size: tuple[int, int]
    count: int | None
    is_timed: bool
    frames: Callable[[Warn, int], Frames]
    times_s: Callable[[], Iterator[float]]
    right_later_s: Callable[[], Iterable[float]] = list
    is_stereo: bool = False
    depth_step_m: float | None = None
    files: list[tuple[Path, ...]] = field(default_factory=list)
    own_rig: Callable[[], Rig | None] | None = None
    own_rig_name: str = ""
    is_own_rig_first: bool = False
    cameras: tuple[int, int] = (0, 1)
    warnings: list[str] = field(default_factory=list)

    @property
    def is_one_camera(self) -> bool:
        return not self.is_stereo and self.depth_step_m is None


def one_camera(source: Source, layout: str | None = None) -> Footage:
    def frames(warn: Warn, start: int) -> Frames:
        return (Frame(image, None, time_s) for time_s, image in source.pictures(warn, start))

    files: list[tuple[Path, ...]] = [(file,) for file in source.files] if isinstance(source, ImageFolder) else []
    layout = layout or ("a folder of images" if files else "a video")
    size = size_of(source.first)
    return Footage(layout, [source.path], size, source.count, source.is_timed, frames, source.times_s, files=files)
