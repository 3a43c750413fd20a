"""A survey under way: all that it has gathered so far. A checkpoint holds exactly this."""

import os
import time
import zlib
from array import array
from pathlib import Path

import numpy as np

from stemline.core.frame import Frame, size_of
from stemline.core.state import State
from stemline.forest.live_marks import LiveMarker
from stemline.forest.survey import Survey, View
from stemline.io.areas import SEEN_AREA_FILE, write_seen_area
from stemline.io.cloud import Cloud
from stemline.io.portraits import write_portraits
from stemline.io.prescriptions import MARKS_FILE, write_shown_marks
from stemline.io.sequences import write_trajectory
from stemline.io.terrain import write_terrain
from stemline.io.video_writer import VideoWriter, join_videos
from stemline.jobs.album import Album
from stemline.jobs.survey_folder import PATH_FILE
from stemline.jobs.track_log import TrackLog
from stemline.views.overlays import draw_view


class Overlay:
    """Filmed in pieces, since a video that was not closed cannot be read."""

    def __init__(self, folder: Path, imperial: bool) -> None:
        self._folder, self._imperial = folder, imperial
        self._dbh_cm: dict[int, float | None] = {}
        self._starts_s: list[float] = []
        self._video: VideoWriter | None = None

    @property
    def is_whole(self) -> bool:
        return all(self._piece(number).exists() for number in range(len(self._starts_s)))

    def add(self, frame: Frame, view: View, marker: LiveMarker | None) -> None:
        self._dbh_cm.update((tree.tree_id, tree.dbh_cm) for tree in view.trees)
        if self._video is None:
            self._video = VideoWriter(self._piece(len(self._starts_s)), size_of(frame.left))
            self._starts_s.append(frame.time_s)
        self._video.write(draw_view(frame.left, view, self._dbh_cm, marker, self._imperial), frame.time_s)

    def end_piece(self) -> None:
        video, self._video = self._video, None
        if video:
            video.close()
            with self._piece(len(self._starts_s) - 1).open("ab") as file:
                os.fsync(file.fileno())

    def write(self, folder: Path) -> None:
        self.end_piece()
        if self._starts_s:
            join_videos(folder / "overlay.mp4", [(self._piece(n), start_s) for n, start_s in enumerate(self._starts_s)])

    def _piece(self, number: int) -> Path:
        return self._folder / f"overlay-{number}.mp4"


class Walk:
    def __init__(
        self,
        survey: Survey,
        tracks: TrackLog,
        album: Album,
        cloud: Cloud | None,
        overlay: Overlay | None,
        marker: LiveMarker | None,
    ) -> None:
        self.marker, self._album = marker, album
        self.survey, self.overlay, self._tracks, self._cloud = survey, overlay, tracks, cloud
        self.times_s, self.lost = array("d"), array("b")
        self.keyframes, self.surveying_s, self.total_s = 0, 0.0, 0.0
        self.warnings: list[str] = []  # the recording's
        self.last_checksum = 0

    def add(self, frame: Frame) -> View:
        before = time.perf_counter()
        view = self.survey.update(frame)
        self.surveying_s += time.perf_counter() - before
        self._tracks.add(len(self.times_s), view.tracks)
        if self._cloud and view.is_keyframe:
            self._cloud.add(len(self.times_s), *view.points())
        if view.looks:
            self._album.add(len(self.times_s), view.looks())
        self.times_s.append(frame.time_s)
        self.lost.append(view.state is State.LOST)
        self.keyframes += view.is_keyframe
        if self.marker and view.is_keyframe:
            self.marker.update(view.trees, view.seen_m2, view.in_seen_area)
        if self.overlay:
            self.overlay.add(frame, view, self.marker)
        return view

    def end_piece(self) -> None:
        if self.overlay:
            self.overlay.end_piece()

    def write(self, folder: Path, tree_ids: list[int]) -> int:
        """All of the walk's record but the trees. Returns the number of tracks."""
        if poses := self.survey.trajectory():
            write_trajectory(folder / PATH_FILE, self.times_s, poses)
            write_seen_area(folder / SEEN_AREA_FILE, self.survey.seen_area())
            write_terrain(folder, self.survey.ground())
            write_portraits(folder, self._album.portraits(tree_ids, self.survey.final_id))
        if self._cloud:
            self._cloud.write(folder / "cloud.ply", poses)
        if self.overlay:
            self.overlay.write(folder)
        if self.marker:
            write_shown_marks(folder / MARKS_FILE, self.marker.shown())
        return self._tracks.write(folder / "tracks.txt", self.survey.final_id)


def checksum(frame: Frame) -> int:
    """Tells whether a recording is still the one that was surveyed, wherever it now lies."""
    pose = frame.world_from_camera
    total = 0
    for part in (frame.left, frame.right, frame.depth_m, pose and pose.as_matrix(), frame.time_s):
        total = total if part is None else zlib.crc32(np.ascontiguousarray(part).data, total)
    return total
