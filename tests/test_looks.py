"""A grey part on a belt as bright as itself, under a lamp to one side."""

from dataclasses import replace

import numpy as np
import pytest

import stemline as sl
from stemline.simulate.belt import BeltVideo, Placed
from stemline.simulate.belt_parts import make_part
from stemline.simulate.shift import ShiftSettings, simulate_shift
from stemline.views.parts import describe_part

ROUND_THE_CLOCK = [55, 305, 115, 245, 180]


@pytest.fixture(scope="module")
def line():
    return simulate_shift(ShiftSettings(seed=238, parts=250, strangers=10, spacing=64, speed=350)).video.line


def cover():
    return make_part("cover", 3)


def teach(line, negatives=()):
    def shot(shape):
        return BeltVideo(replace(line, travel=lambda _: 0, riders=[Placed(shape, 0, 0)], movers=()), np.zeros(1)).image(
            0
        )

    return sl.Part.teach([shot(cover())], [sl.Box(268, 196, 104, 86)], negatives=[*map(shot, negatives)])


def count(line, part, things):
    """The events of things that ride by in two lanes, each a shape and its angle."""
    riders = [Placed(shape, -110 - 70 * n, 60 * (-1) ** n, angle_deg) for n, (shape, angle_deg) in enumerate(things)]
    times_s, counter = np.arange(4 * len(things) + 10) / 25, sl.Counter(part)
    video = BeltVideo(replace(line, travel=lambda time_s: 450 * time_s, riders=riders, movers=()), times_s)
    events = [event for n, time_s in enumerate(times_s) for event in counter.update(video.image(n), time_s).events]
    return [event for event in events + counter.finish() if event.event == "count"]


def test_the_far_side_is_learnt_from_the_parts_that_ride_by_and_strangers_stay_out(line):
    part, shape = teach(line), cover()
    assert "teach it at three angles" in describe_part(part)[-1]
    assert count(line, part, [(shape, 180)]) == []
    others = [
        (other, angle_deg)
        for other in (make_part("connector", 3), make_part("bracket", 3))
        for angle_deg in (20, 110, 200)
    ]
    counts = count(line, part, [(shape, angle_deg) for angle_deg in ROUND_THE_CLOCK] + others)
    assert [event.angle_deg % 360 for event in counts] == pytest.approx(ROUND_THE_CLOCK, abs=4)
    assert len(part.faces) == 1


def test_nothing_is_learnt_for_a_part_that_was_taught_what_it_is_not(line):
    near = cover()
    near.cover[100:125, 130:155] = 0  # a hole too many
    part, shape = teach(line, [near]), cover()
    counts = count(line, part, [(shape, angle_deg) for angle_deg in ROUND_THE_CLOCK])
    assert counts and all(abs(event.angle_deg) < 150 for event in counts)
