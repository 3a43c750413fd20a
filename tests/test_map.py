from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

import stemline as sl
from stemline.forest.doubles import once_each
from stemline.forest.memory import Rows
from stemline.forest.refinement import Nodes, Visits, refine
from stemline.forest.resection import resect
from stemline.forest.stem_filter import LANDMARK
from stemline.forest.stem_map import StemMap
from stemline.simulate.sightings import BlindWalker, level_stand, ring

KEYFRAMES_PER_M = 3


def walker(poses, turn_rad_per_m=0.0, **stand):
    stems, stem_map = level_stand(poses, **stand), StemMap(sl.SurveySettings(), ())
    drift = sl.Pose.from_rotvec([0.3 * turn_rad_per_m, turn_rad_per_m, 0])
    return BlindWalker(stem_map, stems, drift), stem_map, stems


def errors_m(stem_map, stems, first_pose):
    """Each tree's distance from the nearest true stem, and that stem's row."""
    points = (
        first_pose @ stem_map.trajectory()[0].inverse() @ np.array([(t.x_m, t.y_m, t.z_m) for t in stem_map.trees()])
    )
    return KDTree(stems.breast_point_m()[:, :2]).query(points[:, :2])


def matrices(poses):
    return np.array([pose.as_matrix() for pose in poses])


def test_a_second_lap_closes_the_loop_adds_no_trees_and_keeps_the_ids():
    lap = ring(200)
    walk, stem_map, stems = walker(lap, 1e-4)
    walk.walk(lap)
    first = {tree.tree_id for tree in stem_map.trees()}
    walk.walk(lap)
    distances_m, rows = errors_m(stem_map, stems, lap[0])
    assert np.linalg.norm(walk.pose.translation - lap[-1].translation) > 1
    assert np.sqrt(np.mean(distances_m**2)) < 0.25
    assert len(set(rows)) == len(rows) <= 1.02 * len(first)
    assert set(map(stem_map.tracker.final_id, first)) <= {tree.tree_id for tree in stem_map.trees()}
    assert walk.mixed_up() == 0


def test_a_loop_that_ends_where_it_began_is_closed_by_its_last_view():
    lap = ring(300)
    walk, stem_map, _ = walker(lap, 1e-4, seed=2)
    walk.walk(lap)
    path = stem_map.trajectory()
    true_end = (lap[0].inverse() @ lap[-1]).translation
    assert np.linalg.norm((lap[0].inverse() @ walk.pose).translation - true_end) > 0.7
    assert np.linalg.norm((path[0].inverse() @ path[-1]).translation - true_end) < 0.25


@pytest.mark.parametrize("spread", [0.02, 0.28])
def test_in_planted_rows_drift_of_over_half_a_row_merges_no_two_stems(spread):
    lap = ring(100)
    walk, stem_map, _ = walker(lap, 1.2e-3, row_spacing_m=3, spread=spread)
    walk.walk(lap)
    once = len(stem_map.trees())
    walk.walk(lap[:100])
    assert walk.mixed_up() == 0
    assert len(stem_map.trees()) <= once or spread < 0.1  # unlike diameters tell the places apart


def test_after_a_long_loss_trees_are_unanchored_until_known_stems_come_back_and_the_gap_is_bridged():
    lap = ring(100)
    walk, stem_map, stems = walker(lap, 1e-4)
    walk.walk(lap[:120])
    walk.lose(90)
    walk.walk(lap[210:250])
    assert {(tree.status, tree.segment) for tree in stem_map.trees()} == {("located", 0), ("unanchored", 1)}
    walk.walk(lap[250:] + lap[:60])
    distances_m, rows = errors_m(stem_map, stems, lap[0])
    assert {tree.status for tree in stem_map.trees() + stem_map.trees_in_view()} == {"located"}
    assert distances_m.max() < 0.5
    assert len(set(rows)) == len(rows)
    path = matrices(stem_map.trajectory())[:, :3, 3]
    assert len(path) == 360
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).max() < 1.2 / KEYFRAMES_PER_M
    in_view = {tree.tree_id: (tree.x_m, tree.y_m) for tree in stem_map.trees_in_view()}
    listed = {tree.tree_id: (tree.x_m, tree.y_m) for tree in stem_map.trees()}
    assert np.array(list(in_view.values())) == pytest.approx(np.array([listed[i] for i in in_view]), abs=0.6)


