import numpy as np
import pytest

from stemline.core.pose import Pose
from stemline.forest.patterns import align_maps

ELSEWHERE = Pose.from_rotvec([0, 0, 2.1], [500_000, 4_000_000, 12])


def natural(rng, side_m):
    count = round(0.06 * side_m**2)
    return np.column_stack([rng.uniform(0, side_m, (count, 2)), np.zeros(count), rng.lognormal(3.2, 0.28, count)])


def planted(rng, side_m, jitter_m, spread):
    xy = np.stack(np.meshgrid(np.arange(0, side_m, 3), np.arange(0, side_m, 2.5)), axis=-1).reshape(-1, 2)
    return np.column_stack([rng.normal(xy, jitter_m), np.zeros(len(xy)), rng.lognormal(3.2, spread, len(xy))])


def two_maps(rng, stand, overlap, first_from_second=ELSEWHERE):
    """Each end of a stand, with 4 cm and 4% of noise and a tenth of the stems missed; and the stems' true rows."""
    along = (stand[:, 0] - stand[:, 0].min()) / np.ptp(stand[:, 0]) - 0.5
    rows = [
        rng.permutation(np.flatnonzero((side * along < overlap / 2) & (rng.random(len(stand)) < 0.9)))
        for side in (1, -1)
    ]
    maps = [
        np.column_stack([rng.normal(stand[r, :3], 0.04), stand[r, 3] * rng.lognormal(0, 0.04, len(r))]) for r in rows
    ]
    maps[0][:, :3] = first_from_second @ maps[0][:, :3]
    return maps, rows


def assert_right(alignment, rows, share=0.95):
    right = rows[0][alignment.pairs[:, 0]] == rows[1][alignment.pairs[:, 1]]
    assert right.mean() > 0.97
    assert right.sum() >= share * len(np.intersect1d(*rows))


@pytest.mark.parametrize("unknown", [[], [2], [3], [2, 3]])
def test_the_pose_and_the_pairs_are_found_with_or_without_heights_and_diameters(unknown):
    rng = np.random.default_rng(0)
    (first, second), rows = two_maps(rng, natural(rng, 50), 0.3)
    truth = ELSEWHERE @ second[:, :3]
    second[:, unknown], first[0, :2] = np.nan, np.nan
    alignment = align_maps(first, second)
    assert_right(alignment, rows)
    placed = alignment.first_from_second @ np.nan_to_num(second[:, :3])
    assert np.abs(placed - truth)[:, : 2 if 2 in unknown else 3].max() < 0.1


def test_thousands_of_stems_with_drift_and_a_scale_error():
    rng = np.random.default_rng(1)
    (first, second), rows = two_maps(rng, natural(rng, 300), 0.2)
    second[:, :2] = 1.015 * second[:, :2] + 1.5 * np.sin(second[:, 1::-1] / 70)
    assert len(second) > 2500
    assert_right(align_maps(first, second), rows)


@pytest.mark.parametrize("name", ["longleaf", "spruces", "waka", "finpines"])
def test_real_stands_align_where_they_overlap_and_not_where_they_only_touch(data, name):
    stand = np.loadtxt(data / f"stands/stem-maps/{name}.csv", delimiter=",", skiprows=1, usecols=(0, 1, 1, 2))
    stand[:, 2], rng = 0, np.random.default_rng(2)
    maps, rows = two_maps(rng, stand, 0.4)
    alignment = align_maps(*maps)
    assert np.abs((ELSEWHERE.inverse() @ alignment.first_from_second).translation).max() < 0.1
    assert (
        np.mean(rows[0][alignment.pairs[:, 0]] == rows[1][alignment.pairs[:, 1]]) > 0.85
    )  # some stand centimetres apart
    assert align_maps(*two_maps(rng, stand, 0)[0]) is None


@pytest.mark.parametrize(("jitter_m", "spread"), [(0, 0), (0.03, 0.03), (0.08, 0.05), (0.15, 0.1), (0.3, 0.15)])
def test_planted_rows_are_aligned_rightly_or_not_at_all(jitter_m, spread):
    rng = np.random.default_rng(3)
    for side_m in (14, 14, 20, 25):
        assert align_maps(*two_maps(rng, planted(rng, side_m, jitter_m, spread), 0)[0]) is None
    maps, rows = two_maps(rng, planted(rng, 25, jitter_m, spread), 0.5)
    alignment = align_maps(*maps)
    if jitter_m < 0.05:
        assert alignment is None
    elif alignment or jitter_m > 0.1:
        assert_right(alignment, rows)


def test_a_mirror_image_a_repeated_plot_and_too_few_stems_are_refused():
    stand = natural(np.random.default_rng(4), 30)
    assert align_maps(stand, stand) is not None
    assert align_maps(stand, stand * [-1, 1, 1, 1]) is None
    assert align_maps(np.vstack([stand, stand + np.array([100, 0, 0, 0])]), stand) is None
    for few in (stand[:0], stand[:3], np.ones((9, 4))):
        assert align_maps(stand, few) is None
        assert align_maps(few, few) is None


def test_an_alignment_outside_the_stated_bounds_is_refused():
    rng = np.random.default_rng(5)
    maps, rows = two_maps(rng, natural(rng, 30), 0.5, Pose.from_rotvec([0, 0, 0], [3, 0, 0]))
    assert_right(align_maps(*maps, within_m=4, within_rad=0.1), rows)
    assert align_maps(*maps, within_m=2, within_rad=0.1) is None
