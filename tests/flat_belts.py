"""Belts drawn with flat colours, which share nothing with stemline's simulator. Time is counted in frames."""

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

import stemline as sl

WIDTH, HEIGHT, RATE_HZ = 320, 200, 25
MIDDLE = 159.5
SHAPES = {
    "tab": ([(-24, -14), (24, -14), (24, 0), (2, 0), (-4, 14), (-24, 14)], [(-14, 4, 5), (14, -7, 3)], (205, 200, 195)),
    "kite": ([(-22, 0), (-8, -16), (24, 2), (-6, 15)], [(-6, 0, 6)], (60, 170, 220)),
    "lump": ([(-15, -12), (0, -17), (16, -9), (14, 13), (-11, 15)], [], (40, 90, 215)),
}


class Thing(NamedTuple):
    """`x` is where it is when the belt has not moved. A negative `scale` mirrors it."""

    x: float
    y: float = 100
    angle_deg: float = 0
    kind: str = "tab"
    scale: float = 1


@cache
def cloth(style):
    rng, shade = np.random.default_rng(1), np.full((140, 2048), 70, np.float32)
    x, y = np.arange(2048), np.arange(140)[:, None]
    if style == "worn":
        shade += 16 * cv2.GaussianBlur(rng.standard_normal(shade.shape, np.float32), (0, 0), 1.5)
    elif style == "woven":
        shade += 12 * np.sin(x * np.pi / 4) * np.sin(y * np.pi / 4)
    elif style == "seamed":
        shade += 40 * (x % 256 < 3) - 14 * (x % 512 > 450)
        shade *= 1 - 0.25 * np.exp(-((x % 300 - 150) ** 2 + (y - 30) ** 2) / 300)  # stains
    return cv2.convertScaleAbs(shade[..., None] * (1, 1.15, 0.9))


@cache
def bench():
    tiles = np.random.default_rng(2).integers(90, 220, (HEIGHT // 10, WIDTH // 10, 1), np.uint8).repeat(3, axis=2)
    return cv2.resize(tiles, (WIDTH, HEIGHT), interpolation=cv2.INTER_NEAREST)


@cache
def noise():
    return np.random.default_rng(3).integers(0, 5, (HEIGHT + 64, WIDTH, 3), np.uint8)


def draw(image, thing):
    corners, holes, colour = SHAPES[thing.kind]
    turn = np.exp(-1j * np.radians(thing.angle_deg)) * abs(thing.scale)

    def placed(x, y):
        point = 16 * (complex(x, y * np.sign(thing.scale)) * turn + complex(thing.x, thing.y))
        return round(point.real), round(point.imag)

    cv2.fillPoly(image, [np.array([placed(*corner) for corner in corners])], colour, cv2.LINE_AA, 4)
    for x, y, radius in holes:
        cv2.circle(image, placed(x, y), round(16 * radius * abs(thing.scale)), (30, 30, 30), -1, cv2.LINE_AA, 4)


def draw_arm(image, x, reach=HEIGHT, half_width=36):
    x, reach = round(x), round(reach)
    cv2.line(image, (x + 12, -60), (x, reach - half_width), (120, 150, 205), 2 * half_width, cv2.LINE_AA)
    for fold in range(reach - half_width, 0, -22):
        cv2.line(image, (x - 20, fold), (x + 18, fold - 9), (80, 105, 150), 2, cv2.LINE_AA)


@dataclass
class Belt:
    """`things` and `over` may depend on the frame: the first is a list or gives one, and the second draws."""

    things: object
    travel: np.ndarray
    style: str = "worn"
    over: object = None
    view: object = field(default=lambda image: image)

    def image(self, index):
        image, travel = bench().copy(), self.travel[index]
        shift = np.array([[1, 0, travel % 2048], [0, 1, 0]], float)
        image[30:170] = cv2.warpAffine(cloth(self.style), shift, (WIDTH, 140), borderMode=cv2.BORDER_WRAP)
        for thing in self.things(index) if callable(self.things) else self.things:
            if -50 < thing.x + travel < WIDTH + 50:
                draw(image, thing._replace(x=thing.x + travel))
        if self.over:
            self.over(image, index)
        return self.view(cv2.add(image, noise()[index * 7 % 64 :][:HEIGHT]))

    def count(self, frames=None, kinds=("tab",), counter=None, **settings):
        """The counter, and all of its events."""
        counter = counter or sl.Counter([taught(kind) for kind in kinds], sl.CountSettings(**settings))
        frames = range(len(self.travel)) if frames is None else frames
        events = [event for index in frames for event in counter.update(self.image(index), index / RATE_HZ).events]
        return counter, events + counter.finish()


@cache
def taught(kind):
    image = Belt([Thing(MIDDLE, 99.5, kind=kind)], [0], "plain").image(0)
    return sl.Part.teach([image], [sl.Box(131, 79, 58, 42)], name=kind)


def row(count, first=100, pitch=85, **values):
    """Unevenly spaced, in changing lanes and at changing angles."""
    return [Thing(first - pitch * n - 13 * (n % 3), 62 + 29 * n % 77, 67 * n, **values) for n in range(count)]


def drive(*legs):
    """The travel in each frame, for legs of so many frames at so many pixels a frame."""
    return np.cumsum([0, *(speed for frames, speed in legs for _ in range(frames))], dtype=float)
