"""Finding boards and fitting cameras, against exact truth, OpenCV's projection and real pictures."""

from functools import cache

import cv2
import numpy as np
import pytest
from studio import SQUARE_MM, Camera, Studio, charuco, chessboard

import stemline as sl
from stemline.core.errors import InputError
from stemline.stereo.calibrating import corners
from stemline.stereo.calibrating.boards import Board, find_board, movement_px
from stemline.stereo.calibrating.calibration import solve
from stemline.stereo.calibrating.projection import LENS, linearise
from stemline.stereo.calibrating.views import View, choose_views

STUDIO = Studio()
FISHEYE = Camera(260, (-0.02, 0.01, -0.003, 0), is_fisheye=True)


@cache
def picture():
    pose = STUDIO.poses(1, width=(0.5, 0.6))[0]
    return STUDIO.shoot(pose)[0], STUDIO.left.pixels(STUDIO.points(pose))


def misses_px(board, truth):
    return np.linalg.norm(board.pixels[:, None] - truth, axis=2).min(axis=1)


def views_of(studio, poses, noise_px=0.1, right_poses=None, seed=0):
    """What the detector would give: each board numbered from any of its corners."""
    rng, views = np.random.default_rng(seed), []
    for number, pair in enumerate(zip(poses, right_poses or poses, strict=True)):
        boards = []
        for camera, pose in ((studio.left, pair[0]), (studio.right, studio.right_from_left @ pair[1])):
            pixels, places = camera.pixels(studio.points(pose)), np.indices(studio.corners).reshape(2, -1).T
            for _ in range(rng.integers(4)):
                places = places[:, ::-1] * (-1, 1) + (1, 0)
            shown = np.all((pixels > 0) & (pixels < camera.size), axis=1)
            pixels = pixels + rng.normal(0, noise_px, pixels.shape)
            boards.append(Board(pixels[shown], places[shown] + 2 * rng.integers(-3, 3, 2), 20, 3))
        views.append(View(str(number), tuple(boards)))
    return views


def solved(views, is_fisheye=None):
    return solve(views, (640, 480), SQUARE_MM / 1000, is_fisheye)


def assert_true_to(found, studio, share):
    for lens, camera in ((found.rig.left, studio.left), (found.rig.right, studio.right)):
        assert lens.matrix == pytest.approx(camera.matrix, abs=share * camera.matrix[0, 0])
    error = found.rig.right_from_left @ studio.right_from_left.inverse()
    assert error.distance_m < 2 * share * found.rig.baseline_m
    assert error.angle_rad < 2 * share


def test_the_response_is_its_equation():
    image = np.random.default_rng(0).integers(0, 256, (20, 45), np.uint8)
    ring = ((3, 0), (2, 2), (0, 3), (-2, 2), (-3, 0), (-2, -2), (0, -3), (2, -2))
    a = np.array([np.roll(image, (-y, -x), (0, 1)) for x, y in ring], int)
    crossed = abs(a[0] + a[4] - a[2] - a[6]) + abs(a[1] + a[5] - a[3] - a[7])
    expected = crossed - abs(a[:4] - a[4:]).sum(axis=0) - abs(a.sum(axis=0) - 8 * image.astype(int)) // 4
    assert np.array_equal(corners.respond(image)[3:-3, 3:-3], expected[3:-3, 3:-3])


def test_a_corner_is_put_where_the_picture_is_most_symmetric():
    image, truth = picture()
    found = corners.centre(image, truth[:3] + 1.2, np.full(3, 5.0))[:, :2]
    weights = np.maximum(1 - ((np.indices((11, 11)) - 5) ** 2).sum(axis=0) / 36, 0)

    def asymmetry(point):
        patch = cv2.getRectSubPix(image, (11, 11), point, patchType=cv2.CV_32F)
        return (weights * (patch - patch[::-1, ::-1]) ** 2).sum()

    for point in found:
        assert all(asymmetry(point) < asymmetry(point + step) for step in 0.08 * np.vstack([np.eye(2), -np.eye(2)]))


