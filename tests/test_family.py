import json
import math

import cv2
import numpy as np
import pytest
from scenes import clouds
from scipy import ndimage, signal

from stemline.core.boxes import Box
from stemline.core.errors import InputError
from stemline.core.frame import as_grey
from stemline.filters.variants import with_noise
from stemline.io.images import read_image
from stemline.line import family_search
from stemline.line.family import Family
from stemline.line.family_clutter import MOST_SHEETS, packed_sheets
from stemline.line.family_search import correlate, describe, summits, turned
from stemline.line.match import Match, SearchSettings

ANY_ANGLE, UPRIGHT = SearchSettings(), SearchSettings(max_turn_deg=0)


def draw_casting(image, rng, x, y, angle_deg=0.0, scale=1.0):
    """A lopsided lump with two holes, of about 80 by 68 px. No two have one outline or one shade."""
    pose, around = Match(x, y, angle_deg, scale, 0, ""), np.linspace(0, math.tau, 60, endpoint=False)
    bumps = sum(rng.normal(0, 0.02) * np.cos(k * around + rng.uniform(0, math.tau)) for k in range(2, 7))
    radii = 30 * (1 + 0.25 * np.cos(2 * around) + 0.18 * np.sin(3 * around) + bumps)
    outline = pose.place(np.column_stack([np.cos(around), np.sin(around)]) * radii[:, None])
    cv2.fillPoly(image, [np.rint(outline * 16).astype(np.int32)], int(rng.integers(170, 240)), cv2.LINE_AA, 4)
    for hole in pose.place(rng.normal([[14, -3], [-12, 6]], 1)):
        cv2.circle(image, np.rint(hole * 16).astype(int).tolist(), round(rng.uniform(80, 110) * scale), 40, -1, 16, 4)


def scene(seed, size, poses=()):
    image, rng = as_grey(clouds(seed, size).astype(np.uint8)) // 2, np.random.default_rng(seed)
    for pose in poses:
        draw_casting(image, rng, *pose)
    return image


def examples(scales=(1,) * 10):
    return [
        (
            scene(seed, (130, 120), [(64.5, 59.5, 0, scale)]),
            Box(65 - 40 * scale, 60 - 34 * scale, 80 * scale, 68 * scale),
        )
        for seed, scale in enumerate(scales)
    ]


@pytest.fixture(scope="module")
def castings():
    return Family.learn(examples(), [])


def assert_found(found, poses):
    assert len(found) == len(poses)
    for x, y, angle_deg, scale in poses:
        nearest = found[np.hypot(*(found[:, :2] - (x, y)).T).argmin()]
        assert math.dist(nearest[:2], (x, y)) < 2.5 * scale
        assert abs((nearest[2] - angle_deg + 180) % 360 - 180) < 5
        assert nearest[3] == pytest.approx(scale, rel=0.06)


def test_correlation_is_scipys():
    cells, weights = (np.random.default_rng(0).random(shape, np.float32) for shape in ((9, 12, 16), (5, 7, 16)))
    assert correlate(cells, weights) == pytest.approx(signal.correlate(cells, weights, "valid")[..., 0], rel=1e-4)


@pytest.mark.parametrize("ring", [False, True])
def test_summits_are_what_a_maximum_filter_leaves(ring):
    scores = np.random.default_rng(0).random((7, 20, 30), np.float32)
    tops = ndimage.maximum_filter(scores, 3, mode=("wrap" if ring else "nearest", "nearest", "nearest"))
    assert np.array_equal(summits(scores, 0.95, ring), np.argwhere((scores == tops) & (scores > 0.95)))


def test_a_turned_filter_is_that_of_the_turned_picture():
    patch = scene(0, (42, 26))
    offsets, weights = turned(describe(patch), math.pi / 2)
    wanted = describe(cv2.rotate(patch, cv2.ROTATE_90_CLOCKWISE))
    assert weights == pytest.approx(wanted[*(offsets + np.array([4, 2])).T] - wanted.mean(axis=(0, 1)), abs=0.02)


