import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import FACE, GROUND, box_at, centre, clouds, paste, tiles

import stemline as sl
from stemline.io.otb import read_targets
from stemline.scoring.following import combine, score_sequence
from stemline.simulate.belt_scenes import FOLLOWED, BeltSettings, belt_scene

FIRST = paste(GROUND, 100, 160)


def settled(ground=GROUND, frames=15):
    """A follower that has watched the face come to (130, 160)."""
    follower = sl.Follower(paste(ground, 130 - 2 * frames, 160), box_at(130 - 2 * frames, 160))
    for left in reversed(range(frames)):
        follower.update(paste(ground, 130 - 2 * left, 160))
    return follower


def is_on(followed, x, y):
    return followed.state == "tracked" and centre(followed.box) == pytest.approx((x, y), abs=3)


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        lambda image: image[..., 1],
        np.asfortranarray,
        lambda image: image.astype(np.uint16) * 257,
        lambda image: image.astype(np.uint16) * 4,
        lambda image: image[..., 1].astype(np.uint16) * 3 + 29000,
    ],
    ids=["colour", "grey and strided", "by columns", "16 bits", "10 bits", "thermal"],
)
def test_a_known_path_is_followed_to_a_fraction_of_a_pixel(convert):
    follower, errors = sl.Follower(convert(FIRST), box_at(100, 160)), []
    for step in range(1, 30):
        x, y = 100 + 3.37 * step, 160 + 30 * np.sin(step / 5)
        image = convert(paste(GROUND, x, y))
        kept = image.copy()
        box, confidence, state = follower.update(image)
        errors.append(np.hypot(*np.subtract(centre(box), (x, y))))
        assert state == "tracked" and confidence > 0.9 and np.array_equal(image, kept)
    assert np.mean(errors) < 0.4


@pytest.mark.parametrize("stretch", [(2, 2), (0.5, 0.5), (1.5, 1), (0.8, 1.2)])
def test_size_and_aspect_are_followed(stretch):
    follower = sl.Follower(FIRST, box_at(100, 160))
    for share in np.minimum(np.arange(1, 60) / 50, 1):
        box = follower.update(paste(GROUND, 100 + 80 * share, 160, stretch=np.power(stretch, share))).box
    assert box[2:] == pytest.approx(np.multiply(stretch, 48), rel=0.1)


def test_a_turning_object_is_followed_right_round():
    follower = sl.Follower(FIRST, box_at(100, 160))
    for step in range(1, 91):
        assert is_on(follower.update(paste(GROUND, 100 + step, 160, angle=np.radians(4 * step))), 100 + step, 160)


def test_a_hidden_object_is_occluded_and_then_lost_and_its_cover_is_not_learnt():
    follower, covered = settled(), paste(GROUND, 130, 160, clouds(5, (90, 90), (1, 2)))
    hidden = [follower.update(covered) for _ in range(80)]
    assert [each.state for each in hidden] == ["occluded"] * 50 + ["lost"] * 30
    assert max(each.confidence for each in hidden) < 0.5
    back = follower.update(paste(GROUND, 130, 160))
    assert is_on(back, 130, 160) and back.confidence > 0.99


def test_an_object_that_changed_while_hidden_is_taken_up_again():
    follower, changed = settled(), paste(GROUND, 140, 160, np.vstack([FACE[:32], tiles(3)[32:]]))
    assert [follower.update(GROUND).state for _ in range(60)][-1] == "lost"
    found = [follower.update(changed) for _ in range(25)]
    assert found[15].state == "lost" and is_on(found[-1], 140, 160)


@pytest.mark.parametrize(
    ("angle", "scale"), [(0, 1), (0.8, 1), (np.pi, 1), (-1.9, 1), (0, 1.3), (0, 0.75)], ids=lambda value: f"{value:.1f}"
)
def test_an_object_that_left_is_found_at_once_anywhere(angle, scale):
    follower = settled()
    states = [follower.update(paste(GROUND, x, 160)).state for x in range(120, -200, -10)]
    assert set(states[:10]) == {"tracked"} and set(states[15:]) == {"lost"}
    assert is_on(follower.update(paste(GROUND, 400, 60, angle=angle, stretch=(scale, scale))), 400, 60)


def test_a_large_frame_is_searched_in_turns():
    ground = np.tile(GROUND, (4, 4, 1))
    follower, back = settled(ground, 3), paste(ground, 1800, 1200)
    assert {follower.update(ground).state for _ in range(10)} == {"occluded"}
    assert is_on([follower.update(back) for _ in range(5)][-1], 1800, 1200)


@pytest.mark.parametrize("place", [(350, 240), (130, 215), (190, 160)])
@pytest.mark.parametrize("black_frames", [0, 5])
def test_a_twin_that_was_there_all_along_is_not_taken(place, black_frames):
    ground = paste(GROUND, *place)
    follower = settled(ground)
    assert "tracked" not in {follower.update(image).state for image in [ground * 0] * black_frames + [ground] * 70}
    assert is_on(follower.update(paste(ground, 300, 60)), 300, 60)


