import numpy as np
import pytest
from flat_belts import RATE_HZ, Belt, drive, row
from scipy import ndimage

import stemline as sl
from stemline.line.counting.cover import DARKEST, LEAST_CONTRAST, contrast, kinship
from stemline.motion.belt import BeltMotion
from stemline.motion.belt_patches import PATCH, Detail, likeness, shrunk, summit, support, textured

rng = np.random.default_rng(0)


@pytest.mark.parametrize(("step", "channels"), [(1, 3), (3, 1), (4, 3), (6, 3)])
def test_shrunk_is_a_mean_under_a_tent(step, channels):
    image, reach = rng.integers(0, 256, (37, 50, channels), np.uint8), step // 2
    tent = step - np.abs(np.arange(step + 2 * reach) - (step + 2 * reach - 1) / 2)
    padded = np.pad(image, ((reach, reach), (reach, reach), (0, 0)), "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (len(tent),) * 2, (0, 1))[::step, ::step]
    expected = (windows @ tent @ tent / tent.sum() ** 2)[: 37 // step, : 50 // step]
    assert shrunk(image, step) == pytest.approx(np.broadcast_to(expected, (*expected.shape[:2], 3)), abs=1e-3)


def test_likeness_is_a_cosine():
    now, before = (Detail.of(rng.uniform(0, 255, (30, 40, 3)).astype(np.float32)) for _ in range(2))
    fits = likeness(now, before, np.array([[8, 16]]), np.array([3 - 2j, 9 + 0j]))
    a, b = now.values[16:24, 8:16].ravel(), before.values[18:26, 5:13].ravel()
    assert fits[0, 0] == pytest.approx(a @ b / np.linalg.norm(a) / np.linalg.norm(b), abs=1e-3) and np.isnan(fits[1, 0])


def test_support_is_a_weighted_share():
    fits, weights = rng.uniform(0, 1, (3, 20)).astype(np.float32), rng.uniform(0, 2, 20)
    fits[1, :7] = np.nan
    agreement, spare = np.nan_to_num(np.clip((fits - 0.4) / 0.5, 0, 1)), weights.sum() / 10
    expected = (agreement @ weights + 0.3 * spare) / (~np.isnan(fits) @ weights + spare)
    assert support(fits, weights) == pytest.approx(expected, abs=1e-5)


def test_summit_is_the_top_of_a_parabola():
    y, x = np.mgrid[-1:2, -1:2].reshape(2, 9, 1)
    fits = np.hstack([1 - 0.1 * (x - 0.3) ** 2 - 0.2 * (y + 0.2) ** 2, 0.3 + 0.2 * x]).astype(np.float32)
    assert summit(fits, np.ones(2))[:2] == pytest.approx((0.3, -0.2), abs=1e-4)


def test_a_rail_shows_no_motion_along_it():
    rails = np.sin(np.arange(25, dtype=np.float32))[:, None].repeat(33, axis=1) * 10
    assert len(textured(rails, 1.0, 0.0)[0]) == len(textured(rails, 0.0, 0.0)[0]) == 0
    corners, contrasts = textured(rails, 0.0, 1.0)
    assert len(corners) == 12 and contrasts[0] == pytest.approx(np.sqrt(np.mean(rails[:PATCH] ** 2)), rel=1e-4)


def test_contrast_and_kinship():
    picture = ndimage.uniform_filter(rng.uniform(0, 255, (6, 7, 3)), 5).astype(np.float32)
    ground, colours, weights = picture[::-1].copy(), picture.reshape(-1, 3), rng.uniform(0, 1, 42)
    expected = np.abs(picture - ground).max(axis=2) / (ground.mean(axis=2) + DARKEST)
    assert contrast(picture, ground) == pytest.approx(expected, abs=1e-5)
    apart = np.abs(colours[:, None] - colours).max(axis=2) / (colours.mean(axis=1)[:, None] + DARKEST)
    expected = np.maximum(1 - (apart / LEAST_CONTRAST) ** 2, 0) @ weights
    assert kinship(colours, colours, weights) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("style", ["worn", "woven", "plain"])
def test_the_travel_through_a_creep_a_run_a_stop_and_a_reversal(style):
    belt = Belt(row(12, 280), drive((30, 0.5), (40, 9), (20, 0), (15, -6)), style)
    motion = BeltMotion(28)
    steps = [motion.update(sl.Frame(belt.image(n), None, n / RATE_HZ)) for n in range(len(belt.travel))]
    travel = np.cumsum([step.moved_px for step in steps])
    assert np.abs(travel - belt.travel).max() < 6 and np.abs(travel[71:91] - travel[70]).max() < 0.5
    assert motion.velocity_px_s == pytest.approx(-6 * RATE_HZ, abs=8)
