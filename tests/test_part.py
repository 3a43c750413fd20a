"""Teaching and locating rigid parts, on drawn pictures with exact truth and on real ones."""

import math
from itertools import islice

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from part_pictures import BOX, BRACKET, MIDDLE, SIZE, belt, cover
from scenes import clouds

import stemline as sl
from stemline.core.errors import InputError
from stemline.io.images import read_image

POSES = [(60.3, 70.6, 30), (160.5, 170.2, -120), (255.8, 75.1, 175)]
PLATE = [(-30, -24), (30, -24), (30, 24), (-30, 24)]
WHOLE = sl.Box(124, 84, 72, 72)


@pytest.fixture(scope="module")
def part():
    return sl.Part.teach([belt()], [BOX])


def poses_of(matches):
    return np.array(sorted(match[:3] for match in matches))


def polygon(corners, radius_px=30.0):
    return [
        (radius_px * math.cos(turn), radius_px * math.sin(turn)) for turn in np.arange(corners) * math.tau / corners
    ]


def painted(share, colour, ground=(90, 90, 90)):
    return np.rint(
        np.add(ground, cv2.GaussianBlur(share, (0, 0), 0.7)[..., None] * np.subtract(colour, ground))
    ).astype(np.uint8)


def scaled(factor):
    return {"corners": np.multiply(BRACKET, factor), "holes": np.multiply([(19, 13)], factor)}


@given(st.floats(50, 270), st.floats(50, 190), st.floats(-180, 180))
@settings(max_examples=25)
def test_finds_any_pose_to_a_tenth_of_a_pixel(part, x, y, angle_deg):
    (match,) = part.locate(belt([(x, y, angle_deg)]))
    # The drawing itself is only good to an eighth of a pixel.
    assert math.dist(match[:2], (x, y)) < 0.2
    assert abs(math.remainder(match.angle_deg - angle_deg, 360)) < 0.3
    assert match.score > 0.95


def test_place_puts_the_parts_points_on_the_image(part):
    (match,) = part.locate(belt([(100, 120, 90)]))
    assert np.allclose(match.place(np.array([[19.0, 13.0]])), [[113, 101]], atol=0.3)


@pytest.mark.parametrize(
    "light",
    [lambda grey: 0.25 * grey, lambda grey: 1.9 * grey, lambda grey: grey * np.linspace(0.3, 1.2, SIZE[0])[:, None]],
    ids=["dim", "burnt out", "uneven"],
)
def test_the_score_holds_under_changed_light(part, light):
    matches = part.locate(light(belt(POSES)).clip(0, 255).astype(np.uint8))
    assert np.allclose(poses_of(matches), POSES, atol=0.5)
    assert min(match.score for match in matches) > 0.9


def test_a_covered_part_scores_about_what_shows_of_it(part):
    image = belt()
    image[:, 176:] = 120
    (match,) = part.locate(image)
    assert math.dist(match[:2], MIDDLE) < 0.3
    assert 0.6 < match.score < 0.85


def test_parts_that_touch_or_overlap_are_each_found_once(part):
    poses = [(60, 70, 0), (120, 70, 0), (180, 150, 20), (222, 135, 160)]
    assert np.allclose(poses_of(part.locate(belt(poses))), poses, atol=1)


def test_scenes_without_the_part_give_no_match(part):
    noise = np.random.default_rng(0).integers(256, size=(240, 320), dtype=np.uint8)
    for image in (belt([]), belt([], POSES), clouds(3, (640, 480)), noise, np.zeros((240, 320), np.uint8)):
        assert part.locate(image) == []


def test_a_part_cut_by_the_edge_is_left_out(part):
    assert [len(part.locate(belt([(x, 100, 0)]))) for x in (33, 24)] == [1, 0]


def test_a_region_holds_centres_and_changes_no_pose(part):
    image = belt(POSES)
    assert np.allclose(
        poses_of(part.locate(image, sl.Box(250, 70, 10, 10))), poses_of(part.locate(image))[2:], atol=0.02
    )


