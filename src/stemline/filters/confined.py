"""A correlation filter that is confined to its object, and pulled toward its earlier selves as DBCF's is.

It minimises |y - sum_k f_k * x_k|^2 + sigma |f - f'|^2 (Eq. 7) over the filters f that are zero outside the object, by
two steps of ADMM. So it can search a window of several times the object's size without learning the background.
"""

import math
from typing import NamedTuple

import numpy as np

from stemline.core import floats as v
from stemline.core.compute import kernel
from stemline.core.floats import LANES
from stemline.core.frame import size_of
from stemline.filters import fourier
from stemline.filters.admm import fit_confined, weigh
from stemline.filters.colours import describe, empty_histograms, learn_colours, mean_likelihoods
from stemline.filters.features import CELL_PX, patch_side
from stemline.filters.fourier import COMPLEX
from stemline.filters.labels import label_spectrum
from stemline.filters.method import FLAT
from stemline.filters.patches import Cutter, Place, shares_inside
from stemline.filters.peaks import highest
from stemline.filters.reconstruction import EUCLIDEAN, reconstruction_weights

CELLS = 36
OBJECT_CELLS = 8.0
SUPPORT_SIDES = 1.2
LABEL_SD_SIDES = 1 / 16
PULL = 20.0  # sigma, for each cell
COLOUR_RATE = 0.12
COLOUR_SHARE = 0.7  # of the response, that a place keeps only if its colours are the object's
COLOUR_SIDES = 0.85  # over which they are judged
SUB_FILTERS = 6  # T
NEIGHBOURS = 3  # M
LESSONS_A_SUB_FILTER = 8
RECONSTRUCTION_SHARE = 0.03  # of f'; the rest is the last filter
UPRIGHT = 0.1  # radians under which the window is not turned, as an upright one is cut faster
_MIDDLE_PX = patch_side(CELLS) / 2


class Peak(NamedTuple):
    place: Place
    height: float


