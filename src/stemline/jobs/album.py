"""Keeps each track's best photo so far on disk, until it is known which tracks are trees."""

import os
from collections.abc import Callable, Iterator
from typing import BinaryIO

import cv2

from stemline.core.frame import size_of
from stemline.forest.looks import Looks
from stemline.io.portraits import Portrait

CLEARLY_BETTER = 1.2
QUALITY = 80


class Album:
    def __init__(self, spool: BinaryIO) -> None:
        self._spool = spool
        self._worth: dict[int, float] = {}
        self._kept: dict[int, tuple[int, int, tuple]] = {}  # where the JPEG begins, its length, and the rest

    def add(self, frame: int, looks: Looks) -> None:
        for row, (track_id, worth) in enumerate(zip(looks.track_ids.tolist(), looks.worth.tolist(), strict=True)):
            if worth > CLEARLY_BETTER * self._worth.get(track_id, 0):
                photo = looks.photo(row)
                jpeg = cv2.imencode(".jpg", photo.image, [cv2.IMWRITE_JPEG_QUALITY, QUALITY])[1]
                rest = (size_of(photo.image), *photo[1:4], frame + 1, photo.distance_m)
                self._worth[track_id] = worth
                self._kept[track_id] = (self._spool.seek(0, os.SEEK_END), self._spool.write(jpeg.data), rest)

    def portraits(self, tree_ids: list[int], final_id: Callable[[int], int]) -> Iterator[tuple[str, Portrait]]:
        best = {final_id(track_id): track_id for track_id in sorted(self._worth, key=self._worth.__getitem__)}
        for tree_id in tree_ids:
            if tree_id in best:
                start, length, rest = self._kept[best[tree_id]]
                self._spool.seek(start)
                yield str(tree_id), Portrait(self._spool.read(length), *rest)
