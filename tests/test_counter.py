import json
from collections import Counter

import cv2
import numpy as np
import pytest
from flat_belts import HEIGHT, MIDDLE, RATE_HZ, WIDTH, Belt, Thing, draw, draw_arm, drive, row, taught

import stemline as sl
from stemline.core.errors import InputError
from stemline.core.frame import as_grey
from stemline.simulate.shift import ShiftSettings, simulate_shift
from stemline.tracking.belt import SIGHTING, BeltTracks, Sightings


def sorts(events):
    return dict(Counter(event.event for event in events))


def story(events):
    return [(event.event, event.change) for event in events]


def test_a_half_covered_lever_is_not_counted_again_at_another_angle():
    shift = simulate_shift(ShiftSettings(seed=2019, parts=250, kinds=2, strangers=10, spacing=56, speed=450))
    counter = sl.Counter([sl.Part.teach([image], [box], name=name) for name, image, box in shift.examples])
    shown = [(index, time_s) for index, time_s in enumerate(shift.video.times_s) if 19 < time_s < 22]
    events = [event for index, time_s in shown for event in counter.update(shift.video.image(index), time_s).events]
    assert shift.score(events).extra == 0 < len(events)


def test_each_part_is_reported_in_the_frame_in_which_it_crosses():
    belt = Belt([Thing(250), *row(4)], drive((70, 6)))
    counter, events = belt.count()
    assert counter.totals == {"tab": 4} and sorts(events) == {"count": 4}
    for event, thing in zip(events, row(4), strict=True):
        frame = np.flatnonzero(thing.x + belt.travel > MIDDLE)[0]
        assert event.time_s == frame / RATE_HZ and not event.doubtful and event.picture is None
        assert (event.x_px, event.y_px) == pytest.approx((thing.x + belt.travel[frame], thing.y), abs=0.5)
        assert (event.angle_deg - thing.angle_deg + 180) % 360 == pytest.approx(180, abs=2)


def test_the_view_holds_the_tracks_the_gate_and_the_speed():
    belt, counter = Belt(row(2), drive((20, 5))), sl.Counter(taught("tab"))
    views = [counter.update(sl.Frame(belt.image(n), None, n / RATE_HZ)) for n in range(21)]
    assert views[0].gate is None and views[-1].gate == (MIDDLE, 0, MIDDLE, HEIGHT - 1)
    assert views[-1].belt_px_s == pytest.approx((125, 0), abs=8) and views[-1].state == "tracked"
    assert [(round(track.match.x_px), track.counted) for track in views[-1].tracks] == [(200, True), (102, False)]


@pytest.mark.parametrize(
    ("style", "speed"), [("plain", 0.6), ("plain", 7), ("plain", 38), ("woven", 5), ("woven", 23), ("seamed", 9)]
)
def test_any_belt_at_any_speed(style, speed):
    count = 1 if speed < 1 else 6
    belt = Belt(row(count, 110), drive((round((90 * count + 20) / speed), speed)), style)
    assert sorts(belt.count()[1]) == {"count": count}


def turned(degrees):
    matrix = cv2.getRotationMatrix2D((MIDDLE, 99.5), degrees, 1)
    matrix[:, 2] += (10, 70)
    return lambda image: cv2.warpAffine(image, matrix, (340, 340))


def tilted(image):
    corners = np.float32([(0, 0), (WIDTH, 0), (WIDTH, HEIGHT), (0, HEIGHT)])
    return cv2.warpPerspective(
        image,
        cv2.getPerspectiveTransform(corners, corners + np.float32([(9, 3), (-9, 0), (7, 0), (-7, -3)])),
        (320, 200),
    )


VIEWS = {"left": turned(180), "up": turned(90), "aslant": turned(-35), "tilted": tilted, "grey": as_grey}


@pytest.mark.parametrize("view", VIEWS)
def test_any_direction_and_view(view):
    belt = Belt([*row(4), Thing(-260, kind="lump")], drive((60, 8)), "seamed", view=VIEWS[view])
    assert sorts(belt.count()[1]) == {"count": 4, "unknown": 1}


