"""Chooses views that are sharp, still, and unlike one another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stemline.stereo.calibrating.boards import Board, find_board, movement_px
from stemline.stereo.calibrating.bundle import Shot, Sightings
from stemline.stereo.calibrating.lenses import first_guess

MOST_VIEWS = 40
ALIKE = 0.04  # some 2 degrees of tilt, 4% of distance, or 2% of the picture's width
MOST_BLUR = 2.0  # against the sharper views
MOVEMENT_COST = 1.0  # in pixels of blur, for a pixel a frame


class View(NamedTuple):
    """One moment: each camera's board, or None, and how far it moves in a frame of a video."""

    name: str
    boards: tuple[Board | None, ...]
    movement_px: float = 0.0

    def shots(self, number: int) -> list[Shot]:
        found = ((camera, board) for camera, board in enumerate(self.boards) if board)
        return [Shot(number, camera, np.column_stack([board.places, board.pixels])) for camera, board in found]


def look(name: str, images: Sequence[np.ndarray], following: np.ndarray | None = None) -> View:
    """`following` is the first camera's next frame."""
    boards = tuple(map(find_board, images))
    return View(name, boards, movement_px(boards[0], following) if boards[0] and following is not None else 0.0)


def choose_views(views: Sequence[View], size: tuple[int, int]) -> list[View]:
    """Of views that show a board. Each next one is the most unlike those chosen, weighed by its sharpness."""
    blurs_px = np.array([max(board.blur_px for board in view.boards if board) for view in views])
    costs_px = blurs_px + MOVEMENT_COST * np.array([view.movement_px for view in views])
    is_lone = np.array([None in view.boards for view in views])
    merits = (costs_px.min() / costs_px) ** 2 * np.where(is_lone, 0.25, 1)
    merits[blurs_px > MOST_BLUR * np.sort(blurs_px)[len(views) // 4]] = 0
    seen = Sightings([view.shots(number)[0] for number, view in enumerate(views)])
    poses, middles = (
        first_guess(seen, size, False).poses[:-1],
        np.add.reduceat(seen.points, seen.starts) / seen.counts[:, None],
    )
    distances = np.linalg.norm(np.einsum("vab,vb->va", poses[..., :2], middles[:, :2]) + poses[..., 3], axis=1)
    traits = np.column_stack([2 * middles[:, 2:] / max(size), np.log(distances), poses[:, :2, 2]])
    apart = np.linalg.norm(traits[:, None] - traits, axis=2)
    chosen: list[int] = []
    gaps = np.ones(len(views))
    while len(chosen) < MOST_VIEWS and (worth := merits * gaps * (gaps > ALIKE)).any():
        chosen.append(worth.argmax())
        gaps = np.minimum(gaps, apart[chosen[-1]])
    return [views[number] for number in sorted(chosen)]
