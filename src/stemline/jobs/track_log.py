"""Keeps a run's boxes on disk until its end, when it is known which tracks were real and which were one."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from stemline.core.state import State
from stemline.io.sequences import TRACK_ROW, write_tracks
from stemline.tracking.tracker import Track

ROWS_A_BATCH = 10_000


def shown_rows(frame: int, tracks: Sequence[Track]) -> np.ndarray:
    return np.array([(frame, t.track_id, t.box, t.confidence) for t in tracks if t.state is State.TRACKED], TRACK_ROW)


class TrackLog:
    def __init__(self, spool: BinaryIO) -> None:
        self._spool = spool
        self._batch_sizes = [0]  # whole frames each
        self._confirmed: set[int] = set()

    def add(self, frame: int, tracks: Sequence[Track]) -> None:
        rows = shown_rows(frame, tracks)
        self._spool.write(rows.tobytes())
        self._batch_sizes[-1] += len(rows)
        if self._batch_sizes[-1] >= ROWS_A_BATCH:
            self._batch_sizes.append(0)
        self._confirmed.update(track.track_id for track in tracks if track.confirmed)

    def write(self, path: Path, final_id: Callable[[int], int]) -> int:
        """Write the confirmed tracks, each from its first sighting, and say how many there are."""
        confirmed = list(set(map(final_id, self._confirmed)))
        self._spool.seek(0)
        with path.open("w", encoding="utf-8") as file:
            for size in self._batch_sizes:
                rows = np.frombuffer(self._spool.read(size * TRACK_ROW.itemsize), TRACK_ROW).copy()
                rows["track_id"] = [final_id(track_id) for track_id in rows["track_id"].tolist()]
                rows = rows[np.isin(rows["track_id"], confirmed)]
                write_tracks(file, rows[np.unique(rows["frame"] << 32 | rows["track_id"], return_index=True)[1]])
        return len(confirmed)
