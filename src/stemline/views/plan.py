"""The stem map, seen from above."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import shapely

from stemline.core.pose import Pose
from stemline.forest.thinning import CUT, LEAVE, REMOVED, Thinning
from stemline.forest.tree_list import TreeList, rows_by_group
from stemline.forest.trees import Tree
from stemline.views.chart import MARGIN_PX, Chart
from stemline.views.drawing import BLACK, MARK_COLOURS, WHITE, Colour, id_colour

MOST_LABELS, MOST_PLOTS = 250, 16
PATH, GUESS, GREY, GROUND = (150, 90, 30), (60, 60, 230), (140, 140, 140), (226, 243, 236)
OUTSIDE = "outside"
FILLS = MARK_COLOURS | {OUTSIDE: (225, 225, 225)}


def draw_plan(
    trees: Sequence[Tree],
    poses: Sequence[Pose],
    lost: Sequence[bool],
    seen: shapely.Geometry | None = None,
    marks: Mapping[str, str] | None = None,
) -> np.ndarray:
    """The trees, by their `marks` or in their tracks' colours, and the camera's path, red where it was a guess."""
    trees = [tree for tree in trees if tree.x_m is not None]
    listed, path = TreeList.from_trees(trees), np.array([pose.translation[:2] for pose in poses])
    chart = _ground(np.vstack([path, listed.xy_m]), seen)
    walked = chart.pixels(path)
    for start, end, guessed in zip(walked[:-1].tolist(), walked[1:].tolist(), lost[1:], strict=True):
        cv2.line(chart.image, start, end, GUESS if guessed else PATH, 2, cv2.LINE_AA)
    cv2.drawMarker(chart.image, walked[0].tolist(), PATH, cv2.MARKER_TRIANGLE_UP, 12, 2, cv2.LINE_AA)
    chart.write("start", walked[0, 0] + 10, walked[0, 1] + 16, colour=PATH)
    actions = [(marks or {}).get(name, "") for name in listed.tree_id]
    _stems(chart, listed, np.where(np.isnan(listed.dbh_cm), listed.rough_dbh_cm, listed.dbh_cm), actions)
    unanchored = listed.xy_m[[tree.status == "unanchored" for tree in trees]]
    for corner in chart.pixels(unanchored).tolist():
        cv2.drawMarker(chart.image, corner, GUESS, cv2.MARKER_SQUARE, 20)
    shading = "" if seen is None else f" Shaded: the {seen.area:.0f} m2 seen well."
    doubt = " Red: after a guessed pose." if any(lost[1:]) else ""
    chart.write(f"{np.sum(~listed.removed)} trees, and the camera's path.{shading}{doubt}", MARGIN_PX + 10, 24, 0.55)
    return chart.image


def draw_thinning(thinning: Thinning) -> np.ndarray:
    """One map for each of the first plots that have positions."""
    stand, panels = thinning.before, []
    plots = zip(stand.plots, rows_by_group(stand.plot, len(stand.plots)), strict=True)
    shown = stand.trees.placed & stand.large_enough
    mapped = [(name, rows[shown[rows]]) for name, rows in plots if shown[rows].any()]
    for number, (name, rows) in enumerate(mapped[:MOST_PLOTS], 1):
        trees, marks = stand.trees[rows], thinning.marks[rows]
        chart = _ground(trees.xy_m, stand.area.shape, 900 if len(mapped) == 1 else 700)
        if thinning.prescription.boundary is not None:
            rings = [chart.pixels(ring) for ring in _rings(thinning.prescription.boundary)]
            cv2.polylines(chart.image, rings, True, BLACK, 1, cv2.LINE_AA)
        is_outside = ~stand.inside[rows] & (marks == LEAVE)
        marks[is_outside] = OUTSIDE
        _stems(chart, trees, stand.diameters.dbh_cm[rows], marks.tolist())
        plot = f"Plot {name} ({number} of {len(mapped)}). " if name else ""
        shading = "" if stand.area.shape is None or name else f" Shaded: {stand.area_source}."
        outside = f"; {is_outside.sum()} outside the area" * bool(is_outside.any())
        counts = f"Cut {np.sum(marks == CUT)}, leave {np.sum(marks == LEAVE)}{outside}."
        chart.write(plot + counts + shading, MARGIN_PX + 10, 24, 0.55)
        panels.append(chart.image)
    across = int(np.ceil(np.sqrt(len(panels))))
    panels += [np.full_like(panels[0], 255)] * (-len(panels) % across)
    return np.vstack([np.hstack(panels[first : first + across]) for first in range(0, len(panels), across)])


def _ground(points: np.ndarray, shape: shapely.Geometry | None, side_px: int = 900) -> Chart:
    rings = [] if shape is None else _rings(shape)
    chart = Chart(np.vstack([points, *rings]), 5, side_px)
    if rings:
        cv2.fillPoly(chart.image, [chart.pixels(ring) for ring in rings], GROUND)
    chart.draw_grid("x (m)", "y (m)")
    return chart


def _rings(shape: shapely.Geometry) -> list[np.ndarray]:
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(shape))]


def _stems(chart: Chart, trees: TreeList, dbh_cm: np.ndarray, marks: list[str]) -> None:
    """To scale, or enlarged by a whole factor until a typical stem can be seen, with a key."""
    radii_px = dbh_cm / 200 * chart.px_per_unit
    typical_px = np.median(radii_px[radii_px > 0]) if (radii_px > 0).any() else np.inf
    factor = max(round(np.clip(chart.side_px / 8 / np.sqrt(len(trees) + 1), 1, 6) / typical_px), 1)
    radii = np.clip(np.nan_to_num(factor * radii_px, nan=4), 1, 60).round().astype(int).tolist()
    kinds = np.select([trees.removed, trees.dead], [REMOVED, "dead"], np.array(marks, "U7")).tolist()
    is_unmarked = not any(marks)
    for name, (x, y), radius, kind in zip(trees.tree_id, chart.pixels(trees.xy_m).tolist(), radii, kinds, strict=True):
        fill = id_colour(int(name)) if is_unmarked and not kind else WHITE
        _stem(chart.image, x, y, radius, kind, fill)
        if len(trees) <= MOST_LABELS:
            chart.write(name, x + radius + 2, y - 4, 0.38)
    x = chart.write("Stems to scale." if factor == 1 else f"Stems {factor} times their size.", MARGIN_PX + 10, 48)
    for kind in (CUT, LEAVE, OUTSIDE, "dead", REMOVED):
        if kind in kinds:
            _stem(chart.image, x + 22, 43, 6, kind, WHITE)
            x = chart.write(kind, x + 34, 48)


def _stem(image: np.ndarray, x: int, y: int, radius: int, kind: str, fill: Colour) -> None:
    """Shapes tell the kinds apart without their colours: a cross on what is cut, and no disc where none stands."""
    if kind != REMOVED:
        cv2.circle(image, (x, y), radius, FILLS.get(kind, fill), -1, cv2.LINE_AA)
    if kind != REMOVED and radius > 2:
        cv2.circle(image, (x, y), radius, BLACK, 1, cv2.LINE_AA)
    if kind == REMOVED or (kind == CUT and radius > 2):
        cv2.drawMarker(
            image, (x, y), BLACK if kind == CUT else GREY, cv2.MARKER_TILTED_CROSS, 2 * radius + 2, 1, cv2.LINE_AA
        )