class Response(NamedTuple):
    """(CELLS, CELLS) heights for the object's centre, about the window's."""

    heights: np.ndarray
    window: Place
    object_cells: tuple[float, float]
    top: tuple[float, float, float]

    def peak(self) -> Peak:
        return self._as_peak(*self.top)

    def peak_near(self, place: Place, within_sides: float) -> Peak:
        (across, down), (width, height) = self.window.way_to(place), self.object_cells
        x, y = CELLS // 2 + across * width, CELLS // 2 + down * height
        return self._as_peak(*highest(self.heights, x, y, within_sides * OBJECT_CELLS))

    def _as_peak(self, x: float, y: float, height: float) -> Peak:
        width_cells, height_cells = self.object_cells
        return Peak(self.window.moved((x - CELLS // 2) / width_cells, (y - CELLS // 2) / height_cells), height)


class ConfinedFilter:
    def __init__(self, cutter: Cutter, image: np.ndarray, place: Place, distance: str) -> None:
        self._cutter, self._lessons = cutter, 0
        self._neighbours = EUCLIDEAN if distance == "euclidean" else NEIGHBOURS
        aspect = math.sqrt(place.width / place.height)
        self._object_cells = across, down = OBJECT_CELLS * aspect, OBJECT_CELLS / aspect
        self._object_px = across * CELL_PX, down * CELL_PX
        apart = np.abs(np.arange(CELLS) - (CELLS - 1) / 2)
        support = (np.clip(SUPPORT_SIDES * side / 2 - apart + 0.5, 0, 1) for side in (down, across))
        self._support = np.outer(*support).astype(np.float32)
        self._taper = np.outer(*[np.cos(np.pi * apart / CELLS) ** 2] * 2).astype(np.float32)
        self._label = label_spectrum((CELLS, CELLS), (LABEL_SD_SIDES * OBJECT_CELLS) ** 2).astype(np.float32)
        self._cells, self.histograms = v.zeros(2, CELLS, CELLS, LANES), empty_histograms()
        self._sample, self._filter, self._free, self._scratch = (fourier.empty_spectrum(self._cells) for _ in range(4))
        self.respond(image, place)
        learn_colours(self.histograms, self._patch, _MIDDLE_PX, _MIDDLE_PX, *self._object_px, 1.0)
        self.respond(image, place)  # again, now that colours have likelihoods
        fit_confined(
            self._filter, self._sample, self._label, self._support, 0.0, self._free, self._scratch, self._cells
        )
        # The first filter stays for good, since it alone was taught by the user. The others are a ring.
        self._sub_filters = np.zeros((SUB_FILTERS + 1, *self._filter.shape), np.float32)
        self._squared_distances = np.zeros((SUB_FILTERS + 1, SUB_FILTERS + 1))
        self._sub_filters[0], self._reconstruction = self._filter, self._filter.copy()

    def respond(self, image: np.ndarray, place: Place) -> Response | None:
        """None if the window round `place` shows nothing at all."""
        self._window = window = place if abs(place.angle) > UPRIGHT else Place(*place[:4])
        self._patch = self._cutter.cut(image, window, self._object_px, (patch_side(CELLS), patch_side(CELLS)))
        seen = self._patch, self._object_cells, tuple(window), size_of(image)
        model = self.histograms, self._taper, self._filter
        contrast, heights, top = _respond(*seen, *model, self._sample, self._scratch, self._cells)
        return Response(heights, window, self._object_cells, top) if contrast >= FLAT else None

    def learn(self, place: Place, trust: float) -> None:
        """That the object was at `place` in the window last looked at. With less `trust`, the pull is stronger."""
        across, down = self._window.way_to(place)
        x, y = across * self._object_cells[0], down * self._object_cells[1]
        seen = self._patch, self._object_px, self._sample, x, y, float(trust)
        model = self.histograms, self._filter, self._reconstruction, self._label, self._support
        _learn(*seen, *model, self._free, self._scratch, self._cells)
        self._lessons += 1
        if self._lessons % LESSONS_A_SUB_FILTER == 0:
            kept = self._lessons // LESSONS_A_SUB_FILTER
            newest, count = 1 + (kept - 1) % SUB_FILTERS, min(kept, SUB_FILTERS) + 1
            self._sub_filters[newest] = self._filter
            _reconstruct(
                self._sub_filters[:count], self._squared_distances, newest, self._neighbours, self._reconstruction
            )


# A frame's work is gathered in two kernels, since each return to Python may have to wait for another follower.
@kernel
def _respond(
    patch: np.ndarray,
    object_cells: tuple[float, float],
    window: tuple[float, ...],
    size: tuple[int, int],
    histograms: np.ndarray,
    taper: np.ndarray,
    filters: np.ndarray,
    sample: np.ndarray,
    spectrum: np.ndarray,
    cells: np.ndarray,
) -> tuple[float, np.ndarray, tuple[float, float, float]]:
    """The patch's contrast, its response and that one's top. It leaves its transform in `sample`."""
    contrast = describe(patch, histograms, cells)
    _fill_outside(cells, shares_inside(taper.shape, object_cells, window, size))
    colours = mean_likelihoods(cells, COLOUR_SIDES * object_cells[0], COLOUR_SIDES * object_cells[1])
    weigh(cells, taper)
    fourier.forward(cells, sample)
    heights = _correlate(sample, filters, colours, spectrum[:1], cells[:1])
    return contrast, heights, highest(heights, 0.0, 0.0, np.inf)


@kernel
def _learn(
    patch: np.ndarray,
    object_px: tuple[float, float],
    sample: np.ndarray,
    x: float,
    y: float,
    trust: float,
    histograms: np.ndarray,
    filters: np.ndarray,
    reconstruction: np.ndarray,
    label: np.ndarray,
    support: np.ndarray,
    free: np.ndarray,
    confined: np.ndarray,
    cells: np.ndarray,
) -> None:
    _centre_on(sample, x, y)
    v.blend(filters, reconstruction, RECONSTRUCTION_SHARE)
    fit_confined(filters, sample, label, support, PULL / trust, free, confined, cells)
    x_px, y_px = _MIDDLE_PX + CELL_PX * x, _MIDDLE_PX + CELL_PX * y
    learn_colours(histograms, patch, x_px, y_px, object_px[0], object_px[1], COLOUR_RATE * trust)


@kernel
def _fill_outside(cells: np.ndarray, inside: np.ndarray) -> None:
    """Cells beyond the image get the mean of the others. Anything else would be a pattern that stands still."""
    for block in range(len(cells)):
        sums, count = v.filled(0), np.float32(1e-6)
        for i in range(inside.size):
            sums += v.load(cells, (block * inside.size + i) * LANES) * inside.flat[i]
            count += inside.flat[i]
        mean = sums * (1 / count)
        for i in range(inside.size):
            if inside.flat[i] < 1:
                at = (block * inside.size + i) * LANES
                v.store(mean + (v.load(cells, at) - mean) * inside.flat[i], cells, at)


@kernel
def _correlate(
    sample: np.ndarray, filters: np.ndarray, colours: np.ndarray, spectrum: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """heights[p + CELLS / 2] = sum_kq f_k[q] x_k[q + p], of which COLOUR_SHARE is multiplied by `colours`."""
    for at in range(0, spectrum.size, COMPLEX):
        lower = v.times(v.load_complex(sample, at), v.conjugate(v.load_complex(filters, at)))
        upper = at + spectrum.size
        v.store(
            lower + v.times(v.load_complex(sample, upper), v.conjugate(v.load_complex(filters, upper))), spectrum, at
        )
    fourier.inverse(spectrum, cells)
    heights = np.empty((CELLS, CELLS), np.float32)
    for row in range(CELLS):
        for column in range(CELLS):
            at = ((row + CELLS // 2) % CELLS * CELLS + (column + CELLS // 2) % CELLS) * LANES
            heights[row, column] = v.total(v.load(cells, at)) * (1 + COLOUR_SHARE * (colours[row, column] - 1))
    return heights


@kernel
def _centre_on(spectrum: np.ndarray, x: float, y: float) -> None:
    """Shift the features that it stands for, so that what lay (x, y) cells from the middle lies in the middle."""
    blocks, rows, half, _ = spectrum.shape
    turns = np.empty((half, 2))
    for column in range(half):
        angle = math.pi * x * column / (half - 1)
        turns[column, 0], turns[column, 1] = math.cos(angle), math.sin(angle)
    for row in range(rows):
        angle = 2 * math.pi * y * (row if row < rows // 2 else row - rows) / rows
        cos, sin = math.cos(angle), math.sin(angle)
        for column in range(half):
            real, imaginary = (
                cos * turns[column, 0] - sin * turns[column, 1],
                cos * turns[column, 1] + sin * turns[column, 0],
            )
            for block in range(blocks):
                at = ((block * rows + row) * half + column) * COMPLEX
                v.store(v.scaled(v.load_complex(spectrum, at), real, imaginary), spectrum, at)


@kernel
def _reconstruct(sub_filters: np.ndarray, squared: np.ndarray, newest: int, neighbours: int, out: np.ndarray) -> None:
    """The second line of Eq. 8, after bringing the newest sub-filter's distances up to date."""
    count, size = len(sub_filters), out.size
    for i in range(count):
        sums = v.filled(0)
        for at in range(0, size, LANES):
            apart = v.load(sub_filters, i * size + at) - v.load(sub_filters, newest * size + at)
            sums += apart * apart
        squared[i, newest] = squared[newest, i] = v.total(sums)
    weights = reconstruction_weights(squared[:count], neighbours, newest)
    for at in range(0, size, LANES):
        sums = v.filled(0)
        for i in range(count):
            sums += v.load(sub_filters, i * size + at) * weights[i]
        v.store(sums, out, at)