@pytest.mark.parametrize("style", ["worn", "plain"])
def test_a_stop_and_jitter_on_the_gate(style):
    belt = Belt(row(2), drive((5, 0), (10, 6), (15, 0), *[(1, -4), (1, 4)] * 8, (20, 6)), style)
    assert story(belt.count()[1]) == [("count", 1)] * 2


def test_a_reversal_is_signed():
    _, events = Belt([Thing(100)], drive((15, 6), (12, -6), (12, 6))).count()
    assert story(events) == [("count", 1), ("reversal", -1), ("reversal", 1)]
    assert len({event.track_id for event in events}) == 1


@pytest.mark.parametrize("style", ["worn", "plain"])
def test_a_reversal_longer_than_the_memory_for_tracks(style):
    things = [*row(3), Thing(-200, kind="lump"), Thing(-2000)]
    counter, events = Belt(things, drive((75, 24), (76, -24), (92, 24)), style).count()
    assert sorts(events) == {"count": 4, "reversal": 6, "unknown": 1} and counter.totals == {"tab": 4}


def test_dropped_repeated_and_dark_frames():
    def lights_out(image, index):
        image *= not 50 <= index < 56

    frames = [0, 1, 2, 3, 3, 3, 4, 6, 7, 8, 25, 26, 27, 30, 31, 32, *range(45, 90)]
    assert sorts(Belt(row(6), drive((90, 6)), over=lights_out).count(frames)[1]) == {"count": 6}


@pytest.mark.parametrize("frozen", [False, True])
def test_a_gap_that_could_hide_a_part_is_a_doubt(frozen):
    belt, counter = Belt(row(12), drive((120, 8))), sl.Counter(taught("tab"))
    shown = [(n, min(n, 19) if n < 100 else n) for n in range(121) if frozen or not 20 <= n < 100]
    events = [event for n, picture in shown for event in counter.update(belt.image(picture), n / RATE_HZ).events]
    doubts = [event for event in events if event.event == "doubt"]
    assert len(doubts) == 1 and "3.24 s" in doubts[0].reason


def test_a_gap_while_the_belt_stands_is_no_doubt():
    belt = Belt(row(3), drive((20, 6), (200, 0), (30, 6)))
    assert sorts(belt.count([*range(25), *range(215, 250)])[1]) == {"count": 3}


def test_kinds_and_touching_parts():
    things = [Thing(100), Thing(51), Thing(75, 71), Thing(4, kind="kite"), Thing(-40, 90, 90, "kite")]
    counter, events = Belt(things, drive((40, 6))).count(kinds=("tab", "kite"))
    assert counter.totals == {"tab": 3, "kite": 2} and sorts(events) == {"count": 5}


@pytest.mark.parametrize("style", ["worn", "plain"])
@pytest.mark.parametrize(("x", "half_width"), [(MIDDLE, 36), (95, 95)])
def test_an_arm_over_the_gate_or_from_the_entry_to_past_it(style, x, half_width):
    def arm(image, index):
        draw_arm(image, x, min(30 * (index - 15), 290, 30 * (75 - index)), half_width)

    assert sorts(Belt(row(6), drive((100, 6)), style, arm).count()[1]) == {"count": 6}


@pytest.mark.parametrize("style", ["worn", "plain"])
def test_an_arm_that_sweeps_over_a_still_belt_sets_no_direction_and_counts_nothing(style):
    def arm(image, index):
        if index < 30 or 60 < index < 85:
            draw_arm(image, 300 - 9 * (index % 30), min(25 * (index % 30), 180))

    belt = Belt([Thing(200), *row(3, 120)], drive((35, 0), (25, 6), (28, 0), (25, 6)), style, arm)
    assert story(belt.count()[1]) == [("count", 1)] * 3


def test_parts_that_are_picked_off_and_put_on():
    def things(index):
        picked, early, late = (
            [Thing(20, 60)] * (index < 15),
            [Thing(-40, 140)] * (index > 20),
            [Thing(40)] * (index > 35),
        )
        return picked + early + late

    _, events = Belt(things, drive((70, 5))).count()
    assert [(event.event, round(event.y_px)) for event in events] == [("count", 140)]


def test_a_part_that_is_nudged_or_held_back_and_one_on_the_bench():
    def things(index):
        nudged, held = (
            Thing(100 + 25 * (index > 14), 70 + 20 * (index > 14)),
            Thing(40 - 5 * np.clip(index - 25, 0, 20), 140),
        )
        return [nudged, held, Thing(230 - 5 * index, 18), Thing(-90, 60)]

    assert story(Belt(things, drive((70, 5))).count()[1]) == [("count", 1)] * 3