def test_asking_for_trees_on_the_way_changes_nothing():
    lap, results = ring(80), []
    for curious in (False, True):
        walk, stem_map, _ = walker(lap, 3e-4)
        for number, poses in enumerate([lap[:100], lap[103:170], lap[170:], lap[:20], lap[20:60]]):
            if number == 1:
                walk.lose(3)
            walk.walk(poses)
            if curious:
                assert stem_map.trees() == stem_map.trees()
        results.append((stem_map.trees(), matrices(stem_map.trajectory()).tolist()))
    assert results[0] == results[1]


def test_the_tracker_follows_no_more_stems_on_a_large_map():
    lap = ring(600)
    walk, stem_map, _ = walker(lap)
    walk.walk(lap[:1500])
    assert len(stem_map.tracker.ledger) < len(stem_map.trees()) / 4


def test_upright_stems_hold_the_tilt_that_the_odometry_loses():
    """A straight, level walk whose odometry pitches up steadily, past stems that are truly vertical."""
    along_m, pitch_rad = np.arange(0, 400, 2.0), np.arange(0, 400, 2.0) * 1e-4
    directions = np.column_stack([-np.sin(pitch_rad), 0 * along_m, np.cos(pitch_rad)])
    positions = np.column_stack([np.sin(pitch_rad), 0 * along_m, 1 - np.cos(pitch_rad)]) / 1e-4
    nodes, every = Nodes(positions, along_m, along_m == 0), np.repeat(np.arange(len(along_m)), 5)
    covariances = np.tile(np.eye(5) * 0.02**2, (len(every), 1, 1))
    refined = refine(nodes, Visits(every, np.arange(len(every)), positions[every], directions[every], covariances))
    assert np.ptp(positions[:, 2]) > 7.5
    assert np.ptp(refined.points_m[:, 2]) < 1


def test_a_small_map_is_solved_as_scipy_solves_a_large_one(monkeypatch):
    rng, along_m = np.random.default_rng(0), np.arange(0, 40, 2.0)
    positions = np.column_stack([along_m, rng.normal(0, 1, (20, 2))])
    seen_from, stems = rng.integers(0, 20, 90), np.arange(90) % 30
    points = rng.uniform(0, 40, (30, 3))[stems] + rng.normal(0, 0.03, (90, 3))
    visits = Visits(
        seen_from, stems, points, rng.normal([0, 0, 1], 0.03, (90, 3)), np.tile(np.eye(5) / 900, (90, 1, 1))
    )
    ours = refine(Nodes(positions, along_m, along_m == 0), visits)
    monkeypatch.setattr("stemline.forest.refinement.MOST_DENSE", 0)
    scipys = refine(Nodes(positions, along_m, along_m == 0), visits)
    assert ours.corrections == pytest.approx(scipys.corrections, abs=1e-8)
    assert ours.points_m == pytest.approx(scipys.points_m, abs=1e-8)
    assert np.abs(ours.points_m - points[:30]).mean() > 0.01


def test_one_view_is_placed_among_mapped_stems_and_not_among_others():
    rng = np.random.default_rng(0)

    def stand():
        return np.column_stack(
            [rng.uniform(-15, 15, 45), rng.uniform(0, 25, 45), np.zeros(45), rng.lognormal(3.2, 0.28, 45)]
        )

    mapped, true = stand(), sl.Pose.from_rotvec([0, 0, 0.1], [2, -1, 0.5])
    points = true.inverse() @ mapped[:, :3]
    rows = np.flatnonzero(np.abs(points[:, 0]) < 0.6 * points[:, 1])
    ranges_m = np.linalg.norm(points[rows, :2], axis=1)
    sds_m = 0.1 + 0.003 * ranges_m**2
    stretch = rng.normal(1, sds_m / ranges_m)[:, None]
    shown = np.column_stack([stretch * np.column_stack([points, mapped[:, 3]])[rows], sds_m])
    alignment = resect(mapped, shown, np.zeros(3), 5, 0.5)
    assert alignment.first_from_second.as_matrix() == pytest.approx(true.as_matrix(), abs=0.3)
    assert np.mean(alignment.pairs[:, 0] == rows[alignment.pairs[:, 1]]) > 0.9
    assert resect(mapped, shown, np.zeros(3), 1, 0.5) is None
    assert not any(resect(stand(), shown, np.zeros(3), 5, 0.5) for _ in range(10))


