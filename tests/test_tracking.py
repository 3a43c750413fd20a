import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

import stemline as sl
from stemline.core.rig import Pinhole
from stemline.motion.image_motion import ImageStep
from stemline.tracking import assignment, image, model, overlaps
from stemline.tracking.assignment import match
from stemline.tracking.image import ImageTracks
from stemline.tracking.model import visible_share
from stemline.tracking.overlaps import meeting_pairs
from stemline.tracking.paper import PaperTracks, box_disparity, iou_3d

PINHOLE = Pinhole(500.0, 320.0, 240.0, 0.12)


def stem(x, width, base=400):
    return [x - width, 0, x + width, base]


class Moment:
    """The parts of an odometry step, and of its keyframe, that the paper's model reads."""

    def __init__(self, pose, disparity=None):
        self.world_from_rectified, self.disparity, self.pinhole = pose, disparity, PINHOLE
        self.keyframe = None if disparity is None else self


def test_eq_5_takes_the_commonest_plane_in_the_box():
    disparity = np.full((10, 20), np.nan, np.float32)
    disparity[:, :4], disparity[:, 4:10] = 3.1, 8.8
    assert box_disparity(disparity, np.array([[0, 0, 10, 10], [0, 0, 6, 10], [12, 0, 20, 10]])) == pytest.approx(
        [9, 3, np.nan], nan_ok=True
    )


def test_eq_6_to_8_as_printed_with_the_motion_applied_once():
    (f, cu, cv, b), tracks = PINHOLE, PaperTracks()
    tracker = sl.Tracker(tracks)
    tracker.update(
        sl.Detections([[380, 100, 420, 300]]), Moment(sl.Pose.identity(), np.full((480, 640), 12, np.float32))
    )
    motion = sl.Pose.from_rotvec([0.02, 0.1, -0.03], [0.2, -0.05, 0.9])
    tracker.update(None, Moment(sl.Pose.from_rotvec([0, 0.05, 0], [0.1, 0, 0.4])))
    tracker.update(None, Moment(motion))

    projection = np.array([[1, 0, cu / f, 0], [0, 1, cv / f, 0], [0, 0, 0, b], [0, 0, 1 / f, 0]])
    inverse = np.array([[1, 0, 0, -cu], [0, 1, 0, -cv], [0, 0, 0, f], [0, 0, 1 / b, 0]])
    rho = projection @ np.linalg.inv(motion.as_matrix()) @ inverse @ [400, 200, 12, 1]
    x, y, d = rho[:3] / rho[3]
    assert tracks.boxes()[1][0] == pytest.approx([x, y, 40 * d / 12, 200 * d / 12, d])


def test_eq_9_only_a_nearer_box_hides():
    boxes = np.array([[100, 0, 200, 400], [120, 0, 140, 300], [190, 0, 210, 300.0]])
    assert visible_share(boxes, boxes, boxes, np.array([3, 2, 1])) == pytest.approx([1, 0, 0.5])
    assert visible_share(boxes, boxes, boxes, np.array([1, 2, 3]))[1] == 1


def test_eq_10_extrudes_by_the_width():
    box = np.array([[300, 200, 100, 200, 30.0]])  # 2 m away and 0.4 m wide
    others = np.array([box[0], [350, 200, 100, 200, 30], [300, 200, 100, 200, 20], [300, 200, 100, 200, 60 / 2.1]])
    shared = 2.2 - 1.89
    assert iou_3d(box, others, PINHOLE)[0] == pytest.approx([1, 1 / 3, 0, shared / (0.4 + 0.42 - shared)])


def test_eq_12_and_13_take_the_cheapest_whole_and_drop_poor_pairs():
    rows, columns = match(np.array([[0.1, 0.2, np.inf], [0.15, 0.8, np.inf], [1, 1, 0.95]]), 0.9)
    assert (rows.tolist(), columns.tolist()) == ([0, 1], [1, 0])


@given(st.integers(0, 40), st.integers(0, 40), st.sampled_from([0.05, 0.3, 1.1]), st.sampled_from([1, 9]))
def test_a_match_is_as_cheap_as_scipys(height, width, gate, decimals):
    for cost in np.random.default_rng([height, width]).random((10, height, width)).round(decimals):
        cost[cost > 0.98] = np.nan
        rows, columns = match(cost, gate)
        assert len({*rows}) == len({*columns}) == len(rows) and (cost[rows, columns] < gate).all()
        gains = np.fmin(cost - gate, 0)
        assert gains[rows, columns].sum() == pytest.approx(gains[linear_sum_assignment(gains)].sum())


@given(st.integers(0, 30), st.integers(0, 30), st.sampled_from([5, 50]))
def test_the_boxes_that_meet_are_those_that_trying_all_pairs_finds(first_count, second_count, room):
    rng = np.random.default_rng([first_count, second_count])
    first, second = (np.sort(rng.integers(0, room, (n, 2, 2)), 1).reshape(n, 4) for n in (first_count, second_count))
    meeting = (first[:, None, :2] <= second[:, 2:]).all(axis=2) & (first[:, None, 2:] >= second[:, :2]).all(axis=2)
    assert np.array_equal(meeting_pairs(first, second), np.nonzero(meeting))


