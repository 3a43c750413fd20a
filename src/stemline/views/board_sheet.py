"""A board to print at its true size, as PDF or SVG."""

from typing import NamedTuple

import cv2
import numpy as np

from stemline.core.errors import InputError

PAPERS_MM = {"a4": (297.0, 210.0), "letter": (279.4, 215.9), "a3": (420.0, 297.0)}
CORNERS = (9, 6)
MARGIN_MM, FOOT_MM = 12, 28
RULER_MM = 200
LEAST_SQUARE_MM = 5
MARKER_SQUARES = 0.7
TEXT_MM = 3
PT_PER_MM = 72 / 25.4


class Sheet(NamedTuple):
    """In millimetres from the top left: black boxes as x, y, width and height, and lines of text by their start."""

    size_mm: tuple[float, float]
    boxes: list[tuple[float, float, float, float]]
    texts: list[tuple[float, float, str]]
    square_mm: float


def lay_out_board(paper: str, corners: tuple[int, int] | None, square_mm: float | None, is_charuco: bool) -> Sheet:
    """By default with the largest whole millimetres that fit, or with as many of the given squares as do."""
    width, height = PAPERS_MM[paper]
    room = np.array([width - 2 * MARGIN_MM, height - MARGIN_MM - FOOT_MM])
    if corners is None and square_mm:
        corners = tuple(np.maximum(room // square_mm - 1, (4, 3)).astype(int).tolist())
    columns, rows = (count + 1 for count in sorted(corners or CORNERS, reverse=True))
    largest_mm = int((room / (columns, rows)).min())
    side = square_mm or largest_mm
    if side < LEAST_SQUARE_MM or (side * np.array([columns, rows]) > room).any():
        raise InputError(
            f"{columns} by {rows} squares of {side:g} mm cannot be printed on {paper.title()}: squares must be from "
            f"{LEAST_SQUARE_MM} mm to the {largest_mm} mm that fit. Change --square-mm, --board or --paper."
        )
    left, top = (MARGIN_MM + (room - (columns * side, rows * side)) / 2).tolist()
    cells = [(left + x * side, top + y * side, (x + y) % 2) for y in range(rows) for x in range(columns)]
    boxes = [(x, y, side, side) for x, y, is_light in cells if not is_light]
    kind = f"Chessboard, {columns - 1}x{rows - 1} inner corners, squares of {side:g} mm."
    if is_charuco:
        boxes += _markers([(x, y) for x, y, is_light in cells if is_light], side)
        kind = (
            f"ChArUco, {columns}x{rows} squares of {side:g} mm, markers of {MARKER_SQUARES * side:g} mm, DICT_5X5_1000."
        )
    foot = height - 17
    boxes += [(left_mm - 0.1, foot - 2, 0.2, 2) for left_mm in range(MARGIN_MM, MARGIN_MM + RULER_MM + 1, 10)]
    boxes.append((MARGIN_MM, foot - 0.3, RULER_MM, 0.3))
    texts = [
        (MARGIN_MM + RULER_MM + 3.0, foot, f"This ruler must be {RULER_MM} mm long."),
        (MARGIN_MM, foot + 4.5, f"{kind} Print at 100%, not fitted to the page, and stick it to something flat."),
        (MARGIN_MM, foot + 9, f"stemline calibrate PICTURES --square-mm {side:g}"),
    ]
    return Sheet((width, height), boxes, texts, side)


def _markers(cells: list[tuple[float, float]], side_mm: float) -> list[tuple[float, float, float, float]]:
    """As OpenCV lays them out since 4.6, each row of bits as runs."""
    dictionary, bit, boxes = (
        cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_1000),
        MARKER_SQUARES * side_mm / 7,
        [],
    )
    if len(cells) > len(dictionary.bytesList):
        raise InputError(f"The board needs {len(cells)} markers, more than there are. Give a larger --square-mm.")
    for number, cell in enumerate(cells):
        x, y = (edge + (side_mm - 7 * bit) / 2 for edge in cell)
        for row, is_black in enumerate(dictionary.generateImageMarker(number, 7) == 0):
            runs = np.flatnonzero(np.diff(is_black, prepend=False, append=False)).reshape(-1, 2).tolist()
            boxes += [(x + start * bit, y + row * bit, (end - start) * bit, bit) for start, end in runs]
    return boxes


def as_svg(sheet: Sheet) -> bytes:
    width, height = sheet.size_mm
    path = "".join(f"M{x:.3f} {y:.3f}h{across:.3f}v{down:.3f}h{-across:.3f}z" for x, y, across, down in sheet.boxes)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}mm" height="{height:g}mm"',
        f' viewBox="0 0 {width:g} {height:g}" font-family="sans-serif" font-size="{TEXT_MM}">',
        f'<rect width="{width:g}" height="{height:g}" fill="white"/><path d="{path}"/>',
        *(f'<text x="{x:g}" y="{y:g}">{text}</text>' for x, y, text in sheet.texts),
        "</svg>\n",
    ]
    return "\n".join(lines).encode()


def as_pdf(sheet: Sheet) -> bytes:
    """One page, which asks not to be scaled in printing."""
    width, height = sheet.size_mm
    drawing = [
        f"{PT_PER_MM:.7f} 0 0 {PT_PER_MM:.7f} 0 0 cm",
        *(f"{x:.3f} {height - y - down:.3f} {across:.3f} {down:.3f} re" for x, y, across, down in sheet.boxes),
        "f",
        *(f"BT /F {TEXT_MM} Tf {x:g} {height - y:g} Td ({text}) Tj ET" for x, y, text in sheet.texts),
    ]
    stream = "\n".join(drawing)
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /ViewerPreferences << /PrintScaling /None >> >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {width * PT_PER_MM:.3f} {height * PT_PER_MM:.3f}] "
        "/Contents 4 0 R /Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
    ]
    text, table = "%PDF-1.6\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(text)}\n%%EOF\n"
    return (text + table + trailer).encode("ascii")
