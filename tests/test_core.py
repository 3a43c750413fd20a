import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

import stemline as sl
from stemline.core import rotations
from stemline.core.boxes import box_iou
from stemline.core.compute import quantile, solve_symmetric
from stemline.core.cores import share

vectors = arrays(float, 3, elements=st.floats(-1.7, 1.7))
poses = st.builds(sl.Pose.from_rotvec, vectors, vectors)


@given(poses, poses, vectors)
def test_poses_compose_like_their_matrices(a, b, point):
    assert (a @ b).as_matrix() == pytest.approx(a.as_matrix() @ b.as_matrix())
    assert a.inverse().as_matrix() == pytest.approx(np.linalg.inv(a.as_matrix()), abs=1e-9)
    assert a @ point == pytest.approx((a.as_matrix() @ [*point, 1])[:3], abs=1e-9)


@given(vectors)
def test_rotation_vectors_agree_with_scipy(rotvec):
    pose = sl.Pose.from_rotvec(rotvec)
    assert pose.rotation == pytest.approx(Rotation.from_rotvec(rotvec).as_matrix(), abs=1e-9)
    assert pose.as_rotvec() == pytest.approx(rotvec, abs=2e-5)


@given(arrays(int, (2, 4), elements=st.integers(1, 10)))
def test_iou_counts_pixels(boxes):
    masks = np.zeros((2, 20, 20), bool)
    for mask, (x, y, width, height) in zip(masks, boxes, strict=True):
        mask[y : y + height, x : x + width] = True
    xyxy = np.array([sl.Box(*box).as_xyxy() for box in boxes], float)
    assert box_iou(xyxy[:1], xyxy[1:])[0, 0] == pytest.approx(masks.all(axis=0).sum() / masks.any(axis=0).sum())


@given(arrays(float, st.integers(1, 30), elements=st.integers(-5, 5)), st.floats(0, 1))
def test_quantile_picks_from_the_sorted_values(values, part):
    assert quantile(values.copy(), part) == np.sort(values)[int(part * (len(values) - 1) + 0.5)]


def test_solver_agrees_with_numpy_and_refuses_a_singular_matrix():
    rng = np.random.default_rng(0)
    root, vector = rng.normal(size=(9, 6)), rng.normal(size=6)
    expected = np.linalg.solve(root.T @ root, vector)
    assert solve_symmetric(root.T @ root, vector)
    assert vector == pytest.approx(expected)
    assert not solve_symmetric(np.ones((3, 3)), np.ones(3))


def test_shared_work_is_done_once_each():
    done = []
    share(done.append, range(100))
    assert sorted(done) == list(range(100))


def test_a_bare_box_implies_an_upright_stem_of_half_its_width():
    detections = sl.Detections([[10, 5, 30, 105]])
    assert detections.axis_px.tolist() == [[[20, 105], [20, 5]]]
    assert detections.width_px.tolist() == [10]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: sl.Detections([[5, 5, 1, 9]]), "left, top, right, bottom"),
        (lambda: sl.Detections([[1, 1, 5, 9]], confidence=[1, 1]), "one confidence"),
        (lambda: sl.Frame(None, None, 0), "NumPy array"),
        (lambda: sl.Frame(np.zeros((50, 50)), None, 0), "uint8"),
        (
            lambda: sl.Frame(np.zeros((50, 60), np.uint8), np.zeros((50, 50), np.uint8), 0),
            "60x50 but the right is 50x50",
        ),
        (lambda: sl.SurveySettings(keyframe_m=-1), "keyframe_m"),
        (lambda: sl.SurveySettings(methd="paper"), "methd"),
    ],
)
def test_bad_values_are_named(make, cause):
    with pytest.raises(sl.StemlineError, match=cause):
        make()


@given(st.integers(0, 2**32), st.sampled_from([0, 1e-9, 1e-4, 1, np.pi - 1e-7]))
def test_arrays_of_rotations_are_converted_as_scipy_does(seed, angle_rad):
    axes = np.vstack([np.random.default_rng(seed).normal(size=(5, 3)), np.eye(3)])
    rotvecs = angle_rad * axes / np.linalg.norm(axes, axis=1, keepdims=True)
    scipys = Rotation.from_rotvec(rotvecs)
    assert rotations.from_rotvecs(rotvecs) == pytest.approx(scipys.as_matrix(), abs=1e-12)
    assert rotations.as_rotvecs(scipys.as_matrix()) == pytest.approx(rotvecs, abs=1e-12)
    assert rotations.as_quaternions(scipys.as_matrix()) == pytest.approx(scipys.as_quat(canonical=True), abs=1e-12)
    assert rotations.from_quaternions(-3 * scipys.as_quat()) == pytest.approx(scipys.as_matrix(), abs=1e-12)
