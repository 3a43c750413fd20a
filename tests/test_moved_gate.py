"""Wherever the gate is moved to, and whenever, each part that rides through the picture counts once."""

import numpy as np
import pytest
from flat_belts import RATE_HZ, Belt, drive, row, taught

import stemline as sl
from stemline.core.errors import InputError

PARTS = 6


def upright(x):
    return x, 10, x, 190


def count(belt, moves, frames=None, counter=None):
    counter, events = counter or sl.Counter(taught("tab")), []
    for index in frames or range(len(belt.travel)):
        if index in moves:
            counter.move_gate(moves[index])
        events += counter.update(belt.image(index), index / RATE_HZ).events
    return counter, events


@pytest.mark.parametrize("seed", range(8))
def test_any_moves_on_a_belt_that_stops_and_runs_back(seed):
    rng = np.random.default_rng(seed)
    belt = Belt(row(PARTS, first=20), drive((30, 9), (8, 0), (12, -7 * (seed % 2)), (70, 9)))
    frames = rng.choice(np.arange(1, 85), 4, replace=False).tolist()
    moves = {
        frame: (x + lean, 10, x - lean, 190) for frame in frames for x, lean in [rng.uniform((70, -30), (250, 30))]
    }
    counter, events = count(belt, moves)
    events += counter.finish()
    assert counter.totals == {"tab": PARTS}
    kinds = [event.event for event in events]
    assert kinds.count("count") == PARTS and set(kinds) <= ({"count", "reversal"} if seed % 2 else {"count"})


def test_later_parts_count_at_the_new_gate_and_those_that_it_jumped_at_once():
    belt = Belt(row(PARTS, first=20), drive((100, 9)))
    _, ahead = count(belt, {20: upright(260)})
    assert [event.x_px for event in ahead] == pytest.approx([164, *[264] * 5], abs=6)
    _, back = count(belt, {13: upright(60)})
    assert back[0].time_s == pytest.approx(13 / RATE_HZ) and back[0].x_px == pytest.approx(20 + 13 * 9, abs=2)
    assert [event.x_px for event in back[1:]] == pytest.approx([64] * 5, abs=6)


def test_a_restart_keeps_the_moved_gate_and_does_not_count_again_what_lies_before_it():
    belt = Belt(row(PARTS, first=20), drive((20, 9), (10, 0), (80, 9)))
    first, _ = count(belt, {22: upright(270)}, range(25))
    second, _ = count(belt, {}, range(25, 111), sl.Counter(taught("tab"), memory=first.memory()))
    assert (first.totals, second.totals, second.settings.gate) == ({"tab": 1}, {"tab": PARTS - 1}, upright(270))
    other = sl.Counter(taught("tab"), sl.CountSettings(gate=upright(100)), first.memory())
    assert other.update(belt.image(25), 1.0).gate == upright(100)


@pytest.mark.parametrize(
    ("gate", "cause"), [((20, 100, 300, 100), "along"), (upright(400), "outside"), ((50, 50, 50, 50), "no length")]
)
def test_a_gate_that_could_count_nothing_is_refused(gate, cause):
    counter, _ = count(Belt(row(2), drive((10, 9))), {})
    with pytest.raises(InputError, match=cause):
        counter.move_gate(gate)
    assert counter.settings.gate is None