def test_a_region_has_room_for_the_largest_face():
    large = belt(**scaled(1.8))
    part = sl.Part.teach([belt(), large], [BOX, sl.Box(100, 70, 120, 100)])
    assert len(part.locate(large, sl.Box(155, 115, 10, 10))) == 1


def test_the_search_keeps_to_its_turns_and_scales(part):
    upright = sl.SearchSettings(max_turn_deg=35)
    assert np.allclose(poses_of(part.locate(belt(POSES), search=upright)), POSES[:1], atol=0.3)
    for factor in (0.7, 1.1, 1.5):
        image = belt([(150, 120, 70)], **scaled(factor))
        (match,) = part.locate(image, search=sl.SearchSettings(min_scale=0.6, max_scale=1.6))
        assert (match.scale, part.locate(image)) == (pytest.approx(factor, abs=0.015), [])


def test_a_mirrored_plate_is_an_impostor():
    part = sl.Part.teach([belt(corners=PLATE, holes=[(-16, -10)])], [BOX])
    assert len(part.locate(belt(POSES, corners=PLATE, holes=[(-16, -10)]))) == 3
    matches, impostors = sl.Finder([part]).look(belt(POSES, corners=PLATE, holes=[(16, -10)]))
    assert (len(matches), len(impostors)) == (0, 3)


def test_a_mirrored_disc_is_no_match():
    holes = [(-17, 0), (0, -18), (13, 9)]
    part = sl.Part.teach([belt(corners=polygon(90), holes=holes)], [WHOLE])
    image = belt(POSES, corners=polygon(90), holes=holes)
    assert (len(part.locate(image)), part.locate(image[::-1])) == (3, [])


def test_a_shadow_does_not_make_a_symmetric_part_its_own_mirror_image():
    def lit(poses):
        share = cover(poses, corners=[(-30, -12), (10, -22), (30, 0), (10, 22), (-30, 12)], holes=[(10, 0)])
        shadow = cv2.GaussianBlur(np.roll(share, (5, 5), (0, 1)), (0, 0), 1.8)
        return np.rint(150 * (1 - 0.45 * shadow) * (1 - share) + 225 * share).astype(np.uint8)

    part = sl.Part.teach([lit([(*MIDDLE, 0)])], [WHOLE])
    assert [len(part.locate(lit([(*MIDDLE, angle)]))) for angle in range(0, 360, 45)] == [1] * 8


def test_a_blank_back_is_not_a_printed_front_nor_the_other_way():
    back = belt(corners=PLATE, holes=())
    front = cv2.putText(back.copy(), "F7", (136, 133), cv2.FONT_HERSHEY_SIMPLEX, 1.2, (40, 40, 40), 4, cv2.LINE_AA)
    for taught, other in ((front, back), (back, front)):
        part = sl.Part.teach([taught], [BOX])
        assert (len(part.locate(taught)), part.locate(other)) == (1, [])
    both = sl.Part.teach([front, back], [BOX, BOX])
    assert [len(both.locate(np.rot90(image))) for image in (front, back)] == [1, 1]


@pytest.mark.parametrize("holes", [(), ((19, 13), (-20, -10))], ids=["a hole too few", "a hole too many"])
def test_a_negative_example_is_no_longer_taken(part, holes):
    assert len(part.locate(belt(POSES, holes=holes))) == 3
    warned = sl.Part.teach([belt()], [BOX], negatives=[belt([(100, 100, 77)], holes=holes)])
    assert (len(warned.locate(belt(POSES, holes=holes))), len(warned.locate(belt(POSES)))) == (0, 3)


def test_a_negative_that_holds_the_part_is_refused():
    with pytest.raises(InputError, match="Negative example 2 shows something at 100,100"):
        sl.Part.teach([belt()], [BOX], negatives=[belt([]), belt([(100, 100, 77)])])