@pytest.mark.parametrize("is_fisheye", [False, True])
def test_the_misses_and_slopes_are_opencvs_projection_and_its_differences(is_fisheye):
    rng = np.random.default_rng(1)
    points, table = rng.uniform(-3, 3, (20, 4)), np.array([[0, 0, 10], [0, 1, 20]])
    lenses = np.array([500, 510, 320, 240, -0.2, 0.05, 0.01, -0.01, 0.02]) * rng.uniform(0.9, 1.1, (2, LENS))
    poses = [sl.Pose.from_rotvec([0.3, -0.2, 1], [1, 0, 9]), sl.Pose.from_rotvec([0.02, 0.1, 0], [-2, 0.1, 0.2])]

    def misses(change):
        board, rig = (
            sl.Pose(sl.Pose.from_rotvec(step[:3]).rotation @ pose.rotation, pose.translation + step[3:])
            for pose, step in zip(poses, (change[24:], change[18:24]), strict=True)
        )
        in_left, pixels = board @ (points[:, :3] * (1, 1, 0)), []
        for lens, seen in zip(lenses + change[:18].reshape(2, LENS), (in_left[:10], rig @ in_left[10:]), strict=True):
            camera = Camera(distortion=lens[4 : 9 - is_fisheye], is_fisheye=is_fisheye)
            camera.matrix = np.array([[lens[0], 0, lens[2]], [0, lens[1], lens[3]], [0, 0, 1]])
            pixels.append(camera.pixels(seen))
        return np.vstack(pixels) - points[:, 2:]

    exact = misses(np.zeros(30))
    columns = np.stack([*((misses(step) - misses(-step)) / 2e-6 for step in 1e-6 * np.eye(30)), exact], axis=-1)
    expected = np.einsum("n,nri,nrj->ij", 1 / (1 + (exact**2).sum(axis=1) / 300**2), columns, columns)
    found, sums = linearise(
        lenses, is_fisheye, np.array([pose.as_matrix()[:3] for pose in poses]), table, points, 300.0
    )
    assert found == pytest.approx(exact)
    assert sums[0] == pytest.approx(expected, rel=1e-4, abs=1e-2)


