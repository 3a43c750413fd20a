"""Millimetres from a scale, from rendered chessboards with exact truth, and from real ones."""

import cv2
import numpy as np
import pytest
from boards import SQUARE_MM, Shot

from stemline.core.errors import InputError
from stemline.line import plane as planes
from stemline.line.plane import Plane


def test_a_scale_keeps_the_images_origin_and_angles():
    plane = Plane.from_scale(0.25)
    assert plane.describe(40, 10, -135) == {"x_mm": 10, "y_mm": 2.5, "belt_angle_deg": -135}
    plane.check((123, 456))


@pytest.mark.parametrize("length", [0, -1, np.nan, np.inf])
def test_a_length_must_be_positive(length):
    with pytest.raises(InputError, match="above 0"):
        Plane.from_scale(length)
    with pytest.raises(InputError, match="above 0"):
        Plane.from_chessboard(np.zeros((99, 99), np.uint8), length)


@pytest.mark.parametrize(
    "shot",
    [
        Shot(),
        Shot(board=(5, 4), tilt_deg=0, turn_deg=0),
        Shot(board=(7, 7), tilt_deg=35, turn_deg=-30),
        Shot(k1=-0.2),
        Shot(size=(1280, 960)),
    ],
    ids=["tilted", "small", "square", "barrel", "large"],
)
def test_a_rendered_board_gives_true_places_and_angles_also_beside_it(shot):
    plane = Plane.from_chessboard(shot.image(), SQUARE_MM)
    assert plane.board == shot.board
    rng = np.random.default_rng(0)
    for place, angle in zip(rng.uniform(-1.5, np.add(shot.board, 0.5), (20, 2)), rng.uniform(-3, 3, 20), strict=True):
        here, ahead = shot.pixels(SQUARE_MM * place + [(0, 0), (0.01 * np.cos(angle), -0.01 * np.sin(angle))])
        found = plane.describe(*here, np.degrees(np.arctan2(here[1] - ahead[1], ahead[0] - here[0])))
        assert (found["x_mm"], found["y_mm"]) == pytest.approx(SQUARE_MM * place, abs=0.2)  # a pixel is 0.6 mm
        assert found["belt_angle_deg"] == pytest.approx(np.degrees(angle), abs=0.15)


def test_the_axes_do_not_follow_the_detectors_order():
    grid = Shot(turn_deg=40).pixels(SQUARE_MM * np.indices((6, 9))[::-1].reshape(2, -1).T).reshape(6, 9, 2)
    for turns in range(4):
        for order in (np.rot90(grid, turns), np.rot90(grid[::-1], turns)):
            assert np.array_equal(planes._upright(order), grid)


def test_a_part_that_lies_on_the_board_moves_nothing():
    shot = Shot()
    image, places = shot.image(), SQUARE_MM * np.array([(0.0, 0), (8, 5)])
    cv2.circle(image, shot.pixels(places[:1])[0].astype(int), 15, 128, -1)
    assert Plane.from_chessboard(image, SQUARE_MM).to_mm(shot.pixels(places)) == pytest.approx(places, abs=0.1)


def test_a_wavy_or_tiny_board_no_board_and_another_size_are_refused():
    image = Shot().image()
    y, x = np.indices(image.shape, np.float32)
    with pytest.raises(InputError, match="off a flat grid"):
        Plane.from_chessboard(cv2.remap(image, x + 2.5 * np.sin(y / 16), y, cv2.INTER_LINEAR), SQUARE_MM)
    with pytest.raises(InputError, match="too small"):
        Plane.from_chessboard(np.pad(Shot((4, 4), (320, 240)).image(), 240, "edge"), SQUARE_MM)
    for other in (np.full((40, 700), 128, np.uint8), np.random.default_rng(0).integers(0, 255, (99, 99, 3), np.uint8)):
        with pytest.raises(InputError, match="No chessboard"):
            Plane.from_chessboard(other, SQUARE_MM)
    with pytest.raises(InputError, match="1280x960, but the chessboard's is 640x480"):
        Plane.from_chessboard(image, SQUARE_MM).check((1280, 960))


@pytest.mark.parametrize(("name", "board"), [("opencv/left01", (9, 6)), ("bumblebee2/left03", (4, 6))])
def test_real_boards_agree_with_opencvs_other_detector(data, name, board):
    image = cv2.imread(str(data / f"stereo/chessboards/{name}.jpg"), cv2.IMREAD_GRAYSCALE)
    plane = Plane.from_chessboard(image, 30)
    corners = cv2.findChessboardCorners(image, board)[1]
    corners = cv2.cornerSubPix(image, corners, (5, 5), (-1, -1), (cv2.TERM_CRITERIA_COUNT, 30, 0))
    squares = plane.to_mm(corners.reshape(-1, 2)) / 30
    assert {*map(tuple, squares.round())} == {*np.ndindex(board)}
    assert np.abs(squares - squares.round()).max() < 0.03
