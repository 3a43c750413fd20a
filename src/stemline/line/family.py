"""Things that are alike but not the same, such as cars, castings or fruit: a DBCF on histograms of their gradients."""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
from pydantic import Field

from stemline.core.boxes import Box
from stemline.core.errors import InputError
from stemline.core.floats import LANES
from stemline.core.frame import MAX_SIDE_PX, size_of
from stemline.core.settings import Settings
from stemline.filters.features import CELL_PX, patch_side
from stemline.filters.patches import Cutter, Place
from stemline.filters.variants import Variation, variant
from stemline.line.family_clutter import drawn_clutter, packed_sheets, surroundings
from stemline.line.family_search import COARSER, Pose, Sweep, describe, resized
from stemline.line.match import SearchSettings

LEAST_EXAMPLES, MOST_EXAMPLES = 3, 2000  # of more, so many are used, evenly spread
LEAST_SIDE_PX = 8
BOX_CELLS, LEAST_CELLS, MOST_CELLS, LEAST_CELL_PX = 220, 4, 48, 2.0
CONTEXT_PX = 16  # kept round each example, for its variants to turn into
FEWEST_SAMPLES, MOST_SAMPLES = 300, 3000  # of the examples and their variants. The clutter gives as many again
FINE_VARIATION = Variation(noise_sd=12, turn_deg=4, stretch=0.05)
COARSE_VARIATION = Variation(noise_sd=8, turn_deg=7, stretch=0.07)
RIDGE = 1e-3  # for each cell of each sample
PEAK_VARIANCE_CELLS2 = 0.35
FOLDS = 4
MOST_HELD_OUT = 250  # of each fold
LOPSIDED = 1.5  # see `_look_the_same_mirrored`
BOXES_A_FALSE_MATCH = 300  # in clutter, by area
LEAST_RESPONSE = 0.4  # real scenes reach this, whatever the drawn clutter does
CLEARANCE = 0.2  # of the way from the clutter to the weak examples
SAME_SIZE = 0.05  # the fine filter bears so much without a search

Sheets = list[np.ndarray]


class _Header(Settings):
    width_px: float = Field(ge=LEAST_SIDE_PX, le=MAX_SIDE_PX)
    height_px: float = Field(ge=LEAST_SIDE_PX, le=MAX_SIDE_PX)
    cell_px: float = Field(ge=LEAST_CELL_PX, le=MAX_SIDE_PX)
    smallest: float = Field(ge=0.5, le=1)
    largest: float = Field(ge=1, le=2)
    min_score: float = Field(ge=0, le=1)