def test_the_end_of_a_recording_settles_what_is_open():
    assert story(Belt([Thing(155)], drive((3, 2))).count()[1]) == [("count", 1)]
    assert story(Belt([Thing(100)], drive((11, 6), (2, -5))).count()[1]) == [("count", 1), ("reversal", -1)]
    _, (hidden,) = Belt([Thing(40)], drive((24, 6)), over=lambda image, _: draw_arm(image, 175)).count()
    assert hidden.event == "count" and hidden.doubtful and "not seen" in hidden.reason and hidden.picture.size


@pytest.mark.parametrize(
    ("stranger", "reason"),
    [
        (Thing(-10, kind="lump"), "not a taught part"),
        (Thing(-10, kind="kite"), "not a taught part"),
        (Thing(21, kind="lump"), "not a taught part"),  # it touches the part
        (Thing(-10, 52, kind="lump"), "not a taught part"),
        (Thing(-10, angle_deg=40, scale=-1), ""),
        (Thing(-10, angle_deg=40, scale=1.1), "1.1"),
    ],
)
def test_anything_else_is_one_unknown(stranger, reason):
    counter, events = Belt([Thing(60), stranger], drive((32, 6), (8, -6), (30, 6))).count()
    assert sorts(events) == {"count": 1, "unknown": 1} and counter.unknowns == 1
    assert reason in events[1].reason and events[1].picture.ndim == 3 and abs(events[1].x_px - MIDDLE) < 12


