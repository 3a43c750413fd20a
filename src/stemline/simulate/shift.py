"""A stretch of a shift in which parts are to be counted, with all that makes counting hard."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from pydantic import Field
from shapely import Polygon, intersects

from stemline.core.boxes import Box
from stemline.core.settings import Settings
from stemline.line.events import Event
from stemline.scoring.counts import CountScore, score_count
from stemline.simulate.belt import BeltVideo, Line, Placed
from stemline.simulate.belt_camera import Camera
from stemline.simulate.belt_parts import KINDS, make_arm, make_part
from stemline.simulate.belt_scenes import RATE_HZ
from stemline.simulate.belt_shapes import Shape
from stemline.simulate.belt_stage import HALF_HEIGHT, Curve, Stage, curve

TROUBLE_EVERY_S = 6.0  # of each sort, on average
ARM_AWAY = -560  # how far past the belt's middle the palm is when the arm is out of view


class ShiftSettings(Settings):
    """Lengths are pixels of a frame 480 px high, in which a part is about 90 across."""

    seed: int = Field(default=0, ge=0)
    parts: int = Field(default=40, ge=1, le=100_000, description="So many cross the middle.")
    kinds: int = Field(default=1, ge=1, le=3)
    strangers: int = Field(default=2, ge=0, le=10_000, description="Things of other kinds among them.")
    spacing: float = Field(default=110, ge=40, le=2000, description="Of belt for each thing, or more if it needs it.")
    speed: float = Field(default=220, ge=5, le=2000, description="A second, while the belt runs.")
    stops: bool = Field(default=True, description="Stops, jitter with a part on the middle, and reversals.")
    arms: bool = True
    drops: bool = Field(default=True, description="Frames that are missing or repeated.")
    width_px: int = Field(default=640, ge=240, le=4096)
    height_px: int = Field(default=480, ge=240, le=2160)


class Example(NamedTuple):
    """A picture of one part alone on the belt, to teach from."""

    name: str
    image: np.ndarray
    box: Box


@dataclass(frozen=True)
class Shift:
    """`parts` gives the kind of each id that is to be counted. Those and the `strangers` all cross the middle."""

    video: BeltVideo
    examples: list[Example]
    parts: dict[int, str]
    strangers: list[int]

    def example(self, kind: str, angle_deg: float) -> Example:
        shape = next(rider.shape for rider in self.video.line.riders if rider.shape.kind == kind)
        return _example(self.video.line, shape, self.video.size, angle_deg)

    def score(self, events: Sequence[Event]) -> CountScore:
        return score_count([(event, self.thing_at(event)) for event in events], self.parts, self.strangers)

    def thing_at(self, event: Event) -> int | None:
        """The id of what lies where the event happened, hidden or not."""
        line, size = self.video.line, self.video.size
        view, travel = line.camera(event.time_s).image_from_line(size), line.travel(event.time_s)
        if event.x_px is None or event.y_px is None:
            return None
        x, y, _ = np.linalg.solve(view, (event.x_px, event.y_px, 1))
        apart = np.hypot(*(self._places - (x - travel, y)).T)
        return int(apart.argmin()) if apart.min() < line.riders[apart.argmin()].shape.radius else None

    @cached_property
    def _places(self) -> np.ndarray:
        return np.array([(rider.x, rider.y) for rider in self.video.line.riders])


def simulate_shift(settings: ShiftSettings | None = None) -> Shift:
    settings = settings or ShiftSettings()
    rng, size = np.random.default_rng([settings.seed, 6]), (settings.width_px, settings.height_px)
    zoom = size[1] / (2 * HALF_HEIGHT)
    kinds = rng.permutation(list(KINDS)).tolist()
    shapes = [make_part(kind, int(rng.integers(2**32)), rng.random() < 0.5) for kind in kinds]
    taught, others = shapes[: settings.kinds], shapes[settings.kinds :]
    stage = Stage(rng, size[0] / 2 / zoom, kinds, False, 1)
    load = [taught[n] for n in rng.integers(len(taught), size=settings.parts)]
    for place in rng.integers(len(load) + 1, size=settings.strangers):
        load.insert(place, others[rng.integers(len(others))])
    stage.riders = _lay(stage, load, settings.spacing)
    stage.travel, seconds = _drive(stage, settings)
    if settings.arms:
        stage.movers.append(_visits(stage, seconds))
    line = stage.line(lambda _: Camera(zoom=zoom), spacing=None)
    times_s = np.arange(0, seconds, 1 / RATE_HZ)
    video = BeltVideo(line, _dropped(rng, times_s) if settings.drops else times_s, size, settings.seed)
    parts = {n: shape.kind for n, shape in enumerate(load) if shape in taught}
    strangers = [n for n in range(len(load)) if n not in parts]
    return Shift(video, [_example(line, shape, size) for shape in taught], parts, strangers)


def _lay(stage: Stage, load: Sequence[Shape], spacing: float) -> list[Placed]:
    """One after another, at any angle and in any lane. One in four is pushed up until it touches another."""
    rng, behind = stage.rng, 0.5 * stage.span
    riders: list[Placed] = []
    outlines: list[Polygon] = []
    for part_id, shape in enumerate(load):
        side = stage.belt_half_width - shape.radius - 4
        lane, angle_deg = rng.uniform(-side, side), rng.uniform(0, 360)
        if riders and rng.random() < 0.25:
            x, lane = -stage.forward * riders[-1].x, float(np.clip(riders[-1].y + rng.uniform(-40, 40), -side, side))
        else:
            x = behind + rng.uniform(0, 0.6) * spacing
        rider = Placed(shape, -stage.forward * x, lane, angle_deg, part_id=part_id)
        while intersects(outline := Polygon(rider.outline()), outlines[-80:]).any():
            rider = rider._replace(x=rider.x - 3 * stage.forward)
        riders.append(rider)
        outlines.append(outline)
        behind = max(behind + spacing, -stage.forward * rider.x - stage.belt_half_width)
    return riders


def _drive(stage: Stage, settings: ShiftSettings) -> tuple[Curve, float]:
    """The belt's travel, until the last thing has left the view, and how long that takes."""
    rng, speed = stage.rng, settings.speed
    on_middle = sorted(-stage.forward * rider.x for rider in stage.riders)
    end, times_s, places = on_middle[-1] + stage.beyond, [0.0], [0.0]

    def go(place: float, seconds: float | None = None) -> None:
        seconds = seconds or abs(place - places[-1]) / speed
        steps = max(round(seconds / 0.25), 1)  # so that the spline bends only at the ends of a run
        times_s.extend(np.linspace(times_s[-1], times_s[-1] + seconds, steps + 1)[1:])
        places.extend(np.linspace(places[-1], place, steps + 1)[1:])

    while settings.stops and (ahead := places[-1] + speed * TROUBLE_EVERY_S * rng.uniform(0.3, 1.2)) < on_middle[-1]:
        place = on_middle[bisect(on_middle, ahead)]
        go(place)
        trouble = rng.integers(3)
        if trouble == 0:
            go(place, rng.uniform(0.3, 1.5))
        elif trouble == 1:
            for swing in rng.uniform(1, 12, 8) * np.resize([1, -1], 8):
                go(place + swing, 0.12)
        else:
            go(place - (rng.uniform(2, 3) if rng.random() < 0.15 else rng.uniform(0.15, 0.8)) * stage.half_width)
    go(end)
    return curve(times_s, stage.forward * np.array(places)), times_s[-1]