def test_a_twin_that_wanders_to_the_place_is_not_taken():
    follower = sl.Follower(paste(FIRST, 400, 160), box_at(100, 160))
    for x in range(396, 96, -4):
        image = paste(FIRST if x > 330 else GROUND, x, 160)
        assert (follower.update(image).state == "tracked") == (x > 330)
    assert is_on(follower.update(paste(image, 300, 60)), 300, 60)


def test_the_next_of_a_stream_of_twins_is_not_taken():
    def belt(travel):
        image = GROUND
        for x in range(-1000 + travel, 301 + travel, 130):
            image = paste(image, x, 160) if -30 < x < 510 else image
        return image

    follower = sl.Follower(belt(0), box_at(300, 160))
    states = [follower.update(belt(travel)).state for travel in range(10, 700, 10)]
    assert set(states[:15]) == {"tracked"} and set(states[21:]) == {"lost"}


def test_a_twin_that_came_in_just_as_the_object_left_is_not_taken():
    follower = sl.Follower(paste(GROUND, 410, 160), box_at(410, 160))
    states = [follower.update(paste(paste(GROUND, x, 160), x - 440, 160)).state for x in range(422, 800, 12)]
    assert set(states[:4]) == {"tracked"} and set(states[8:]) == {"lost"}


@pytest.mark.parametrize(
    "other",
    [FACE[..., ::-1], FACE[::-1], np.vstack([FACE[:24], tiles(3)[24:]])],
    ids=["recoloured", "mirrored", "half"],
)
def test_a_near_copy_that_arrives_meanwhile_is_not_taken(other):
    follower, ground = settled(), paste(GROUND, 350, 240, other)
    assert "tracked" not in {follower.update(image).state for image in [GROUND] * 5 + [ground] * 10}
    assert is_on(follower.update(paste(ground, 300, 60)), 300, 60)


@pytest.mark.parametrize(
    "box",
    [
        (0, 0, 40, 30),
        (-20, -15, 60, 50),
        (0, 60, 3, 120),
        (20, 100, 280, 3),
        (9, 9, 3, 3),
        (0, 0, 480, 320),
        (-760, -840, 2000, 2000),
    ],
)
def test_border_thin_and_huge_boxes_follow_a_drift(box):
    wide = clouds(4, (520, 340), (1, 2, 4, 8, 16))
    follower = sl.Follower(wide[20:, 40:], box)
    for step in range(1, 13):
        found, _, state = follower.update(wide[20 - step :, 40 - 2 * step :][:320, :480])
    assert state == "tracked"
    assert centre(found) == pytest.approx(np.add(centre(sl.Box(*box)), (24, 12)), abs=9 if box[3] >= 320 else 2)
    assert found[2:] == pytest.approx(box[2:], rel=0.1)


@pytest.mark.parametrize("level", [0, 90, 255])
def test_flat_frames_are_lost_and_the_object_is_found_after_them(level):
    follower = settled()
    for _ in range(20):
        box, confidence, state = follower.update(np.full_like(GROUND, level))
        assert np.isfinite(box).all() and confidence == 0 and state == "lost"
    assert is_on(follower.update(paste(GROUND, 300, 200)), 300, 200)


@pytest.mark.parametrize("level", [0, 65535])
def test_a_blank_frame_does_not_flatten_a_narrow_band_of_16_bits(level):
    image = FIRST[..., 1].astype(np.uint16) * 3 + 29000
    follower = sl.Follower(image, box_at(100, 160))
    assert follower.update(np.full_like(image, level)).state == "lost"
    back = follower.update(image)
    assert is_on(back, 100, 160) and back.confidence > 0.99


def test_a_box_on_nothing_stays_lost():
    follower = sl.Follower(np.zeros_like(GROUND), box_at(100, 160))
    assert {follower.update(image).state for image in (FIRST, np.zeros_like(GROUND), GROUND)} == {"lost"}


@given(st.floats(-60, 79), st.floats(-60, 59), st.floats(1.5, 200), st.floats(1.5, 200))
def test_any_box_on_any_frames_gives_finite_results(x, y, width, height):
    noise = np.random.default_rng(0).integers(256, size=(2, 60, 80), dtype=np.uint8)
    if x + width <= 0 or y + height <= 0:
        with pytest.raises(sl.StemlineError, match="wholly outside"):
            sl.Follower(noise[0], (x, y, width, height))
        return
    follower = sl.Follower(noise[0], (x, y, width, height))
    for image in (noise[0], noise[1], noise[0] * 0, noise[0][::-1], noise[0]):
        box, confidence, _ = follower.update(image)
        assert np.isfinite(box).all() and min(box[2:]) > 0 and 0 <= confidence <= 1