def test_light_and_shadows_are_nothing():
    def light(image, index):
        shadow = 1 - 0.5 * np.exp(-((np.arange(WIDTH) - 5 * index) ** 2 + (np.arange(HEIGHT)[:, None] - 90) ** 2) / 900)
        image[:] = np.minimum(image * shadow[..., None] * (1, 0.5, 1.25)[index // 13 % 3], 255)

    assert sorts(Belt(row(3), drive((70, 5)), "seamed", light).count()[1]) == {"count": 3}


EVEN = [Thing(300 - 64 * n) for n in range(60)]


@pytest.mark.parametrize("speed", [9, 40, 58, 64, 75])
def test_even_parts_on_a_plain_belt_need_direction_and_speed(speed):
    belt = Belt(EVEN, drive((25, speed)), "plain")
    crossing = sum(thing.x < MIDDLE < thing.x + belt.travel[-1] for thing in EVEN)
    assert sorts(belt.count(direction="right", speed_px_s=speed * RATE_HZ * 1.05)[1]) == {"count": crossing}
    assert sorts(belt.count()[1])["doubt"] == 1


@pytest.mark.parametrize(("style", "first", "speed"), [("worn", 0, 58), ("plain", 5, 9), ("plain", 5, 58)])
def test_even_parts_are_no_doubt_where_the_belt_or_the_first_of_them_shows_the_motion(style, first, speed):
    belt = Belt(EVEN[first:], drive((40, speed)), style)
    assert sorts(belt.count()[1]) == {"count": sum(t.x < MIDDLE < t.x + belt.travel[-1] for t in belt.things)}


@pytest.mark.parametrize("speed", [9, 58])
def test_even_parts_at_a_known_speed_may_stop_and_start(speed):
    belt = Belt(EVEN, drive((10, speed), (16, 0), (10, speed)), "plain")
    crossing = sum(thing.x < MIDDLE < thing.x + belt.travel[-1] for thing in EVEN)
    assert sorts(belt.count(direction="right", speed_px_s=speed * RATE_HZ)[1]) == {"count": crossing}


@pytest.mark.parametrize("settings", [{"gate": (20, 100, 300, 104)}, {"direction": "up"}])
def test_a_gate_along_the_belt_is_a_doubt(settings):
    (event,) = Belt([Thing(40, 60)], drive((30, 4))).count(**settings)[1]
    assert event.event == "doubt" and "along the gate" in event.reason


def test_what_is_kept_does_not_grow():
    counter, _ = Belt(row(60, pitch=70), drive((145, 30)), "plain").count()
    assert counter.totals["tab"] == 60 and len(counter._tracker.ledger) < 26


def test_a_thousand_parts_in_view():
    rng, counter = np.random.default_rng(0), sl.Counter(taught("tab"))
    strip, places = np.full((1536, 2816, 3), 70, np.uint8), 64 * np.argwhere(np.ones((44, 24))) + 32
    for x, y in places:
        draw(strip, Thing(x, y, rng.uniform(0, 360)))
    views = [counter.update(strip[:, 128 - 32 * n :][:, :2688], n / RATE_HZ) for n in range(5)]
    assert len(views[0].tracks) == 1008
    assert sorts([event for view in views for event in view.events] + counter.finish()) == {"count": 48}


def test_a_long_slip_is_found_in_a_crowd():
    rng, tracks, seen = np.random.default_rng(0), BeltTracks((2000, 1000)), np.zeros(600, SIGHTING)
    seen["point"], seen["angle_deg"] = rng.uniform(0, (1500, 1000), (600, 2)) @ (1, 1j), rng.uniform(0, 360, 600)
    seen[["breadth", "period_deg"]] = 30, 360
    tracks.start(Sightings(seen), np.arange(600))
    tracks.move(50)
    seen["point"] += 50
    tracks.note(np.arange(600), seen)
    seen["point"] += 400
    tracks.reconcile(seen, 0)
    assert tracks.travel == pytest.approx(450, abs=9)


def test_a_gate_and_a_direction_that_are_set():
    belt = Belt([Thing(40, 60), Thing(30, 140), Thing(120, 60)], drive((30, 6)))
    assert belt.count(gate=(200, 0, 200, HEIGHT - 1))[0].totals == {"tab": 3}
    _, events = belt.count(gate=(90, 30, 100, 100))
    assert [(event.event, round(event.y_px)) for event in events] == [("count", 60)]
    assert belt.count(direction="left")[0].totals == {"tab": -3}


def test_a_restart_does_not_count_the_part_on_the_gate_again():
    belt, first = Belt(row(2), drive((10, 6), (2, -2), (10, -6), (35, 6))), sl.Counter(taught("tab"))
    assert sum(len(first.update((belt.image(n), n / RATE_HZ)).events) for n in range(11)) == 1
    second = sl.Counter(taught("tab"), memory=json.loads(json.dumps(first.memory())))
    assert story(belt.count(range(12, 58), counter=second)[1]) == [("reversal", -1), ("reversal", 1), ("count", 1)]


def test_refusals():
    image, part = Belt([], [0]).image(0), taught("tab")
    for settings, message in (
        ({"gate": (10, 10, 10, 10)}, "no length"),
        ({"gate": (400, 0, 400, 200)}, "outside the 320x200"),
        ({"gate": (0, 0, 0, 199)}, "edge"),
        ({"gate": (0, 90, 300, 95), "direction": "left"}, "along a belt"),
    ):
        with pytest.raises(InputError, match=message):
            sl.Counter(part, sl.CountSettings(**settings)).update(image, 0)
    with pytest.raises(InputError, match="cannot fit"):
        sl.Counter(part).update(image[:32, :32], 0)
    with pytest.raises(InputError, match="Two parts"):
        sl.Counter([part, part])
    with pytest.raises(InputError, match="memory is damaged"):
        sl.Counter(part, memory={"near": 3})
    counter = sl.Counter(part)
    with pytest.raises(InputError, match="time"):
        counter.update(image)
    counter.update(image, 0)
    with pytest.raises(InputError, match="one size"):
        counter.update(image[:100], 1)


def test_a_simulated_shift():
    shift = simulate_shift(ShiftSettings(seed=2, parts=24, spacing=70, speed=400, width_px=400, height_px=300))
    counter = sl.Counter([sl.Part.teach([image], [box], name=name) for name, image, box in shift.examples])
    frames = enumerate(shift.video.times_s)
    events = [event for n, time_s in frames for event in counter.update(shift.video.image(n), time_s).events]
    assert shift.score(events + counter.finish())[:6] == (24, 0, 0, 2, 0, 0)
    counts = [event for event in events if event.event == "count"]
    assert shift.score([*counts[1:], counts[1]])[1:5] == (1, 1, 2, 2)  # a miss and a double do not cancel
