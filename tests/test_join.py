"""Two surveys of one stand, against the stand."""

import json

import numpy as np
import pytest
import shapely
from scipy.spatial import KDTree
from survey_folders import WALK_M, contents, correct, misses_m, numbers_of, on_earth, rows_of, stand, total_of
from survey_folders import write_folder as write

from stemline.forest.joining import fuse

STEMS = stand(5, 200)
WEST, EAST = np.flatnonzero(STEMS[:, 0] < 60), np.flatnonzero(STEMS[:, 0] > 35)
SHARED = np.intersect1d(WEST, EAST)


def elsewhere(xy_m):
    """The second walk's frame, with a drift that bends it."""
    places = (xy_m @ [1, 1j] - 70) * np.exp(2j + 1e-4j * (xy_m[:, 0] - 50))
    return np.column_stack([places.real, places.imag])


@pytest.fixture
def surveys(tmp_path):
    noise = np.random.default_rng(0).normal(0, (0.02, 0.02, 1), (len(EAST), 3))
    second = np.column_stack([elsewhere(STEMS[EAST, :2]), STEMS[EAST, 2]]) + noise
    seen = shapely.transform(shapely.box(35, 0, 100, 40).segmentize(2), elsewhere)
    return (
        write(tmp_path / "a", STEMS[WEST], shapely.box(0, 0, 60, 40)),
        write(tmp_path / "b", second, seen, elsewhere(WALK_M), dbh_sd_cm=1.0),
    )


def test_every_stem_is_listed_once_with_its_corrections(stemline, tmp_path, surveys):
    ours, theirs = (np.searchsorted(part, SHARED[:3]) + 1 for part in (WEST, EAST))
    correct(surveys[0], {ours[0]: {"species": "oak"}, ours[1]: {"taped_dbh_cm": 31.5}})
    changes = {
        theirs[0]: {"species": "ash", "dead": "ja"},
        theirs[1]: {"Note": "fork"},
        theirs[2]: {"status": "removed"},
    }
    correct(surveys[1], changes, european=True)
    (surveys[1] / "marks.json").write_text(
        json.dumps({"format_version": 1, "marks": {str(theirs[1]): {"action": "cut", "reason": "thin"}}})
    )
    before, out = list(map(contents, surveys)), tmp_path / "both"
    code, printed, error = stemline("join", *surveys, "--out", out)
    assert (code, f"{len(SHARED)} trees are in both" in printed, "second survey has species ash" in error) == (0, 1, 1)
    assert list(map(contents, surveys)) == before

    found, rows = numbers_of(out / "trees.csv", "x_m", "y_m", "dbh_cm"), rows_of(out / "trees.csv")
    apart_m, stems = KDTree(STEMS[:, :2]).query(found[:, :2])
    assert (sorted(stems), len({row["tree_id"] for row in rows})) == (list(range(200)), 200)
    assert apart_m[np.isin(stems, WEST)].max() < 0.05
    assert apart_m.max() < 0.35
    theirs_cm = float((surveys[1] / "trees.csv").read_text().splitlines()[theirs[1]].split(";")[4].replace(",", "."))
    assert found[ours[1] - 1, 2] == pytest.approx(0.8 * STEMS[SHARED[1], 2] + 0.2 * theirs_cm, abs=1e-3)
    oak, taped, gone = (rows[number - 1] for number in ours)
    assert (oak["species"], oak["dead"], taped["taped_dbh_cm"], taped["note"]) == ("oak", "yes", "31.500", "fork")
    assert (gone["status"], gone["second_id"]) == ("removed", str(theirs[2]))
    assert json.loads((out / "marks.json").read_text())["marks"].keys() == {taped["tree_id"]}
    assert total_of(out)["area_ha"] == pytest.approx(0.4, rel=0.01)
    path = np.loadtxt(out / "trajectory.txt")
    assert np.all(np.diff(path[:, 0]) > 0)
    assert path[:, 1:3] == pytest.approx(np.vstack([WALK_M, WALK_M]), abs=0.35)


def test_the_seconds_place_on_the_earth_serves_both(stemline, tmp_path, surveys):
    pytest.importorskip("pyproj")
    points = enumerate(on_earth(STEMS[EAST[:9], :2]), 1)
    (tmp_path / "c.csv").write_text("id,lon,lat\n" + "".join(f"{n},{lon},{lat}\n" for n, (lon, lat) in points))
    assert stemline("recompute", surveys[1], "--control", "c.csv")[0] == 0
    assert stemline("join", *surveys, "--out", "both")[0] == 0
    assert misses_m(tmp_path / "both", on_earth(STEMS[[*WEST, *np.setdiff1d(EAST, WEST)], :2])).max() < 0.4


def test_what_cannot_be_joined_for_certain_is_refused(stemline, tmp_path, surveys):
    rows = np.column_stack([3.0 * np.argwhere(np.ones((12, 8))), np.full(96, 20)])
    write(tmp_path / "rows", rows), write(tmp_path / "more_rows", rows[:64])
    write(tmp_path / "other", stand(6, 120)), write(tmp_path / "higher", STEMS, breast_height_m=1.37)
    write(tmp_path / "larger", 1.04 * STEMS)
    for arguments, cause in (
        (["a", "larger", "--out", "out"], "1.04 times"),
        (["rows", "more_rows", "--out", "out"], "not certain"),
        (["a", "other", "--out", "out"], "not certain"),
        (["a", "higher", "--out", "out"], "1.37 m"),
        (["a", "a", "--out", "out"], "twice"),
        (["a", "b", "--out", "b", "--overwrite"], "would replace"),
        (["a", ".", "--out", "out"], "no survey's folder"),
    ):
        code, _, error = stemline("join", *arguments)
        assert (code, cause in error, (tmp_path / "out").exists()) == (1, True, False)


def test_fusing_weighs_by_inverse_variance_and_owns_up_to_a_clash():
    values, sds = fuse(np.array([[10, 10, np.nan, np.nan], [11, 30, 7, np.nan]]), np.array([[3.0] * 4, [4.0] * 4]))
    assert values == pytest.approx([10.36, 17.2, 7, np.nan], nan_ok=True)
    assert sds[:3] == pytest.approx([2.4, 10, 4])
