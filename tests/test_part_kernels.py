"""The kernels that find rigid parts, against plain statements of what they compute."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import clouds
from scipy import ndimage

from stemline.line.rigid import alignment, coarse, details
from stemline.line.rigid.harmonics import describe, pooled_gradients
from stemline.line.rigid.picture import Picture
from stemline.line.rigid.pyramid import Pyramid, read
from stemline.line.rigid.scene import Scene
from stemline.line.rigid.sightings import leaders

IMAGE = clouds(4, (91, 91), (1.5, 3))[..., 0].copy()
SEEDS = st.integers(0, 2**32 - 1)


@given(SEEDS)
def test_reading_is_bilinear_and_repeats_the_edge(seed):
    x, y = np.random.default_rng(seed).uniform(-20, 110, (2, 50))
    expected = ndimage.map_coordinates(IMAGE.astype(float), [y, x], order=1, mode="nearest")
    assert np.allclose(read(IMAGE, x + 1j * y), expected, atol=0.2)


@pytest.mark.parametrize("step_px", [0.7, 1.0, 1.6, 2.0, 5.3])
def test_a_shrunk_image_says_where_its_pixels_lie(step_px):
    small, origin = Pyramid(np.tile(np.arange(256, dtype=np.uint8), (64, 1))).shrunk(step_px)
    assert np.allclose(small[3, 3:-3], origin + step_px * np.arange(small.shape[1])[3:-3], atol=1)


@pytest.mark.parametrize("shape", [(91, 91), (30, 47), (32, 9)])
def test_pooled_gradients(shape):
    image = np.ascontiguousarray(IMAGE[: shape[0], : shape[1]])
    grey = image.astype(float)
    g = np.pad(grey[1:-1, 2:] - grey[1:-1, :-2] + 1j * (grey[2:, 1:-1] - grey[:-2, 1:-1]), 1)
    axis, pool = g**2 / np.maximum(np.abs(g), 1e-9), np.array([1, 3, 5, 6, 5, 3, 1]) / 24
    planes = np.array([np.abs(g), g.real, g.imag, axis.real, axis.imag])
    expected = ndimage.correlate(planes, np.outer(pool, pool)[None], mode="constant")[:, ::3, ::3]
    assert np.allclose(pooled_gradients(image), expected, atol=0.01)


def test_turning_the_features_is_turning_the_image():
    assert np.allclose(coarse.turned(describe(IMAGE, 2), -np.pi / 2), describe(np.rot90(IMAGE).copy(), 2), atol=1e-3)


@given(SEEDS)
def test_a_sparse_response(seed):
    rng = np.random.default_rng(seed)
    padded, offsets, weights = rng.random(400, np.float32), rng.integers(200, size=9), rng.random(9, np.float32)
    response = np.empty(128, np.float32)
    coarse.respond_sparsely(padded, offsets, weights, response)
    assert np.allclose(response, padded[np.arange(128)[:, None] + offsets] @ weights, atol=1e-4)


def test_a_probes_correlation_is_that_of_its_patches():
    probes = Picture(IMAGE, np.full_like(IMAGE, 255), 45 + 45j).probes(1.0, 4, 3, 40)
    centre, turn, line = 45.8 + 44.5j, np.exp(0.02j), np.arange(4) - 1.5
    grids = probes.centres[:, None] + (line + 1j * line[:, None]).ravel()
    pairs = zip(read(IMAGE, grids + (45 + 45j)), read(IMAGE, centre + turn * grids), strict=True)
    verdict = alignment.align(probes, Pyramid(IMAGE), np.array([[centre, turn]]), 0)[0]
    assert np.allclose(verdict[alignment.CORRELATION], [np.corrcoef(*pair)[0, 1] for pair in pairs], atol=0.01)


@given(st.complex_numbers(max_magnitude=0.8), st.complex_numbers(max_magnitude=0.012))
def test_alignment_returns_to_the_taught_pose(shift, twist):
    probes = Picture(IMAGE, np.full_like(IMAGE, 255), 45 + 45j).probes(1.0, 8, 5, 48)
    poses = np.array([[45 + 45j + shift, 1 + twist]])
    alignment.align(probes, Pyramid(IMAGE), poses, 10)
    assert np.abs(poses[0] - (45 + 45j, 1)) @ (1, 45) < 0.04


def test_a_mix_of_colours():
    image, mix = clouds(5, (70, 50)), (0.9, -0.25, -0.5, 64.0)
    assert np.allclose(Scene(image)[mix][0], (image @ mix[:3] + mix[3]).clip(0, 255), atol=1.5)


@given(SEEDS)
def test_leaders(seed):
    rng = np.random.default_rng(seed)
    places, scores, kept = rng.uniform(-30, 30, (80, 2)) @ (1, 1j), rng.random(80), []
    for row in np.argsort(-scores):
        near = [other for other in kept if abs(places[other] - places[row]) < 9]
        if len(near) < 2 and all(scores[other] <= scores[row] + 0.3 for other in near):
            kept.append(row)
    assert leaders(np.column_stack([places, places]), scores, 9, 0.3, 2).tolist() == kept


def test_a_cover_explains_only_what_is_under_it():
    weights, bands = np.full(24, 1 / 24, np.float32), np.arange(24)[None]
    differing = np.zeros((3, 24), np.float32)
    differing[1:, :5], differing[2, [10, 15, 20]] = 1, 1
    left = details.unexplained(differing, weights, weights.astype(float), bands)
    assert np.allclose(left, np.array([0, -1, 2]) / 24, atol=1e-6)  # a fifth of the cover's five may stick out