def test_memory_does_not_grow_with_frames_or_losses():
    ground = paste(GROUND, 350, 240, np.vstack([FACE[:40], tiles(3)[40:]]))
    follower, image, held = settled(ground), paste(ground, 130, 160), []
    tracemalloc.start()
    for _ in range(3):  # the first fills what is kept of look-alikes
        for frame in ([image] * 3 + [ground, ground * 0]) * 30:
            follower.update(frame)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[2] - held[1] < 100_000


def test_a_large_frame_is_not_copied():
    frame = np.tile(GROUND, (8, 8, 1))[:, ::-1]
    follower = sl.Follower(frame, box_at(100, 160))
    tracemalloc.start()
    assert {follower.update(frame).state for _ in range(12)} == {"tracked"}
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frame.size / 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"box": (10, 10, 0, 20)}, "box 10,10,0,20 is empty"),
        ({"box": (10, 10, 20, -5)}, "is empty"),
        ({"box": (480, 10, 20, 20)}, "box 480,10,20,20 is wholly outside the 480x320 image"),
        ({"box": (10, np.nan, 20, 20)}, "not finite"),
        ({"box": (0.2, 0.3, 0.1, 0.1)}, "not in shares"),
        ({"box": (10, 10, 20)}, "four numbers"),
        ({"box": "1234"}, "four numbers"),
        ({"method": "csrt"}, "no method 'csrt'. Choose one of default, mosse, kcf, dbcf"),
        ({"distance": "manhattan"}, "no distance"),
        ({"image": None}, "Was the file read"),
        ({"image": GROUND / 255}, "uint8 or uint16"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, message):
    with pytest.raises(sl.StemlineError, match=message):
        sl.Follower(**{"image": GROUND, "box": (10, 10, 20, 20), **arguments})


@pytest.mark.parametrize(("image", "message"), [(GROUND[:200], "480x200 uint8"), (GROUND.astype(np.uint16), "uint16")])
def test_another_size_or_depth_is_refused_and_spoils_nothing(image, message):
    follower = settled()
    with pytest.raises(sl.StemlineError, match=f"{message}, but the first was 480x320 uint8"):
        follower.update(image)
    assert is_on(follower.update(paste(GROUND, 132, 160)), 132, 160)


def test_several_at_once_give_what_each_gives_alone():
    def frame(step):
        return paste(paste(paste(GROUND, 100 + step, 160), 300, 60 + step, tiles(3)), 300 - step, 260, tiles(4))

    boxes = box_at(100, 160), box_at(300, 60), box_at(300, 260)
    together, alone = ([sl.Follower(frame(0), box) for box in boxes] for _ in range(2))
    for image in [*map(frame, range(3, 30, 3)), GROUND, frame(40)]:
        assert sl.Follower.update_all(together, image) == [follower.update(image) for follower in alone]
    with pytest.raises(sl.StemlineError, match="twice"):
        sl.Follower.update_all(together * 2, GROUND)


def test_an_opencv_program_changes_one_line():
    tracker = sl.OpenCVTracker()
    with pytest.raises(sl.StemlineError, match="Call init"):
        tracker.update(FIRST)
    tracker.init(FIRST, (76, 136, 48, 48))
    found, box = tracker.update(paste(GROUND, 105, 158))
    assert (found, box) == (True, (81, 134, 48, 48))
    cv2.rectangle(GROUND.copy(), box, (0, 255, 0))  # which takes whole numbers only
    assert tracker.update(GROUND)[0] is False


@pytest.mark.parametrize("name", ["arm", "shuttle"])
def test_a_part_on_a_simulated_belt_is_missed_and_found(name):
    frames = list(belt_scene(name, BeltSettings(seed=3, width_px=480, height_px=360)))
    parts = [frame.parts.get(FOLLOWED) for frame in frames]
    truth, visible = zip(*((part.box, part.visible) if part else ((0, 0, 0, 0), 0) for part in parts), strict=True)
    follower = sl.Follower(frames[0].image, truth[0])
    boxes, _, states = zip(*(follower.update(frame.image) for frame in frames), strict=True)
    score = score_sequence(boxes, truth, states, visible)
    assert score.noticed_share > 0.95 and score.found_share == 1 and score.auc > 0.7


def test_real_videos_are_followed_better_than_by_the_papers_kcf(data):
    scores = {"default": [], "kcf": []}
    for name in ("Couple", "Crossing", "DragonBaby", "Football1"):
        (target,) = read_targets(data / "follow" / name)
        images = list(target.images(target.open(), print))
        for method, found in scores.items():
            follower = sl.Follower(images[0], target.boxes[0], method)
            found.append(
                score_sequence([target.boxes[0], *(follower.update(one).box for one in images[1:])], target.boxes)
            )
    default, kcf = map(combine, scores.values())
    assert default.precision > 0.95 and default.auc > kcf.auc + 0.1
