"""The kernelised correlation filter (KCF) of Henriques et al., and the DBCF follower of Luan et al. on top of it.

Both work in the dual, where a filter is one real number for each frequency, `alpha`, beside a running mean of samples.
"""

import numpy as np
from scipy import fft

from stemline.core import floats as v
from stemline.core.boxes import Box
from stemline.core.compute import kernel
from stemline.core.floats import LANES
from stemline.filters import fourier
from stemline.filters.features import CELL_PX, gradient_cells, patch_side
from stemline.filters.fourier import COMPLEX
from stemline.filters.labels import label_spectrum
from stemline.filters.method import FLAT
from stemline.filters.patches import Place
from stemline.filters.reconstruction import EUCLIDEAN, NEIGHBOURS, reconstruction_weights
from stemline.filters.solvers import RIDGE, Pull
from stemline.filters.windowed import WINDOW_BOXES, WindowedFollower, grid_shape, hann_window

CELLS = 24  # a side of a square window
CHANNELS = 24  # the lanes that `gradient_cells` fills
KERNEL_SD = 0.5
LABEL_SD = 0.1  # rho, in sides of the box
LEARNING_RATE = 0.02
SUB_FILTERS = 20  # T
MOST_PULL = 50.0  # a video never converges, so Algorithm 2 alone would double the pull until nothing is learnt


class KcfFollower(WindowedFollower):
    def __init__(self, image: np.ndarray, box: Box) -> None:
        self._shape = rows, columns = grid_shape(box, CELLS, fourier.LENGTHS)
        self._cells = v.zeros(2, rows, columns, LANES)
        self._sample, self._model = fourier.empty_spectrum(self._cells), fourier.empty_spectrum(self._cells)
        self._taper = np.repeat(hann_window(self._shape)[..., None], LANES, axis=2)
        self._label = label_spectrum(self._shape, LABEL_SD**2 * rows * columns / WINDOW_BOXES**2)
        super().__init__(image, box)

    def _look(self, image: np.ndarray, place: Place) -> bool:
        rows, columns = self._shape
        patch = self._cut(image, place, (columns * CELL_PX, rows * CELL_PX), (patch_side(columns), patch_side(rows)))
        contrast = gradient_cells(patch, 1.0, self._cells)
        self._cells *= self._taper
        fourier.forward(self._cells, self._sample)
        return contrast >= FLAT

    def _start(self) -> None:
        self._model[:] = self._sample
        self._alpha = self._label / (self._own_kernel() + RIDGE)

    def _respond(self) -> np.ndarray:
        return fft.irfft2(self._alpha * kernel_spectrum(self._sample, self._model))

    def _learn(self) -> None:
        self._alpha = self._next_alpha(self._own_kernel())
        v.blend(self._model, self._sample, LEARNING_RATE)

    def _next_alpha(self, own_kernel: np.ndarray) -> np.ndarray:
        return (1 - LEARNING_RATE) * self._alpha + LEARNING_RATE * self._label / (own_kernel + RIDGE)

    def _own_kernel(self) -> np.ndarray:
        return kernel_spectrum(self._sample, self._sample).real


class DbcfFollower(KcfFollower):
    """Each frame is one step of Algorithm 2, and its sub-filter is pulled toward a mix of the last ones."""

    def __init__(self, image: np.ndarray, box: Box, distance: str) -> None:
        self._neighbours = EUCLIDEAN if distance == "euclidean" else NEIGHBOURS
        super().__init__(image, box)

    def _start(self) -> None:
        super()._start()
        self._pull, self._reconstruction, self._steps = Pull(most=MOST_PULL), self._alpha, 0
        # A ring: the newest sub-filter replaces the oldest, and so does its row of distances.
        self._sub_filters = np.tile(self._alpha.ravel(), (SUB_FILTERS + 1, 1))
        self._squared_distances = np.zeros((SUB_FILTERS + 1, SUB_FILTERS + 1))
        self._repeats = np.full(self._alpha.shape, 2.0)  # in the whole spectrum, of which alpha is half
        self._repeats[:, [0, -1]] = 1

    def _next_alpha(self, own_kernel: np.ndarray) -> np.ndarray:
        """Eq. 8 in the dual, which equals eta alpha_kcf + (1 - eta) beta."""
        sigma = self._pull.sigma
        alpha = (self._label + sigma * self._reconstruction) / (own_kernel + (RIDGE + sigma))
        self._steps += 1
        newest, count = self._steps % (SUB_FILTERS + 1), min(self._steps, SUB_FILTERS) + 1
        self._sub_filters[newest] = alpha.ravel()
        distances = (self._sub_filters - alpha.ravel()) ** 2 @ self._repeats.ravel()
        self._squared_distances[newest] = self._squared_distances[:, newest] = distances
        self._pull.note_step(distances[newest - 1] ** 0.5)
        weights = reconstruction_weights(self._squared_distances[:count], self._neighbours, newest)
        self._reconstruction = (weights @ self._sub_filters[:count]).reshape(alpha.shape)
        return alpha


def kernel_spectrum(sample: np.ndarray, model: np.ndarray) -> np.ndarray:
    """The transform of k[p] = exp(-mean_q (sample[q + p] - model[q])^2 / KERNEL_SD^2), from their spectra."""
    squared_distances = fft.irfft2(_distance_spectrum(sample, model))
    return fft.rfft2(np.exp(squared_distances * (-1 / (KERNEL_SD**2 * CHANNELS * squared_distances.size))))


@kernel
def _distance_spectrum(sample: np.ndarray, model: np.ndarray) -> np.ndarray:
    """The transform of d[p] = sum_q |sample[q + p] - model[q]|^2 = |sample|^2 + |model|^2 - 2 correlation[p]."""
    blocks, rows, half, _ = sample.shape
    spectrum, energy = np.empty((rows, half), np.complex128), 0.0
    for row in range(rows):
        for column in range(half):
            cross = squares = v.as_complex(v.filled(0), v.filled(0))
            for block in range(blocks):
                at = ((block * rows + row) * half + column) * COMPLEX
                a, b = v.load_complex(sample, at), v.load_complex(model, at)
                cross += v.times(a, v.conjugate(b))
                squares += a * a + b * b
            spectrum[row, column] = -2 * complex(v.total(v.real(cross)), v.total(v.imaginary(cross)))
            energy += v.total(v.real(squares) + v.imaginary(squares)) * (2 if 0 < column < half - 1 else 1)
    spectrum[0, 0] += energy
    return spectrum