def test_unseen_things_are_found_at_any_angle_the_best_first(castings):
    poses = [(70 + 120.3 * (i % 4), 70 + 110.6 * (i // 4), 31 * i - 175, 1) for i in range(12)]
    found = castings.find(scene(50, (500, 370), poses), ANY_ANGLE, castings.min_score)
    assert_found(found, poses)
    assert np.all(np.diff([1, *found[:, 4], castings.min_score]) <= 0)
    assert castings.size_px == (80, 68) and castings.picture.shape[:2] == (68, 80)


def test_the_search_bounds_angle_and_scale(castings):
    poses = [(80, 90, 10, 0.7), (220, 90, -15, 1.5), (360, 90, 100, 1)]
    search = SearchSettings(max_turn_deg=20, min_scale=0.6, max_scale=1.6)
    assert_found(castings.find(scene(51, (440, 180), poses), search, castings.min_score), poses[:2])


def test_a_thing_may_stick_out_a_little(castings):
    poses = [(28, 60, 0, 1), (195, 60, 0, 1)]
    assert_found(castings.find(scene(52, (200, 120), poses), UPRIGHT, castings.min_score), poses[:1])


def test_scenes_without_the_thing_give_nothing(castings):
    noise = np.random.default_rng(0).integers(256, size=(240, 320, 3), dtype=np.uint8)
    for image in (np.zeros((240, 320), np.uint8), noise, scene(53, (640, 480)), noise[:3, :200], noise[:9, :9]):
        assert castings.find(image, ANY_ANGLE, castings.min_score).shape == (0, 5)


def test_things_on_the_seams_of_tiles_are_found_once(castings, monkeypatch):
    monkeypatch.setattr(family_search, "TILE_CELLS", 20)
    poses = [(99.5 + 100 * i, 99.5, 40 * i, 1) for i in range(4)]
    assert_found(castings.find(scene(54, (500, 200), poses), ANY_ANGLE, castings.min_score), poses)


def test_the_examples_sizes_widen_the_search():
    family = Family.learn(examples(np.geomspace(0.75, 1.33, 9)), [], search=UPRIGHT)
    poses = [(70, 80, 0, 0.8), (200, 80, 0, 1.25)]
    assert_found(family.find(scene(55, (300, 160), poses), UPRIGHT, family.min_score), poses)


def test_things_that_were_given_no_box_do_not_raise_the_threshold(castings):
    poses = [(64.5, 59.5, 0, 1), (150, 120, 0, 1)]
    family = Family.learn(
        [(scene(seed, (220, 180), poses), Box(25, 26, 80, 68)) for seed in range(8)], [], search=UPRIGHT
    )
    assert family.min_score < castings.min_score + 0.05


def test_a_tight_box_round_a_plain_thing_is_enough():
    def bricks(seed, size, poses):
        image, rng = np.full(size[::-1], 60, np.uint8), np.random.default_rng(seed)
        for x, y, angle_deg, _ in poses:
            corners = cv2.boxPoints(((x, y), rng.normal((70, 44), 1.5).tolist(), -angle_deg))
            cv2.fillPoly(image, [np.rint(corners * 16).astype(np.int32)], int(rng.integers(120, 230)), cv2.LINE_AA, 4)
        return with_noise(image, 4, rng)

    taught = [(bricks(seed, (200, 160), [(99.5, 79.5, 0, 1)]), Box(65, 58, 70, 44)) for seed in range(10)]
    family, poses = Family.learn(taught, [], search=UPRIGHT), [(60 + 101 * i, 50 + i, 0, 1) for i in range(6)]
    assert_found(family.find(bricks(58, (630, 110), poses), UPRIGHT, family.min_score), poses)


def test_what_is_masked_out_does_not_count():
    mask = np.zeros((68, 80), np.uint8)
    mask[:, :40] = 255
    family, image = Family.learn(examples(), [], mask, UPRIGHT), scene(56, (160, 120), [(80, 60)])
    whole = family.find(image, UPRIGHT, family.min_score)
    image[:, 98:] = 0
    assert len(whole) == 1 and family.find(image, UPRIGHT, family.min_score) == pytest.approx(whole, abs=0.01)


def test_what_cannot_be_learnt_is_refused():
    few, unrelated = examples(), [(scene(seed, (80, 68)), Box(0, 0, 80, 68)) for seed in range(12)]
    for arguments, words in (
        ((few[:2], []), "at least 3"),
        (([*few, (few[0][0], Box(200, 0, 80, 68))], []), "example 11"),
        ((few, [], np.zeros((68, 80))), "mask"),
        ((unrelated, []), "too little in common"),
        ((few, [image for image, _ in few]), "negatives"),
    ):
        with pytest.raises(InputError, match=words):
            Family.learn(*arguments, search=UPRIGHT)


def test_negatives_of_any_size_take_bounded_room():
    images = [np.full(shape, 9, np.uint8) for shape in ((4000, 4000), (1, 1), (30, 900, 3))]
    sheets = packed_sheets(images, 0.9, np.random.default_rng(0))
    assert len(sheets) == MOST_SHEETS and np.all(np.array(sheets) == 9)


def test_a_record_gives_the_same_matches(castings):
    header, arrays = castings.as_record()
    again, image = Family.from_record(json.loads(json.dumps(header)), arrays), scene(57, (200, 150), [(90, 70, 33)])
    found = again.find(image, ANY_ANGLE, again.min_score)
    assert len(found) == 1 and np.array_equal(found, castings.find(image, ANY_ANGLE, castings.min_score))


def test_a_damaged_record_is_refused(castings):
    header, arrays = castings.as_record()
    records = [({**header, name: value}, arrays) for name in header for value in (math.nan, -1, 1e9, "a", None)]
    records += [({}, arrays), (header, {}), ({**header, "cell_px": 2.0}, arrays)]
    for name, array in arrays.items():
        records += [(header, {**arrays, name: bad}) for bad in (array[1:], array[..., :2], array.astype(str))]
    records.append((header, {**arrays, "fine": arrays["fine"] * np.float32("nan")}))
    for record in records:
        with pytest.raises(InputError):
            Family.from_record(*record)


def test_real_cars_that_were_held_out_are_told_from_other_things(data):
    cars, others = (
        [read_image(data / f"parts/cars/TrainImages/{kind}-{number}.png") for number in range(0, 500, 3)]
        for kind in ("pos", "neg")
    )
    family = Family.learn([(car, Box(0, 0, 100, 40)) for car in cars[:100]], others[:100], search=UPRIGHT)
    found = [[len(family.find(image, UPRIGHT, family.min_score)) for image in kind[100:]] for kind in (cars, others)]
    assert np.mean(np.equal(found[0], 1)) > 0.95 and sum(found[1]) <= 1