SPOILERS = {
    "plain": lambda image: image,
    "dark": lambda image: image // 8,
    "blurred": lambda image: cv2.GaussianBlur(image, (0, 0), 3),
    "overexposed": lambda image: cv2.convertScaleAbs(cv2.GaussianBlur(image, (0, 0), 1.2), alpha=2),
    "noisy": lambda image: cv2.add(image, np.random.default_rng(0).integers(0, 35, image.shape, np.uint8)),
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_every_corner_is_found_in_its_place_and_numbered_as_a_grid(spoil):
    image, truth = picture()
    board = find_board(spoil(image))
    assert sorted(board.shape) == [6, 9]
    assert board.is_rectangle
    assert misses_px(board, truth).max() < 0.3
    homography = cv2.findHomography(board.places.astype(float), board.pixels)[0]
    assert np.linalg.det(homography) > 0
    x, y = cv2.perspectiveTransform(np.array([[[0.5, 0.5]]]), homography)[0, 0].astype(int)
    assert image[y, x] < 60


@pytest.mark.parametrize("blur_px", [1.5, 2.5])
def test_an_edges_width_is_that_of_the_gaussian_that_blurred_it(blur_px):
    board = find_board(cv2.GaussianBlur(np.pad(chessboard((4, 3)), 20, constant_values=255), (0, 0), blur_px))
    spread_px = np.sqrt(blur_px**2 + 1 / 2 + 1 / 3 + 1 / 4)  # with the smoothing, the differences and the sampling
    assert board.blur_px == pytest.approx(np.sqrt(2 * np.pi) * spread_px, rel=0.05)


def test_a_small_board_is_found_below_thousands_of_other_corners():
    image = cv2.resize(np.random.default_rng(0).integers(0, 255, (250, 400), np.uint8), (1200, 750))
    image[-120:-30, 100:220] = np.pad(cv2.resize(chessboard(), (80, 56)), ((17, 17), (20, 20)), constant_values=255)
    assert len(find_board(image).places) == 54


def test_no_board_is_found_where_there_is_none():
    noise = np.random.default_rng(0).integers(0, 255, (240, 320), np.uint8)
    lines = np.uint8(255 * (np.indices((240, 320)) % 20 > 2).all(axis=0))
    for image in (noise, cv2.GaussianBlur(noise, (0, 0), 2), lines, 0 * noise, noise[:32, :32]):
        assert find_board(image) is None


def test_sharp_still_and_different_views_are_chosen():
    image, _ = picture()
    sharp, blurred = find_board(image), find_board(SPOILERS["blurred"](image))
    assert movement_px(sharp, np.roll(image, 2, axis=1)) == pytest.approx(2, abs=0.05)
    others = [View("other", (view.boards[0]._replace(blur_px=4),)) for view in views_of(STUDIO, STUDIO.poses(60, 1))]
    views = [View("blurred", (blurred,)), View("moving", (sharp,), 2), View("still", (sharp,), 0.1), *others]
    assert [view.name for view in choose_views(views[:8], (640, 480))] == ["still"] + ["other"] * 5
    assert len(choose_views(views, (640, 480))) == 40


PARTLY = {"whole": False, "width": (0.5, 1.0)}
SCENES = {
    "square board": (lambda: Studio(chessboard((7, 7))), {}),
    "fisheye": (lambda: Studio(left=FISHEYE, baseline_m=0.06), {"width": (0.25, 0.45)}),
    "charuco": (lambda: Studio(charuco()), PARTLY),
    "legacy charuco": (lambda: Studio(charuco((10, 7), cv2.aruco.DICT_4X4_50, 0.8, is_legacy=True)), PARTLY),
}


@pytest.mark.parametrize(("make", "holding"), SCENES.values(), ids=SCENES)
def test_rendered_boards_give_the_true_rig(make, holding):
    studio = make()
    found = sl.calibrate([sl.Frame(*studio.shoot(pose), 0) for pose in studio.poses(9, **holding)], square_mm=SQUARE_MM)
    assert_true_to(found, studio, 0.002)
    assert found.rig.is_fisheye == studio.left.is_fisheye
    assert (len(found.views), found.board) == (9, tuple(studio.corners))
    assert max(found.rms_px, found.row_rms_px) < 0.06


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("camera", "model"),
    [
        (Camera(distortion=(-0.25, 0.12, 0, 0)), "pinhole with k1 k2"),
        (Camera(distortion=(-0.25, 0.12, 0.004, -0.003)), "pinhole with k1 k2 p1 p2"),
        (Camera(1600, (0.1, 0, 0, 0)), "pinhole with k1"),
        (Camera(280, (0, 0, 0, 0)), "pinhole with k1"),
        (Camera(240, (-0.03, 0, 0, 0), is_fisheye=True), "fisheye with k1"),
    ],
)
def test_the_lens_gets_the_terms_that_it_has_and_holds_beyond_the_boards(camera, model, seed):
    studio = Studio(left=camera, baseline_m=0.06)
    found = solved(views_of(studio, studio.poses(20, seed), seed=seed))
    assert found.model == model
    assert_true_to(found, studio, 0.01)
    far = np.array([[0, 0, 1], [0.5, 0.4, 1], [-0.5, -0.4, 1]]) * (560, 560, camera.matrix[0, 0])
    assert np.ptp(found.rig.left.pixels(far) - camera.pixels(far), axis=0).max() < 3


