"""A recording as its users see it, whatever its layout."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from stemline.core.errors import InputError, RigError
from stemline.core.frame import Frame, size_text
from stemline.core.rig import Rig
from stemline.io.addresses import is_live
from stemline.io.background import read_ahead
from stemline.io.calibrations import find_calibration, load_rig
from stemline.io.recordings.depths import in_unit
from stemline.io.recordings.finding import UNTIMED_RATE_HZ, find_footage
from stemline.io.recordings.footage import FRAMES_AHEAD, Footage, Frames
from stemline.io.recordings.halves import LAYOUTS, SINGLE, halved, tell_layout
from stemline.io.recordings.poses import Trajectory
from stemline.io.recordings.spans import Mark, frame_span
from stemline.io.sources import ignore

if TYPE_CHECKING:
    from stemline.io.live import LiveOptions

PathName = str | PathLike[str]


class Recording:
    """An iterable of Frame, decoded a few frames ahead. It can be read more than once.

    `rig` is None for one camera without depth, and where no calibration was found. `frame_count` is what the files
    state, if they do. `first_frame` is the number of the first frame in the whole. `files` are each frame's images,
    where it has any. `warnings` grows as damage is met.
    """

    is_live = False

    def __init__(self, footage: Footage, swap: bool, start: Mark, end: Mark, poses: Path | None) -> None:
        self.rig: Rig | None = None
        self.rig_files: list[Path] = []
        self.layout, self.paths, self.size = footage.layout, footage.paths, footage.size
        self.is_stereo, self.has_depth, self.is_timed = footage.is_stereo, bool(footage.depth_step_m), footage.is_timed
        self.warnings = footage.warnings
        self.first_frame, self._end = frame_span(footage, start, end)
        self._footage, self._swap, self._poses_file = footage, swap and footage.is_stereo, poses
        if footage.count and self.first_frame >= footage.count:
            raise self._too_late(f", at frame {footage.count - 1}")
        self.frame_count = footage.count and min(footage.count, self._end or footage.count) - self.first_frame
        self.files = [files[:: -1 if self._swap else 1] for files in footage.files[self.first_frame : self._end]]
        self._trajectory = Trajectory(poses, footage) if poses else None

    def __iter__(self) -> Iterator[Frame]:
        return self.frames()

    def frames(self, skip: int = 0, stopped: Callable[[], bool] = lambda: False) -> Frames:
        """Those that a full pass gives after `skip` of them. Only a live camera has reason to ask `stopped`."""
        return read_ahead(self._frames(skip), FRAMES_AHEAD)

    def peek(self) -> Frame | None:
        """The first frame, with none read ahead."""
        with closing(self._frames(0)) as frames:
            return next(frames, None)

    def times_s(self) -> list[float]:
        """The frames' times, found without decoding them where the layout allows."""
        return list(islice(self._footage.times_s(), self.first_frame, self._end))

    def right_later_s(self, most: int = 300) -> list[float]:
        """By how much the first right or depth images are stamped later than their left. Empty if none differs."""
        later_s = list(islice(islice(self._footage.right_later_s(), self.first_frame, self._end), most))
        return [-one if self._swap else one for one in later_s] if any(later_s) else []

    def describe(self) -> dict[str, Any]:
        return {
            "recording": [str(path) for path in self.paths],
            "layout": self.layout,
            "image_size": list(self.size),
            "has_times": self.is_timed,
            "first_frame": self.first_frame,
            "end_frame": self._end,
            "swapped": self._swap,
            "depth_step_m": self._footage.depth_step_m,
            "poses": self._poses_file and str(self._poses_file),
            "rig_files": [str(path) for path in self.rig_files],
        }

    def close(self) -> None:
        """Only a live camera has anything to let go of."""

    def _frames(self, skip: int) -> Frames:
        start, frame, unplaced = self.first_frame + skip, None, 0
        with closing(self._footage.frames(self._warn, start)) as frames:
            for frame in islice(frames, self._end and max(self._end - start, 0)):
                if self._swap and frame.right is not None:
                    frame = replace(frame, left=frame.right, right=frame.left)
                if self._trajectory:
                    frame = replace(frame, world_from_camera=self._trajectory.at(frame.time_s))
                    unplaced += frame.world_from_camera is None
                yield frame
        if frame is None and self.first_frame and not skip:
            raise self._too_late()
        if unplaced:
            self._warn(f"{self._poses_file} has no pose for {unplaced} of the frames: outside its span, or in a gap.")

    def _too_late(self, last: str = "") -> InputError:
        return InputError(
            f"{self.paths[0]} ends before frame {self.first_frame}{last}. Frames count from 0; give a lower --start."
        )

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def open_recording(
    path: PathName,
    right: PathName | None = None,
    *,
    rig: Rig | PathName | Sequence[PathName] | Literal[False] | None = None,
    rig_unit: str | None = None,
    swap: bool = False,
    rate_hz: float = UNTIMED_RATE_HZ,
    layout: str | None = None,
    start: Mark = None,
    end: Mark = None,
    poses: PathName | None = None,
    depth_unit: str | None = None,
    topics: Sequence[str] | None = None,
    record: PathName | None = None,
    live: "LiveOptions | None" = None,
) -> Recording:
    """Open a folder, a video, a bag or a camera; docs/inputs.md lists the layouts and the options.

    `right` is the right camera's video or folder, or the depth's, where `path` is only the left's. `rig` is a Rig or
    its files; by default they are looked for beside the frames, and with False they are not. `rate_hz` is used only
    where the frames have no times. `start` and `end` are frame numbers from 0, or times such as "12.5s".
    `record` and `live` are for cameras.
    """
    if not str(path):
        raise InputError("The recording's path is empty. Give a folder or a video.")
    if layout not in (None, *LAYOUTS):
        raise InputError(f"The layout must be one of {', '.join(LAYOUTS)}, not {layout!r}.")
    given = [rig] if isinstance(rig, str | PathLike) else rig
    if is_live(str(path)) or (right and is_live(str(right))):
        from stemline.io.live import open_live  # which imports this package

        if poses or depth_unit or topics:
            raise InputError("--poses, --depth-unit and --topic are for recordings. Leave them out for a camera.")
        camera = open_live(
            str(path),
            right,
            rig=given,
            rig_unit=rig_unit,
            swap=swap,
            layout=layout,
            start=start,
            end=end,
            record=record,
            options=live,
        )
        return cast(Recording, camera)  # it has the same attributes, but for those of files
    if record is not None:
        raise InputError(f"{path} is a recording already. Leave --record out.")
    footage = find_footage(Path(path), None if right is None else Path(right), rate_hz, topics)
    if footage.is_one_camera:
        with closing(footage.frames(ignore, 0)) as frames:
            layout = layout or tell_layout((frame.left for frame in frames), has_rig=bool(given))
        footage = footage if layout == SINGLE else halved(footage, layout)
    found, rig_files = (None, []) if given is False else _find_rig(footage, given, rig_unit)
    if footage.depth_step_m:
        footage = in_unit(footage, depth_unit, found.depth_unit_m if found else None)
    recording = Recording(footage, swap, start, end, None if poses is None else Path(poses))
    recording.rig, recording.rig_files = found, rig_files
    if found and not (given or rig_files):
        recording.layout += f", with {footage.own_rig_name}"
    return recording


def _find_rig(
    footage: Footage, given: Rig | Sequence[PathName] | None, unit: str | None
) -> tuple[Rig | None, list[Path]]:
    name, files = footage.paths[0], []
    if footage.is_one_camera:
        if given:
            raise InputError(
                f"A calibration was given, but {name} ({size_text(footage.size)}) shows one camera's view. "
                "Give the right camera's frames or the depth too, or leave the calibration out. If each picture does "
                "hold both cameras, give --layout side-by-side or top-bottom."
            )
        return None, []
    rig = given if isinstance(given, Rig) else None
    if not given and footage.own_rig:
        rig = footage.own_rig()
    if not isinstance(given, Rig) and not (rig and footage.is_own_rig_first):
        files = [Path(file) for file in given or find_calibration(name, len(footage.paths) == 2)]
    try:
        rig = load_rig(*files, unit=unit, cameras=footage.cameras, size=footage.size) if files else rig
    except RigError as error:
        if given:
            raise
        raise RigError(f"{error} It was found beside the recording; --rig names another.") from None
    if rig and footage.is_stereo:
        rig.require_pair()
    return rig.for_size(footage.size) if rig and rig.size else rig, files
