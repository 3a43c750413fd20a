from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import CrookedRig
from scipy import ndimage

import stemline as sl
from stemline.core import cores
from stemline.core.frame import as_grey
from stemline.stereo import sgm
from stemline.stereo.lanes import BLOCK
from stemline.stereo.rectify import Rectifier
from stemline.stereo.subpixel import refine_disparity


def texture(shape, seed=0, blur=1.0):
    field = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=shape), (0, 0), blur)
    return np.clip(128 + 45 * field / field.std(), 0, 255).astype(np.uint8)


def shifted(image, by):
    return ndimage.shift(image.astype(float), (0, -by)).round().clip(0, 255).astype(np.uint8)


def plain_totals(left, right, limit):
    """C + the three carries, stated without any care for speed."""
    height, width = left.shape

    def census(image):
        padded, r = np.pad(image, sgm.REACH, "edge"), sgm.REACH
        return np.stack(
            [padded[r + dy : r + dy + height, r + dx : r + dx + width] < image for dy, dx in sgm.CENSUS], -1
        )

    ours, theirs = census(left), census(right)
    costs = np.stack([(ours != np.roll(theirs, d, axis=1)).sum(-1) for d in range(limit)], -1)

    def carries(costs, image):
        out = np.zeros_like(costs)
        for i in range(1, len(costs)):
            path = costs[i - 1] + out[i - 1]
            beside = np.pad(path, ((0, 0), (1, 1)), constant_values=999)
            best = np.minimum(path, np.minimum(beside[:, :-2], beside[:, 2:]) + sgm.STEP_PENALTY)
            jump = np.maximum(sgm.JUMP_PENALTY - np.abs(image[i] - image[i - 1]), sgm.EDGE_JUMP_PENALTY)
            out[i] = np.minimum(best - path.min(-1, keepdims=True), jump[:, None])
        return out

    across, image = costs.swapaxes(0, 1), left.T.astype(int)
    sideways = carries(across, image) + carries(across[::-1], image[::-1])[::-1]
    return costs + carries(costs, image.T) + sideways.swapaxes(0, 1)


def test_kernel_minimises_the_stated_sum():
    left = texture((40, 260))
    right = np.vstack([shifted(left[:20], 9.4), shifted(left[20:], 30)]) // 2 + texture((40, 260), 1) // 6
    padded = [np.pad(i, ((sgm.REACH,) * 2, (sgm.REACH, sgm.REACH + BLOCK)), "edge") for i in (left, right[:, ::-1])]
    found = np.empty(left.shape, np.float32)
    sgm.match_strip(*padded, (0,), 64, 0, 0, 40, found)

    totals = plain_totals(left, right, 64)
    best = totals.argmin(-1)[..., None]
    below, middle, above = (np.take_along_axis(totals, (best + k).clip(0, 63), -1)[..., 0] for k in (-1, 0, 1))
    expected = best[..., 0] + (below - above) / (2 * np.maximum(np.maximum(below, above) - middle, 1))
    compared = found > 0
    compared[:, :130] = False  # the two differ in what lies beyond the left border, which the paths carry a while
    assert compared[:, 130:].mean() > 0.8
    assert found[compared] == pytest.approx(expected[compared], abs=1e-4)


@pytest.mark.parametrize(("shift", "limit"), [(7.5, 16), (20.25, 64), (90, 100), (150.5, 160)])
def test_known_shift_is_found_to_a_fraction_of_a_pixel_up_to_the_left_border(shift, limit):
    left = texture((70, 333))
    found = sl.disparity(left, shifted(left, shift), limit)
    seen = found[:, int(shift) + 4 :]
    assert found.dtype == np.float32
    assert np.isfinite(seen[:, :10]).mean() > 0.9
    assert np.nanmean(np.abs(seen - shift)) < 0.25
    assert np.isnan(found[:, : int(shift) - 2]).mean() > 0.8


def test_what_the_right_camera_cannot_see_is_unknown():
    left, post = texture((80, 300)), texture((80, 60), 1)
    right = shifted(left, 5)
    left[:, 150:210], right[:, 125:185] = post, post
    found = sl.disparity(left, right)
    assert np.isnan(found[:, 132:148]).mean() > 0.9
    assert np.nanmedian(found[:, 155:205]) == pytest.approx(25, abs=0.1)


def test_blank_and_unrelated_images_give_no_depth():
    blank = np.zeros((64, 200), np.uint8)
    assert np.isnan(sl.disparity(blank, blank)).all()
    assert np.isfinite(sl.disparity(texture((99, 300)), texture((99, 300), 1))).mean() < 0.35


