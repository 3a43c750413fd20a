import cv2
import numpy as np
import pytest
from helpers import write_video

from stemline.io.sources import Video
from stemline.line.camera_watch import CameraWatch

RATE_HZ = 25


def belt(places_px, noise_sd=2.0, level=90, texture_sd=6.0):
    """Bright discs, unevenly spaced, on a belt that has travelled so far in each frame."""
    rng = np.random.default_rng(1)
    strip = level + cv2.GaussianBlur(rng.normal(0, 5 * texture_sd, (120, 1500)), (0, 0), 1.5)
    for x in np.cumsum(rng.integers(60, 110, 20)):
        cv2.circle(strip, (int(x), int(rng.integers(30, 90))), 20, 220, -1)
    strip[:8] = level  # the rail
    views = (strip[:, place : place + 160] + rng.normal(0, noise_sd, (120, 160)) for place in places_px)
    return [cv2.cvtColor(view.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR) for view in views]


def gaps(images, times_s=None):
    watch = CameraWatch()
    times_s = np.arange(len(images)) / RATE_HZ if times_s is None else times_s
    notices = [
        one for frame, shot in enumerate(zip(times_s, images, strict=True)) for one in watch.update(frame, *shot)
    ]
    notices += watch.finish(times_s[-1])
    assert [notice[:2] for notice in notices[::2]] == [notice[:2] for notice in notices[1::2]]
    return [(fault, pytest.approx((since_s, until_s), abs=0.1)) for fault, since_s, until_s in notices[1::2]]


def compressed(images, tmp_path):
    return [image for _, image in Video(write_video(tmp_path / "belt.mp4", images, RATE_HZ), 1).pictures(print)]


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_freeze_is_a_gap(tmp_path, is_compressed):
    images = belt(range(0, 450, 3))
    images[50:100] = [images[50]] * 50
    assert gaps(compressed(images, tmp_path) if is_compressed else images) == [("frozen", (2, 4))]


@pytest.mark.parametrize(("noise_sd", "is_compressed"), [(2, False), (2, True), (0.3, True), (0, True), (0, False)])
def test_a_belt_that_stops_dead_is_no_freeze(tmp_path, noise_sd, is_compressed):
    images = belt([*range(0, 150, 3), *[150] * 100, *range(150, 300, 3)], noise_sd)
    assert gaps(compressed(images, tmp_path) if is_compressed else images) == []


def test_a_stop_on_a_pure_black_belt_is_no_freeze():
    assert gaps(belt([*range(0, 150, 3), *[150] * 50], noise_sd=0, level=0, texture_sd=0)) == []


def test_a_fast_start_or_a_change_of_light_after_a_stop_is_no_freeze(tmp_path):
    slow = belt([*range(50), *[50] * 50], noise_sd=0)
    for after in (belt(range(65, 400, 15), noise_sd=0), [slow[-1] // 2] * 10):
        assert gaps(compressed(slow + after, tmp_path)) == []


def test_darkness_is_a_gap_but_a_flicker_or_an_empty_black_belt_is_not():
    images = belt(range(0, 450, 3))
    images[20:25], images[50:100] = [image // 20 for image in images[20:25]], [image // 20 for image in images[50:100]]
    assert gaps(images) == [("dark", (2, 4))]
    assert gaps([images[0] * 0] * 50 + images[100:]) == [("dark", (0, 2))]
    assert gaps(images[:100]) == [("dark", (2, 4))]
    black = belt(range(0, 150, 3), level=8, texture_sd=1)
    assert gaps(black + [np.minimum(image, 12) for image in black]) == []


def test_late_frames_are_a_gap_and_a_slow_camera_is_not():
    images = belt(range(0, 300, 3))
    assert gaps(images, np.r_[0:50, 100:150] / RATE_HZ) == [("stalled", (2, 4))]
    assert gaps(images, np.arange(100) * 2.0) == []


def test_dropped_frames_are_counted_from_times_and_from_numbers():
    watch = CameraWatch()
    for frame, tick, image in zip([0, 1, 2, 3, 4, 7, 8], [0, 1, 2, 3, 6, 9, 10], belt(range(7)), strict=True):
        watch.update(frame, tick / RATE_HZ, image)
    assert watch.dropped == 4
    assert [notice.fault for now_s in (1, 3, 4) for notice in watch.wait(now_s)] == ["stalled"]
