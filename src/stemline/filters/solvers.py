"""Filters learnt from a set of samples: ASEF, MOSSE, MCCF and DBCF, with the equation numbers of Luan et al.

`samples` is (count, rows, columns, channels). `wanted` is the response that each should give, (count, rows, columns),
or one for all; zeros mark a sample of what is not the object. A filter is (rows, columns, channels) and lies over a
sample as a template does: response[p] = sum_q filter[q] . sample[p + q - middle], middle = (rows // 2, columns // 2).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import fft

from stemline.core.errors import InputError
from stemline.filters.labels import bell
from stemline.filters.reconstruction import NEIGHBOURS, reconstruction_weights

RIDGE = 1e-4  # lambda
FIRST_PULL = 0.25  # sigma at t = 0
PROGRESS = 0.7  # eta: the pull doubles unless a step is this much shorter than the best so far
VALUES_AT_ONCE = 2**20  # bounds the memory that spectra take
_PLANE = (-3, -2)


@dataclass
class Pull:
    """Sigma, under lines 7-13 of Algorithm 2."""

    sigma: float = FIRST_PULL
    most: float = np.inf
    _shortest_step: float = np.inf

    def note_step(self, length: float) -> None:
        if length < PROGRESS * self._shortest_step:
            self._shortest_step = length
        else:
            self.sigma = min(2 * self.sigma, self.most)


def gaussian_response(shape: tuple[int, int], variance_px2: float = 2.0) -> np.ndarray:
    """What to want of a sample with the object in its middle.

    It sums to 0. Samples of zero mean cannot give any other sum, and a filter that tried would be swamped by its mean.
    """
    response = bell(shape, variance_px2)
    return response - response.mean()


def asef(samples: np.ndarray, wanted: np.ndarray, ridge: float = RIDGE) -> np.ndarray:
    """The mean of the filters that each fit one sample."""
    total = sum(
        np.sum(x * y.conj() / (np.sum(np.abs(x) ** 2, axis=-1, keepdims=True) + ridge), axis=0)
        for x, y in _spectra(samples, _checked(samples, wanted))
    )
    return _template(np.divide(total, len(samples)), samples.shape[1:3])


def mosse(samples: np.ndarray, wanted: np.ndarray, ridge: float = RIDGE) -> np.ndarray:
    """The one filter that fits all samples best: Eq. 3 with a single channel."""
    if samples.shape[-1] != 1:
        raise InputError(f"MOSSE takes one channel, not {samples.shape[-1]}. Use MCCF for several.")
    return mccf(samples, wanted, ridge)


def mccf(samples: np.ndarray, wanted: np.ndarray, ridge: float = RIDGE) -> np.ndarray:
    """Eq. 3."""
    return _NormalEquations.of(samples, _checked(samples, wanted)).solve(ridge)


def dbcf(
    samples: np.ndarray,
    wanted: np.ndarray,
    ridge: float = RIDGE,
    neighbours: int = NEIGHBOURS,
    first_pull: float = FIRST_PULL,
    steps: int = 12,
) -> np.ndarray:
    """Algorithm 2. The first half of the samples gives the first sub-filter, and the rest join in `steps` batches.

    Put variants last. `neighbours=EUCLIDEAN` chooses Eq. 10 for Eq. 9.
    """
    wanted = _checked(samples, wanted)
    half = (len(samples) + 1) // 2
    equations = _NormalEquations.of(samples[:half], wanted[:half])
    sub_filters = [equations.solve(ridge)]
    reconstruction, pull = sub_filters[0], Pull(first_pull)
    squared_distances = np.zeros((steps + 1, steps + 1))
    for newest, (start, stop) in enumerate(pairwise(np.linspace(half, len(samples), steps + 1).astype(int)), 1):
        equations.add(samples[start:stop], wanted[start:stop])
        sub_filters.append(equations.solve(ridge, pull.sigma, reconstruction))
        for i, earlier in enumerate(sub_filters):
            squared_distances[newest, i] = squared_distances[i, newest] = np.sum((sub_filters[-1] - earlier) ** 2)
        pull.note_step(float(squared_distances[newest, newest - 1]) ** 0.5)
        weights = reconstruction_weights(squared_distances[: newest + 1], neighbours, newest)
        reconstruction = np.tensordot(weights, sub_filters, 1)
    return sub_filters[-1]


def respond(filters: np.ndarray, features: np.ndarray) -> np.ndarray:
    """A filter's response with its middle on each pixel of an image's features, which count as 0 outside the image.

    Leading axes of either are broadcast, so a stack of filters shares one transform of the image.
    """
    (rows, columns), (height, width) = filters.shape[-3:-1], features.shape[-3:-1]
    padded = [fft.next_fast_len(max(a + b // 2, b), real=True) for a, b in ((height, rows), (width, columns))]
    spectrum = np.vecdot(fft.rfft2(filters.astype(features.dtype), padded, _PLANE), fft.rfft2(features, padded, _PLANE))
    return np.roll(fft.irfft2(spectrum, padded), (rows // 2, columns // 2), (-2, -1))[..., :height, :width]


@dataclass
class _NormalEquations:
    """The sums in Eq. 3 and 8: one system of channels x channels for each frequency."""

    shape: tuple[int, ...]
    gram: np.ndarray
    moment: np.ndarray

    @staticmethod
    def of(samples: np.ndarray, wanted: np.ndarray) -> "_NormalEquations":
        _, rows, columns, channels = samples.shape
        half = (rows, columns // 2 + 1, channels)
        equations = _NormalEquations((rows, columns), np.zeros((*half, channels), complex), np.zeros(half, complex))
        equations.add(samples, wanted)
        return equations

    def add(self, samples: np.ndarray, wanted: np.ndarray) -> None:
        for x, y in _spectra(samples, wanted):
            by_frequency = np.ascontiguousarray(np.moveaxis(x, 0, -1))
            self.gram += by_frequency @ by_frequency.conj().mT
            self.moment += np.vecdot(np.moveaxis(y, 0, -1), by_frequency)

    def solve(self, ridge: float, pull: float = 0.0, toward: np.ndarray | None = None) -> np.ndarray:
        moment = self.moment
        if toward is not None:
            moment = moment + pull * fft.rfft2(fft.ifftshift(toward, _PLANE), axes=_PLANE)
        gram = self.gram + (ridge + pull) * np.eye(moment.shape[-1])
        return _template(np.linalg.solve(gram, moment[..., None])[..., 0], self.shape)


def _checked(samples: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """One wanted response for each sample."""
    if samples.ndim != 4 or samples.size == 0 or wanted.shape not in (samples.shape[:3], samples.shape[1:3]):
        raise InputError(
            "A filter needs samples of (count, rows, columns, channels) and responses of the same rows and columns, "
            f"not {samples.shape} and {wanted.shape}."
        )
    return np.broadcast_to(wanted, samples.shape[:3])


def _spectra(samples: np.ndarray, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    count = max(VALUES_AT_ONCE // int(np.prod(samples.shape[1:])), 1)
    for start in range(0, len(samples), count):
        x, y = (part[start : start + count].astype(float) for part in (samples, wanted[..., None]))
        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            raise InputError("A sample or its response holds NaN or infinity. Leave that sample out.")
        yield fft.rfft2(x, axes=_PLANE), fft.rfft2(y, axes=_PLANE)


def _template(spectrum: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return fft.fftshift(fft.irfft2(spectrum, shape, _PLANE), _PLANE)