def test_result_is_the_same_on_one_core_and_for_a_strided_view(frames, monkeypatch):
    left, right = frames[0].left, frames[0].right
    expected = sl.disparity(left, right)
    monkeypatch.setattr(cores, "core_count", lambda: 1)
    np.testing.assert_array_equal(sl.disparity(np.asfortranarray(as_grey(left)), right), expected)


@pytest.mark.parametrize("limit", [0, 257, 64.5])
def test_impossible_range_is_refused(limit):
    with pytest.raises(sl.StemlineError, match="max_disparity"):
        sl.disparity(texture((40, 40)), texture((40, 40)), limit)


@pytest.mark.parametrize("shift", [6.0, 6.25, 6.5, 6.75])
def test_refinement_is_not_drawn_to_whole_pixels(shift):
    left = texture((60, 120), blur=1.5)
    right = shifted(left, shift)
    found = [refine_disparity(left, right, x, y, 5, 2, 6.0) for x in range(30, 100, 7) for y in range(5, 55, 5)]
    assert np.nanmedian(found) == pytest.approx(shift, abs=0.02)


@pytest.fixture(scope="module")
def crooked(walk):
    return CrookedRig(walk.rig)


def test_raw_frames_are_rectified_and_give_true_depths_at_their_own_pixels(crooked, frames, true_depth_m):
    raw = crooked.frame(frames[0])
    rectifier = Rectifier.for_pair(crooked.rig, raw.left, raw.right)
    assert rectifier.remaps
    assert not rectifier.warnings
    _, depth = rectifier.depth_as_shot(sl.disparity(rectifier.left(raw.left), rectifier.right(raw.right)))
    truth = crooked.shoot(true_depth_m(0), interpolation=cv2.INTER_NEAREST)
    near = (truth < 8) & np.isfinite(depth)
    assert near.mean() > 0.2
    assert np.median(np.abs(depth[near] / truth[near] - 1)) < 0.03


def test_a_calibration_that_the_frames_do_not_need_is_doubted_wherever_lengths_are_given(crooked, frames):
    rig, (left, right) = replace(crooked.rig, stated=None), (frames[0].left, frames[0].right)
    (survey := sl.Survey(rig)).update(frames[0])
    assert "another camera" in Rectifier.for_pair(rig, left, right).warnings[0]
    assert "another camera" in survey.warnings()[0]
    assert {"another camera" in stem.reason for stem in sl.measure(left, right, rig) if stem.dbh_cm} == {True}
    assert Rectifier.for_pair(crooked.rig, left, right).warnings == []  # it states its rectified geometry


def test_rows_that_are_out_of_line_are_mended_with_a_warning(walk, frames):
    left, right = frames[0].left, frames[0].right
    knocked = cv2.warpAffine(right, np.array([[1, -0.004, 0.96], [0.004, 1, 4.0]]), None)
    rectifier = Rectifier.for_pair(walk.rig, left, knocked)
    assert "out of line" in rectifier.warnings[0]
    expected = sl.disparity(left, right)
    assert (
        np.mean(np.abs(sl.disparity(left, rectifier.right(knocked)) - expected) < 1)
        > 0.9 * np.isfinite(expected).mean()
    )


def test_frames_that_the_camera_rectified_are_left_alone(crooked, walk, frames):
    rectifier = Rectifier.for_pair(crooked.rig, frames[0].left, frames[0].right)
    assert rectifier.left(frames[0].left) is frames[0].left
    assert rectifier.pinhole == walk.rig.stated


def test_swapped_cameras_are_noticed_raw_or_rectified(crooked, walk, frames):
    for rig, frame in ((walk.rig, frames[0]), (crooked.rig, frames[0]), (crooked.rig, crooked.frame(frames[0]))):
        with pytest.raises(sl.StemlineError, match="swapped"):
            Rectifier.for_pair(rig, frame.right, frame.left)


def test_real_shots_of_a_poor_rig_are_rectified_and_not_called_swapped(data):
    folder = data / "stems/treevision"
    rig = sl.load_rig(folder / "stereo_trunks.yml", unit="mm")
    pairs = list(zip(sorted((folder / "left").iterdir()), sorted((folder / "right").iterdir()), strict=True))
    assert len(pairs) == 10
    for pair in pairs:
        assert Rectifier.for_pair(rig, *(cv2.imread(str(path)) for path in pair)).remaps