def test_a_mask_leaves_a_neighbour_out():
    crowded, mask = belt(hooks=[(192, 88, 0)]), cover([(*MIDDLE, 0)]) > 0
    plain, masked = (sl.Part.teach([crowded], [BOX], masks).locate(belt(POSES)) for masks in (None, [mask]))
    assert min(match.score for match in masked) > 0.95 > max(match.score for match in plain)


def test_further_examples_teach_which_edges_come_and_go():
    scratched = cv2.line(belt(), (134, 128), (165, 138), (50, 50, 50), 3)
    others = [belt([(*MIDDLE, angle)]) for angle in (90, 180, 270)]
    one, four = sl.Part.teach([scratched], [WHOLE]), sl.Part.teach([scratched, *others], [WHOLE] * 4)
    assert four.locate(belt())[0].score > 0.97 > one.locate(belt(), min_score=0.3)[0].score


@pytest.mark.parametrize(
    ("corners", "folds"), [(PLATE, 2), (polygon(5), 5), (polygon(6), 6), (polygon(90), 0), (BRACKET, 1)]
)
def test_notices_symmetry_and_gives_the_least_turn(corners, folds):
    off_centre = sl.Box(120, 84, 76, 72)
    part = sl.Part.teach([belt(corners=corners, holes=())], [off_centre])
    (match,) = part.locate(belt([(100, 120, 130)], corners=corners, holes=()))
    assert part.symmetry == folds
    assert match.angle_deg == pytest.approx(math.remainder(130, 360 / folds) if folds else 0, abs=0.5)
    assert np.allclose(match.place(np.array([[2.0, 0.0]])), [[100, 120]], atol=0.3)


def test_colour_parts_kinds_of_one_shape_and_shows_what_grey_hides():
    red, blue = (30, 50, 190), (230, 90, 40)  # both about as bright as the belt
    parts = [
        sl.Part.teach([painted(cover([(*MIDDLE, 0)]), colour)], [BOX], name=name)
        for name, colour in (("red", red), ("blue", blue))
    ]
    image = np.where(np.arange(SIZE[0])[:, None] < 110, painted(cover(POSES), red), painted(cover(POSES), blue))
    assert [match.part for match in sorted(sl.Finder(parts).locate(image))] == ["red", "blue", "blue"]
    assert len(parts[0].locate(image)) == 1


def test_of_two_kinds_each_thing_goes_to_its_own(part):
    tones = {"pale": 120, "white": 240}
    kinds = [sl.Part.teach([belt(tone=tone)], [BOX], name=name) for name, tone in tones.items()]
    finder = sl.Finder([*kinds, sl.Part.teach([belt([], [(*MIDDLE, 0)])], [BOX], name="hook")])
    for name, tone in tones.items():
        assert [match.part for match in sorted(finder.locate(belt(POSES[:2], POSES[2:], tone=tone)))] == [
            name,
            name,
            "hook",
        ]


def test_check_refines_what_is_near_and_says_what_is_gone(part):
    expected = [sl.Match(x + 3, y - 2, angle + 3, 1, 1, "part") for x, y, angle in (*POSES, (-500, 9000, 0))]
    first, second, third, fourth = sl.Finder([part]).check(belt(POSES[1:]), expected)
    assert (first, fourth) == (None, None)
    assert np.allclose([second[:3], third[:3]], POSES[1:], atol=0.3)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.full((240, 320), 90, np.uint8), "no edges"),
        (np.tile(np.linspace(0, 255, 320).astype(np.uint8), (240, 1)), "too plain"),
        (np.tile(np.uint8([40] * 20 + [200] * 20), (240, 8)), "run one way"),
        (np.random.default_rng(0).normal(128, 25, (240, 320)).clip(0, 255).astype(np.uint8), "grain"),
    ],
)
def test_refuses_what_is_too_plain_and_says_why(image, cause):
    with pytest.raises(InputError, match=cause):
        sl.Part.teach([image], [BOX])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda part: sl.Part.teach(belt(), BOX), "list of images"),
        (lambda part: sl.Part.teach([belt()], [sl.Box(300, 90, 72, 60)]), "not within"),
        (lambda part: sl.Part.teach([belt()], [sl.Box(1, 1, 9, 9)]), "too small"),
        (lambda part: sl.Part.teach([belt()], [sl.Box(1, math.nan, 50, 50)]), "four numbers"),
        (lambda part: sl.Part.teach([belt()], [BOX], [np.ones((5, 5))]), "mask is 5x5"),
        (lambda part: sl.Part.teach([belt()], [BOX], name="a\nb"), "one line"),
        (lambda part: part.locate(belt()[:36, :36]), "cannot fit"),
        (lambda part: part.locate(belt()[:50, :50]), "cannot fit"),
        (lambda part: part.locate(belt()[:70, :52], search=sl.SearchSettings(max_turn_deg=0)), "cannot fit"),
        (lambda part: part.locate(belt(), sl.Box(400, 0, 50, 50)), "holds none"),
        (lambda part: part.locate(belt(), min_score=70), "at most 1"),
        (lambda part: part.locate(belt().astype(float)), "uint8"),
        (lambda part: sl.Finder([part, part]), "Two parts are called"),
    ],
)
def test_bad_input_is_named(part, call, cause):
    with pytest.raises(InputError, match=cause):
        call(part)