def test_the_stated_errors_are_those_that_noise_causes():
    poses = STUDIO.poses(10)
    runs = [solved(views_of(STUDIO, poses, 0.2, seed=seed)) for seed in range(30)]
    focal = [(run.rig.left.matrix[0, 0] - 520) / run.focal_sd_px for run in runs]
    baseline = [(run.rig.baseline_m - STUDIO.right_from_left.distance_m) / run.baseline_sd_m for run in runs]
    assert np.sqrt(np.mean(np.square([focal, baseline]), axis=1)) == pytest.approx(0.9, abs=0.35)
    assert np.mean([(run.rms_px, run.row_rms_px) for run in runs], axis=0) == pytest.approx(0.2 * 2**0.5, rel=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_a_board_that_never_shows_whole_is_paired_by_geometry(seed):
    studio = Studio(chessboard((20, 15)), left=Camera(distortion=(0, 0, 0, 0)))
    found = solved(views_of(studio, studio.poses(8, seed, 25, (1.2, 1.8), whole=False), 0.2, seed=seed))
    assert not found.dropped_views
    assert_true_to(found, studio, 0.01)


def test_stray_corners_a_bent_board_and_a_late_pair_are_dropped_and_told():
    poses = STUDIO.poses(14)
    views = views_of(STUDIO, poses, right_poses=[sl.Pose.from_rotvec([0, 0.01, 0.01]) @ poses[0], *poses[1:]])
    for board in views[1].boards:
        board.pixels[:, 0] += 2 * np.sin(board.places[:, 0])
    views[2].boards[1].pixels[:4] += (3, 4)
    found = solved(views)
    assert (found.dropped_views, found.dropped_corners, found.corners) == (["0", "1"], 4, 24 * 54 - 4)
    assert found.rms_all_px**2 == pytest.approx(found.rms_px**2 + 4 * 25 / (24 * 54), rel=0.1)
    assert [len(dropped) for dropped in found.coverage.dropped] == [108, 112]
    assert_true_to(found, STUDIO, 0.005)


def jostled(poses, turn_rad):
    rng = np.random.default_rng(0)
    return [sl.Pose.from_rotvec(rng.normal(0, turn_rad, 3)) @ pose for pose in poses]


POSES = STUDIO.poses(12)
POOR = {
    "only 4 views": lambda: views_of(STUDIO, POSES[:4]),
    "nearly the same": lambda: views_of(STUDIO, jostled(POSES[:1] * 20, 0.002)),
    "Both cameras see the board well in only 0": lambda: [
        view._replace(boards=(view.boards[0], None)) for view in views_of(STUDIO, POSES)
    ],
    "faces the same way": lambda: views_of(STUDIO, STUDIO.poses(12, tilt_deg=1)),
    "(?s)one part of the picture.*bottom right of the left": lambda: views_of(
        STUDIO, STUDIO.poses(12, width=(0.2, 0.25), spread=(0.25, 0.4))
    ),
    "uncertain by": lambda: views_of(STUDIO, STUDIO.poses(6, tilt_deg=12, width=(0.15, 0.2)), 0.5),
    r"The error is 2\.\d\d px": lambda: views_of(STUDIO, POSES, 1.6),
    "out of step": lambda: views_of(STUDIO, POSES, right_poses=jostled(POSES, 0.005)),
    "has its own right one": lambda: views_of(STUDIO, POSES, right_poses=POSES[1:] + POSES[:1]),
    "swapped": lambda: [view._replace(boards=view.boards[::-1]) for view in views_of(STUDIO, POSES)],
    "the same picture": lambda: [view._replace(boards=view.boards[:1] * 2) for view in views_of(STUDIO, POSES)],
}


@pytest.mark.parametrize("message", POOR)
def test_poor_views_are_refused_with_their_cause(message):
    with pytest.raises(InputError, match=message):
        solved(POOR[message]())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_any_views_give_a_true_rig_or_a_refusal(seed):
    rng = np.random.default_rng(seed)
    studio = Studio(
        chessboard(rng.integers(4, 10, 2)), Camera(rng.uniform(450, 2000), (rng.uniform(-0.15, 0.2), 0, 0, 0))
    )
    poses = studio.poses(rng.integers(5, 15), seed, rng.choice([0, 5, 20, 45]), (0.15, rng.uniform(0.2, 0.5)))
    try:
        found = solved(views_of(studio, poses, rng.choice([0, 0.1, 0.5]), seed=seed))
    except InputError:
        return
    assert found.rig.left.matrix[0, 0] == pytest.approx(studio.left.matrix[0, 0], abs=5 * found.focal_sd_px + 0.5)


@pytest.mark.parametrize(
    ("name", "square_mm", "focal_px", "baseline_m"),
    [("bumblebee2", 30, 524.61, 0.12005), ("opencv", 30, 533.4, 0.0998), ("sourishg", 24.23, 463.3, 0.0938)],
)
def test_real_sets_agree_with_what_is_published_or_opencv_finds(data, name, square_mm, focal_px, baseline_m):
    found = sl.calibrate(data / "stereo/chessboards" / name, square_mm=square_mm)
    assert (found.rig.left.matrix[0, 0], found.rig.baseline_m) == pytest.approx((focal_px, baseline_m), rel=0.005)
    assert found.rms_all_px < 0.3
    assert len(found.views) == found.views_seen
