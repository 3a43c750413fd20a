"""Parts as they were taught, and where they were found."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from stemline.core.boxes import Box
from stemline.core.frame import as_bgr, size_of, size_text
from stemline.line.match import Match
from stemline.line.part import Part
from stemline.views.drawing import BLACK, WHITE, Colour, id_colour, label

LEAST_SIDE_PX = 640  # a smaller picture is enlarged, to leave room for the lettering
SUBPIXEL_BITS = 4
GREY = (170, 170, 170)


def draw_matches(
    image: np.ndarray,
    parts: Sequence[Part],
    matches: Sequence[Match],
    impostors: Sequence[Match] = (),
    region: Box | None = None,
    title: str = "",
) -> np.ndarray:
    """Each match's outline, an arrow along the taught picture's x, and its score; one colour a kind.

    An impostor gets only a grey outline.
    """
    times = math.ceil(LEAST_SIDE_PX / max(size_of(image)))
    canvas = cv2.resize(as_bgr(image), None, fx=times, fy=times, interpolation=cv2.INTER_CUBIC)
    zoom = max(max(size_of(canvas)) / 1000, 1)

    def stroke(points: np.ndarray, colour: Colour, closed: bool = False) -> None:
        corners = np.rint(((points + 0.5) * times - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)
        for ink, width in ((BLACK, 3.5), (colour, 1.6)):  # the dark rim shows on any belt
            cv2.polylines(canvas, [corners], closed, ink, round(width * zoom), cv2.LINE_AA, SUBPIXEL_BITS)

    if region:
        left, top, right, bottom = np.clip(region.as_xyxy(), 0, size_of(image) * 2) - 0.5
        stroke(np.array([(left, top), (right, top), (right, bottom), (left, bottom)]), WHITE, closed=True)
    kinds = {part.name: (part, id_colour(number)) for number, part in enumerate(parts, 2)}
    for impostor in impostors:
        stroke(impostor.place(kinds[impostor.part][0].outline), GREY, closed=True)
    for match in matches:
        part, colour = kinds[match.part]
        stroke(match.place(part.outline), colour, closed=True)
        stroke(match.place(_pointer(part)), colour)
    for match in reversed(matches):
        part, colour = kinds[match.part]
        # Small parts get small letters, which would otherwise hide them.
        scale = np.clip(match.scale * times * math.sqrt(math.prod(part.size_px)) / 130, 0.36, 0.5 * zoom)
        text = f"{match.score:.2f}" + (f" {match.part}" if len(parts) > 1 else "")
        below = 24 * scale + 9 if math.sin(math.radians(match.angle_deg)) > -0.2 else -6
        label(canvas, text, times * match.x_px, times * match.y_px + below, colour, float(scale), centred=True)
    totals = f"{len(matches)} found" + f", {len(impostors)} left out" * bool(impostors)
    label(canvas, title or totals, 0, 0, WHITE, 0.6 * zoom)
    return canvas


def draw_part(part: Part) -> np.ndarray:
    """The taught box with the outline that was learnt, which shows whether the belt was taken for the part."""
    margin = max(part.size_px) // 8
    framed = np.pad(as_bgr(part.picture), [(margin, margin), (margin, margin), (0, 0)], constant_values=128)
    x_px, y_px = (np.array(size_of(framed)) - 1) / 2
    return draw_matches(framed, [part], [Match(x_px, y_px, 0, 1, 1, part.name)], title=part.name)


def _pointer(part: Part) -> np.ndarray:
    """An arrow from the centre, or a cross for a round part, which has no direction."""
    tip, barb = 0.45 * part.size_px[0], 0.08 * math.sqrt(math.prod(part.size_px))
    if part.symmetry == 0:
        return barb * np.array([(-1, 0), (1, 0), (0, 0), (0, -1), (0, 1)])
    return np.array([(0, 0), (tip, 0), (tip - 2 * barb, -barb), (tip, 0), (tip - 2 * barb, barb)])


def describe_part(part: Part) -> list[str]:
    turn_deg, low, high = part.search.max_turn_deg, part.search.min_scale, part.search.max_scale
    turn = "at any angle" if turn_deg == 180 else f"within {turn_deg:g} degrees of the taught angle"
    scale = "at the taught size" if low == high == 1 else f"at {low:g} to {high:g} times the taught size"
    faces = f"rigid, with {len(part.faces)} faces" if len(part.faces) > 1 else "rigid"
    symmetry = {0: "round, so it has no angle", 1: "none"}.get(part.symmetry)
    advice = "light      about as bright as its belt: under a lamp to one side, teach it at three angles"
    return [
        f"size       {size_text(part.size_px)} px",
        f"kind       {'a family: the examples are alike, but not the same' if part.family else faces}",
        f"symmetry   {symmetry or f'looks the same every {360 / part.symmetry:.4g} degrees'}",
        f"threshold  a match needs a score of {part.min_score:.2f}",
        f"search     {turn}, {scale}",
        *[advice] * (turn_deg > 45 and part.depends_on_lamp),
    ]