def test_a_crowd_of_leaning_stems_is_tracked_as_if_all_pairs_were_tried():
    class AllPairs(ImageTracks):
        def _close_pairs(self):
            return np.indices((len(self.table), len(self._seen))).reshape(2, -1)

    rng, quick, plain = np.random.default_rng(0), sl.Tracker(), sl.Tracker(AllPairs())
    axes = rng.uniform(0, 2000, (150, 1, 2)) + rng.uniform((-60, 20), (60, 150), (150, 1, 2)) * [[1], [-1]]
    widths, velocities = rng.uniform(3, 30, 150), rng.normal(0, 4, (150, 1, 2))
    for step in range(25):
        seen, noisy = rng.random(150) < 0.8, rng.normal(axes + step * velocities, (3, 20))
        detections = sl.Detections.from_stems(noisy[seen], widths[seen], np.ones(seen.sum()), (2000, 2000))
        assert (tracks := quick.update(detections)) == plain.update(detections)
    assert sum(track.confirmed for track in tracks) > 120


def test_eq_16_and_17_a_match_resets_the_misses_and_enough_of_them_end_a_track():
    tracker, here = sl.Tracker(PaperTracks()), Moment(sl.Pose.identity(), np.full((480, 640), 12, np.float32))
    seen, nothing = sl.Detections([stem(300, 20)]), sl.Detections([])
    for detections in [seen] * 3 + ([nothing] * PaperTracks.patience + [seen]) * 4 + [nothing] * PaperTracks.patience:
        assert [track.track_id for track in tracker.update(detections, here)] == [1]
    assert tracker.update(nothing, here) == []


def test_one_camera_a_near_stem_passes_a_far_one():
    tracker, states = sl.Tracker(), set()
    for i in range(90):
        near, far = 100 + 4 * i, 280 + 0.3 * i
        boxes = [stem(near, 50, 470)] + ([stem(far, 12, 300)] if abs(near - far) > 25 else [])
        tracks = tracker.update(sl.Detections(boxes) if i % 2 == 0 else None, ImageStep(i / 30, size=(640, 480)))
        assert [track.track_id for track in tracks] == [1, 2]
        states.add(tracks[1].state)
    assert states == {"tracked", "occluded"}
    assert tracks[0].box.as_xyxy() == pytest.approx(stem(near, 50, 470), abs=1)  # predicted, between keyframes


def test_one_camera_a_stem_is_found_again_after_a_pan_away_and_back():
    tracker, x, seen = sl.Tracker(), 560, []
    for i, pan in enumerate([0] * 10 + [20] * 12 + [-20] * 12 + [0] * 3):
        x += pan
        step = ImageStep(i / 30, np.array([[1, 0, pan], [0, 1, 0.0]]), (640, 480))
        seen.append([t.track_id for t in tracker.update(sl.Detections([stem(x, 20)] if x < 620 else []), step)])
    assert (seen[9], seen[21], seen[-1]) == ([1], [], [1])


def test_a_track_needs_several_sightings_and_a_flicker_is_forgotten():
    tracker = sl.Tracker()
    history = [tracker.update(sl.Detections([stem(100, 20)] + [stem(400, 20)] * (i == 0))) for i in range(4)]
    assert [tracks[0].confirmed for tracks in history] == [False, False, True, True]
    assert [len(tracks) for tracks in history] == [2, 2, 1, 1]


def test_classes_are_never_matched_to_each_other():
    tracker = sl.Tracker()
    tracker.update(sl.Detections([stem(100, 20)], class_id=[0]))
    assert [(t.track_id, t.class_id) for t in tracker.update(sl.Detections([stem(100, 20)], class_id=[4]))] == [
        (1, 0),
        (2, 4),
    ]


@given(
    st.lists(
        st.lists(st.builds(stem, st.floats(-50, 700), st.floats(0, 200), st.floats(0, 600)), max_size=6), max_size=12
    )
)
def test_any_boxes_give_distinct_positive_ids_and_finite_boxes(sequence):
    tracker = sl.Tracker()
    for boxes in sequence:
        tracks = tracker.update(sl.Detections(boxes))
        assert len({track.track_id for track in tracks if track.track_id > 0}) == len(tracks)
        assert np.isfinite([track.box for track in tracks]).all()


def test_the_first_update_readies_each_kernel_in_its_only_signature():
    tracker, boxes = sl.Tracker(), np.array([stem(100, 20), stem(110, 30), stem(400, 9)], np.float32)
    modules = assignment, image, model, overlaps
    kernels = {one for module in modules for one in vars(module).values() if hasattr(one, "signatures")}
    tracker.update(sl.Detections([]))
    before = {one: list(one.signatures) for one in kernels}
    boxes.flags.writeable, shift = False, np.asfortranarray([[1, 0, 2], [0, 1, 0]])
    for time_s, xyxy in enumerate([boxes, np.asfortranarray(boxes), boxes[:1], boxes[::-2]]):
        tracker.update(sl.Detections(xyxy), ImageStep(time_s, shift, (640, 480)))
    assert before == {one: one.signatures for one in kernels} and max(map(len, before.values())) == 1


def test_a_tracks_class_is_the_vote_of_its_views():
    tracker, classes = sl.Tracker(), []
    for class_id, confidence in [(7, 0), (7, 0.4), (7, 0.4), (2, 0.9), (7, 0), (7, 0.3)]:
        (track,) = tracker.update(sl.Detections([[10, 10, 50, 90]], None, [class_id], class_confidence=[confidence]))
        classes.append(track.class_id)
    assert classes == [7, 7, 7, 2, 2, 2]
    assert tracker.ledger["class_confidence"] == pytest.approx([0.9**2 / (0.4 + 0.4 + 0.9 + 0.3)])