@pytest.mark.parametrize(("fork_m", "kept"), [(0.7, [True, True]), (2.2, [True, False])])
def test_a_fork_is_two_stems_below_breast_height_and_one_above(fork_m, kept):
    landmarks = np.zeros(2, LANDMARK)
    landmarks["diameter"], landmarks["line"][1, 2], landmarks["history"] = (0.22, 0.14), 0.3, 0b11111
    points_m = np.array([[0, 0, 1.3], [0.3 * (1.3 - fork_m), 0, 1.3]])
    assert once_each(landmarks, points_m, np.zeros(2, int)).tolist() == kept


def test_rows_can_be_taken_from_anywhere():
    rng, rows, expected = np.random.default_rng(0), Rows(np.dtype(int)), set()
    for start in range(0, 1000, 50):
        rows.add(np.arange(start, start + 50))
        taken = rows.take(rng.permutation(len(rows.all))[:20])
        expected = (expected | set(range(start, start + 50))) - set(taken)
        assert sorted(rows.all) == sorted(expected)


@pytest.fixture(scope="module")
def felling(walk, frames):
    """Frames from the 30th on, in which the stem that stands clearest is a stump; and where it stood."""
    stems = walk.shoot(45).stems
    felled = stems.stem_id[np.argmax(stems.visible_share * (stems.depth_m > 3.5) * (stems.depth_m < 6))]
    scene, foot_m = walk.scene, walk.scene.stems.foot_m[felled - 1]
    cones = scene.cones[(scene.cones["stem_id"] != felled) | (scene.cones["end"][:, 2] < foot_m[2] + 0.5)]
    walk.scene = replace(scene, cones=cones, cards=scene.cards[scene.cards["stem_id"] != felled])
    later = [walk.shoot(index).frame for index in range(30, 48, 3)]
    walk.scene = scene
    return later, scene.stems.breast_point_m()[felled - 1]


def removed_points(walk, frames):
    survey = sl.Survey(walk.rig)
    for frame in frames:
        survey.update(frame)
    removed = [tree for tree in survey.trees() if tree.status == "removed"]
    assert all("gone" in tree.reason for tree in removed)
    assert len(survey.trees()) > 5
    return [walk.poses[0] @ survey.trajectory()[0].inverse() @ np.array([t.x_m, t.y_m, t.z_m]) for t in removed]


def test_a_felled_stem_stays_in_the_list_as_removed(walk, frames, felling):
    (point,) = removed_points(walk, frames[:30] + felling[0])
    assert point == pytest.approx(felling[1], abs=0.2)


@pytest.mark.parametrize("screen", ["dark", "near"])
def test_a_stem_that_is_hidden_is_not_removed(walk, frames, felling, screen):
    """The same felling, behind a black band or a board two metres away."""
    board, hidden = np.random.default_rng(0).integers(0, 255, (120, 40, 3), np.uint8).repeat(4, 0).repeat(4, 1), []
    for index, frame in zip(range(30, 48, 3), felling[0], strict=True):
        x, _, z = walk.poses[index].inverse() @ felling[1]
        left, right, start = frame.left.copy(), frame.right.copy(), int(319.5 + walk.rig.focal_px * x / z) - 60
        for image, column in ((left, start), (right, start - (31 if screen == "near" else 12))):
            band = image[:, max(column, 0) : column + 120]
            band[:] = board[:, : band.shape[1]] * (screen == "near")
        hidden.append(sl.Frame(left, right, frame.time_s))
    assert removed_points(walk, frames[:30] + hidden) == []


def test_a_jump_in_the_odometry_removes_nothing(walk, frames, monkeypatch):
    follow, jump = sl.Odometry.follow, sl.Pose.from_rotvec([0, 0, 0], [0.9, 0.5, 0])

    def slipping(odometry, frame):
        if frame is frames[30]:
            odometry._world_from_keyframe, odometry._pose = jump @ odometry._world_from_keyframe, jump @ odometry._pose
        return follow(odometry, frame)

    monkeypatch.setattr(sl.Odometry, "follow", slipping)
    assert removed_points(walk, frames[:60]) == []