def test_teaching_gives_the_same_part_wherever_its_arrays_lie():
    records = [sl.Part.teach([belt()], [BOX]).as_record() for _ in range(5)]
    assert len({(str(header), *(array.tobytes() for array in arrays.values())) for header, arrays in records}) == 1


def test_inputs_stay_as_they_are_and_any_strides_will_do(part):
    image = belt(POSES)
    awkward = image[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1]
    awkward.flags.writeable = False
    assert part.locate(awkward) == part.locate(image) == part.locate(awkward[..., 0])


@pytest.mark.parametrize(("name", "count", "turned"), [("leds", 36, 0), ("carriers", 15, 5), ("circlips", 3, 0)])
def test_real_scenes_and_real_poses(data, name, count, turned):
    crop, scene = (read_image(path) for path in sorted((data / "parts" / name).iterdir()))
    (height, width), rng = crop.shape[:2], np.random.default_rng(0)
    part = sl.Part.teach([crop], [sl.Box(0, 0, width, height)])
    matches = part.locate(scene)
    assert (len(matches), sum(abs(match.angle_deg) > 170 for match in matches)) == (count, turned)
    errors, middle, side = [], np.array([width - 1, height - 1]) / 2, round(1.2 * math.hypot(width, height))
    for angle_deg, centre in zip(rng.uniform(-180, 180, 6), side / 2 + rng.uniform(-3, 3, (6, 2)), strict=True):
        matrix = cv2.getRotationMatrix2D(middle, angle_deg, 1) + np.column_stack([np.zeros((2, 2)), centre - middle])
        image = cv2.warpAffine(crop, matrix, (side, side), flags=cv2.INTER_CUBIC, borderValue=(np.median(crop),) * 3)
        (match,) = part.locate((0.8 * image + rng.normal(10, 5, image.shape)).clip(0, 255).astype(np.uint8))
        errors.append((math.dist(match[:2], centre), math.remainder(match.angle_deg - angle_deg, 360)))
    assert np.sqrt(np.mean(np.square(errors), axis=0)).max() < 0.1


def test_a_loose_box_in_a_packed_tray(data):
    scene = read_image(data / "parts" / "carriers" / "scene.jpg")
    assert len(sl.Part.teach([scene], [sl.Box(1425, 820, 1100, 580)]).locate(scene)) == 15


def test_the_real_plug_is_nowhere_on_the_mixed_belt(data):
    plugs, mixed = (sl.open_recording(data / "parts" / "belt" / name) for name in ("plugs.mp4", "mixed.mp4"))
    frame = next(frame for index, frame in enumerate(plugs) if index == 280)
    plug = sl.Part.teach([frame.left], [sl.Box(465, 165, 265, 152)])
    assert [match for frame in islice(mixed, 0, None, 3) for match in plug.locate(frame.left)] == []