def _visits(stage: Stage, seconds: float) -> Callable[[float], Placed]:
    """An arm that reaches over the middle, the entry or anywhere, sweeps a little, and draws back."""
    rng, arm = stage.rng, make_arm(stage.rng)
    starts_s = np.cumsum(3 + rng.exponential(TROUBLE_EVERY_S - 3, int(seconds / 3) + 1)) - 2
    stays_s, pasts, sweeps, slants_deg = rng.uniform((0.1, -60, -60, -18), (1.6, 280, 60, 18), (len(starts_s), 4)).T
    spots = rng.choice([0, 0, -stage.forward, *rng.uniform(-1, 1, 2)], len(starts_s)) * stage.span
    sides = rng.choice([-90, 90], len(starts_s))

    def placed(time_s: float) -> Placed:
        n = max(bisect(starts_s, time_s) - 1, 0)
        share = (time_s - starts_s[n]) / (stays_s[n] + 1.2)
        reach = min(max(0.5 - abs(share - 0.5), 0) * (stays_s[n] + 1.2) / 0.6, 1)
        depth, angle = ARM_AWAY + (pasts[n] - ARM_AWAY) * reach**2 * (3 - 2 * reach), sides[n] + slants_deg[n]
        x = spots[n] + sweeps[n] * (2 * min(max(share, 0), 1) - 1) - np.cos(np.radians(angle)) * depth
        return Placed(arm, x, np.sin(np.radians(angle)) * depth, angle)

    return placed


def _dropped(rng: Generator, times_s: np.ndarray) -> np.ndarray:
    """One frame in thirty is lost and one in a hundred repeated. Now and then up to half a second is lost."""
    copies = rng.choice(3, len(times_s), p=[0.03, 0.96, 0.01])
    for start in np.flatnonzero(rng.random(len(times_s)) < 1 / (TROUBLE_EVERY_S * RATE_HZ)):
        copies[start : start + rng.integers(2, RATE_HZ // 2 + 1)] = 0
    copies[[0, -1]] = 1
    return np.repeat(times_s, copies)


def _example(line: Line, shape: Shape, size: tuple[int, int], angle_deg: float = 0) -> Example:
    alone = replace(line, travel=lambda _: 0.0, riders=[Placed(shape, 0, 0, angle_deg, part_id=0)], movers=())
    frame = BeltVideo(alone, np.zeros(1), size)[0]
    margin = 0.01 * size[1]
    left, top, right, bottom = frame.parts[0].box.as_xyxy()
    corners = (round(edge) for edge in (left - margin, top - margin, right + margin, bottom + margin))
    return Example(shape.kind, frame.image, Box.from_xyxy(*corners))