@dataclass(frozen=True, eq=False)
class Family:
    """`sizes` are those of the small and the large examples beside the median, and widen every search."""

    sweep: Sweep
    sizes: tuple[float, float]
    min_score: float
    picture: np.ndarray

    @property
    def size_px(self) -> tuple[float, float]:
        return self.sweep.size_px

    @staticmethod
    def learn(
        examples: Sequence[tuple[np.ndarray, Box]],
        negatives: Sequence[np.ndarray],
        mask: np.ndarray | None = None,
        search: SearchSettings | None = None,
    ) -> "Family":
        """The examples all lie the same way up. `search` only sets `min_score`: more angles meet more clutter."""
        size_px, sizes = _sizes(examples)
        if mask is not None and (mask.ndim != 2 or not mask.any()):
            raise InputError("A mask must be a grey picture of the first box that is not zero on the thing.")
        cell_px = max(math.sqrt(math.prod(size_px) / BOX_CELLS), max(size_px) / MOST_CELLS, LEAST_CELL_PX)
        # A tight box has the outline on its edge, so the filters reach a cell beyond it if the images do.
        rim_cells = int(np.mean([_room_px(*example) >= cell_px for example in examples]) > 0.5)
        coarse_shape, fine_shape = _shapes(size_px, cell_px, rim_cells)
        cover = None if mask is None else _cover(mask, fine_shape, rim_cells)
        zoom, rng = CELL_PX / cell_px, np.random.default_rng(0)
        box_px = size_px[0] * zoom, size_px[1] * zoom
        crop_px = patch_side(fine_shape[1]) + 2 * CONTEXT_PX, patch_side(fine_shape[0]) + 2 * CONTEXT_PX
        chosen = np.linspace(0, len(examples) - 1, min(len(examples), MOST_EXAMPLES)).round().astype(int)
        crops = [_crop(*examples[index], math.sqrt(math.prod(box_px)), crop_px) for index in chosen]
        picture = _mean_picture(crops, size_px, zoom)
        # Neighbours in a list are often the same thing twice, so they are held out together.
        folds = np.arange(len(crops)) * FOLDS // len(crops)
        if mask is None and _look_the_same_mirrored(crops):
            crops, folds = crops + [cv2.flip(crop, 1) for crop in crops], np.tile(folds, 2)
        given, drawn = packed_sheets(negatives, zoom, rng), drawn_clutter(rng)
        around = packed_sheets(surroundings(examples, zoom, rng), 1, rng)
        sheets = given + around + drawn

        small_crops, small_sheets = ([resized(image, 1 / COARSER) for image in images] for images in (crops, sheets))
        coarse = _Samples.cut(small_crops, small_sheets, coarse_shape, COARSE_VARIATION, rng).solve(cover)
        samples = _Samples.cut(crops, sheets, fine_shape, FINE_VARIATION, rng)
        sweep, held_out = Sweep(coarse, samples.solve(cover), box_px, CELL_PX), []
        turn = math.radians((search or SearchSettings()).max_turn_deg)
        middle, growth = Pose(crop_px[0] / 2, crop_px[1] / 2, 0.0, 0.0), (math.log(sizes[0]), math.log(sizes[1]))
        for fold in np.unique(folds):
            blind = Sweep(coarse, samples.solve(cover, folds != fold), box_px, CELL_PX)
            members = np.flatnonzero(folds == fold)[:MOST_HELD_OUT]
            held_out += [blind.settle(crops[index], middle, turn, growth, 0).response for index in members]
        least = _least_response(held_out, partial(_clutter_responses, sweep, turn, sizes), drawn, given, around)
        return Family(Sweep(coarse, sweep.fine, size_px, cell_px), sizes, math.tanh(least), picture)

    def find(self, image: np.ndarray, search: SearchSettings, min_score: float) -> np.ndarray:
        """(N, 5) of x, y, angle_deg, scale and score, the best first. A score is the tanh of the filter's response."""
        scales = search.min_scale * self.sizes[0], search.max_scale * self.sizes[1]
        least = math.atanh(min_score) if min_score < 1 else math.inf
        x, y, angle, log_scale, response = self.sweep.find(image, math.radians(search.max_turn_deg), scales, least).T
        angle_deg = (180 - np.degrees(angle)) % 360 - 180
        return np.column_stack([x - 0.5, y - 0.5, angle_deg, np.exp(log_scale), np.tanh(response)])

    def as_record(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        values = *self.size_px, self.sweep.cell_px, *self.sizes, self.min_score
        arrays = {"coarse": self.sweep.coarse, "fine": self.sweep.fine, "picture": self.picture}
        return dict(zip(_Header.model_fields, values, strict=True)), arrays

    @staticmethod
    def from_record(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Family":
        if not isinstance(header, dict) or set(header) != set(_Header.model_fields):
            raise InputError(f"A family's header must hold {', '.join(_Header.model_fields)}. Teach the part again.")
        known = _Header(**header)
        size_px, picture = (known.width_px, known.height_px), arrays.get("picture", np.empty(0))
        coarse, fine = (arrays.get(name, np.empty(0)) for name in ("coarse", "fine"))
        whole = (
            picture.dtype == np.uint8
            and picture.shape == (round(known.height_px), round(known.width_px), 3)
            and max(size_px) / known.cell_px < MOST_CELLS + 1
            and (coarse.shape[:-1], fine.shape[:-1]) in [_shapes(size_px, known.cell_px, rim) for rim in (0, 1)]
            and all(w.dtype == np.float32 and w.shape[2] == LANES and (abs(w) < 1e3).all() for w in (coarse, fine))
        )
        if not whole:
            raise InputError("The family's filters or picture are missing or damaged. Teach the part again.")
        sweep = Sweep(np.ascontiguousarray(coarse), np.ascontiguousarray(fine), size_px, known.cell_px)
        return Family(sweep, (known.smallest, known.largest), known.min_score, picture)


@dataclass
class _Samples:
    """The features of examples and then of their variants, which example each shows, and the features of clutter."""

    things: np.ndarray
    sources: np.ndarray
    clutter: np.ndarray

    @staticmethod
    def cut(
        crops: list[np.ndarray],
        sheets: Sheets,
        shape: tuple[int, int],
        variation: Variation,
        rng: np.random.Generator,
    ) -> "_Samples":
        size = patch_side(shape[1]), patch_side(shape[0])
        count = min(max(2 * len(crops), FEWEST_SAMPLES), MOST_SAMPLES)
        sources = np.resize(rng.permutation(len(crops)), count)
        things, clutter = np.empty((2, count, *shape, LANES), np.float32)
        for index, source in enumerate(sources):
            how, sheet = variation if index >= len(crops) else Variation(), sheets[index % len(sheets)]
            middle = crops[source].shape[1] / 2, crops[source].shape[0] / 2
            things[index] = describe(variant(crops[source], middle, size, how, rng))
            x, y = rng.uniform(0.1, 0.9, 2) * size_of(sheet)
            anyhow = Variation(turn_deg=180 * int(rng.integers(2)), stretch=0.2)
            clutter[index] = describe(variant(sheet, (x, y), size, anyhow, rng))
        return _Samples(things, sources, clutter)

    def solve(self, cover: np.ndarray | None, taught: np.ndarray | None = None) -> np.ndarray:
        """The filter of the examples that are `taught`, or of all. It gives the median one 1, and a flat place 0."""
        from stemline.filters.solvers import dbcf, gaussian_response  # with SciPy, which only teaching needs

        things = self.things if taught is None else self.things[taught[self.sources]]
        (count, rows, columns, _), half = things.shape, len(things) // 2
        # So that the first sub-filter, of half the samples, has both kinds, and the variants join it later.
        samples = np.concatenate([self.clutter[:half], things, self.clutter[half:count]])
        wanted = np.zeros(samples.shape[:3], np.float32)
        wanted[half : half + count] = gaussian_response((rows, columns), PEAK_VARIANCE_CELLS2)
        weights = dbcf(samples, wanted, RIDGE * wanted.size)
        if cover is not None:
            kept = cv2.resize(cover, (columns, rows), interpolation=cv2.INTER_AREA)[..., None]
            weights = (weights - (weights * kept).sum(axis=(0, 1)) / kept.sum()) * kept
        weights = weights.astype(np.float32, order="C")
        return weights / max(float(np.median(np.tensordot(things, weights, 3))), 1e-3)


def _shapes(size_px: tuple[float, float], cell_px: float, rim_cells: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """Rows and columns of the coarse filter, which are odd so that it turns about a cell, and of the fine one."""
    columns, rows = (max(round(side / cell_px) + 2 * rim_cells, LEAST_CELLS) for side in size_px)
    return (int(rows / COARSER) | 1, int(columns / COARSER) | 1), (rows, columns)


def _sizes(examples: Sequence[tuple[np.ndarray, Box]]) -> tuple[tuple[float, float], tuple[float, float]]:
    """The median box, and the scales beside it between which most of the boxes lie."""
    if len(examples) < LEAST_EXAMPLES:
        raise InputError(f"Things that differ need at least {LEAST_EXAMPLES} examples, not {len(examples)}. Add more.")
    for number, (image, box) in enumerate(examples, 1):
        middle, (width, height) = Place.of(box), size_of(image)
        on_image = 0 <= middle.x < width and 0 <= middle.y < height
        if not (on_image and all(LEAST_SIDE_PX <= side <= MAX_SIDE_PX for side in box[2:])):
            raise InputError(
                f"The box of example {number} must lie on its image, with sides of {LEAST_SIDE_PX} to {MAX_SIDE_PX} px."
            )
    sides = np.array([box[2:] for _, box in examples], float)
    width, height = np.median(sides, axis=0).tolist()
    ends = np.quantile(np.sqrt(sides.prod(axis=1) / (width * height)), (0.05, 0.95))
    small, large = np.where(abs(ends - 1) > SAME_SIZE, ends.clip((0.5, 1), (1, 2)), 1.0).tolist()
    return (width, height), (small, large)


def _room_px(image: np.ndarray, box: Box) -> float:
    """From the box to the nearest edge of its image."""
    return min(box.x, box.y, image.shape[1] - box.x - box.width, image.shape[0] - box.y - box.height)


def _cover(mask: np.ndarray, shape: tuple[int, int], rim_cells: int) -> np.ndarray:
    """The share of each cell that counts. It is a cell wider than the mask, which is of one example alone."""
    size = shape[1] - 2 * rim_cells, shape[0] - 2 * rim_cells
    shares = cv2.resize((mask != 0).astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return cv2.dilate(np.pad(shares, rim_cells), np.ones((3, 3), np.uint8))


def _crop(image: np.ndarray, box: Box, side_px: float, size: tuple[int, int]) -> np.ndarray:
    """A BGR patch of `size`, with the box in its middle and as large as a square of `side_px`."""
    place = Place.of(box)
    zoom = side_px / place.side
    left, top = (max(math.floor(middle - side / zoom), 0) for middle, side in zip(place[:2], size, strict=True))
    small = resized(image[top : math.ceil(place.y + size[1] / zoom), left : math.ceil(place.x + size[0] / zoom)], zoom)
    return Cutter(small).cut(small, Place((place.x - left) * zoom, (place.y - top) * zoom, 1, 1), (1, 1), size)


def _mean_picture(crops: list[np.ndarray], size_px: tuple[float, float], zoom: float) -> np.ndarray:
    mean = np.mean(crops, axis=0).round().astype(np.uint8)
    pixel = Place(mean.shape[1] / 2, mean.shape[0] / 2, zoom, zoom)
    return Cutter(mean).cut(mean, pixel, (1, 1), (round(size_px[0]), round(size_px[1])))


def _look_the_same_mirrored(crops: list[np.ndarray]) -> bool:
    """If so, differences from the mirror images add up as a random walk does: |sum d|^2 is about sum |d|^2."""
    total, squares = np.zeros(1), 0.0
    for crop in crops:
        box = crop[CONTEXT_PX:-CONTEXT_PX, CONTEXT_PX:-CONTEXT_PX]
        difference = describe(np.ascontiguousarray(box)) - describe(cv2.flip(box, 1))
        total, squares = total + difference, squares + float(np.sum(difference**2))
    return bool(np.sum(total**2) < LOPSIDED * squares)


def _least_response(
    held_out: list[float],
    responses: Callable[[Sheets, float], list[float]],
    drawn: Sheets,
    given: Sheets,
    around: Sheets,
) -> float:
    """Above the clutter, and a little further where even the weak examples stand clear of it.

    `held_out` are the examples' responses to filters that never saw them.
    """
    usual, weak = np.quantile(held_out, (0.5, 0.05)).tolist()
    clutter = responses(drawn, LEAST_RESPONSE)[-1]
    if usual <= clutter:
        raise InputError(
            "The examples have too little in common to be told from clutter. "
            "Check that each box holds the whole thing and its outline, lying the same way up, or add more examples."
        )
    clutter = responses(given, clutter)[-1]
    if usual <= clutter:
        raise InputError("The negatives look as much like the thing as its examples do. Leave out those that hold it.")
    beside = responses(around, clutter)
    if beside[0] < usual:  # else there are things beside the examples that were given no box
        clutter = beside[-1]
    return clutter + max(weak - clutter, 0) * CLEARANCE


def _clutter_responses(
    sweep: Sweep, turn: float, sizes: tuple[float, float], sheets: Sheets, least: float
) -> list[float]:
    """The highest, down to one that is met about once in `BOXES_A_FALSE_MATCH`. `least` stands for any lower one."""
    boxes = sum(math.prod(size_of(sheet)) for sheet in sheets) / math.prod(sweep.size_px)
    tops = [least] * (int(boxes / BOXES_A_FALSE_MATCH) + 1)
    for sheet in sheets:
        tops = heapq.nlargest(len(tops), tops + sweep.find(sheet, turn, sizes, tops[-1])[:, 4].tolist())
    return tops
