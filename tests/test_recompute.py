"""What follows from a corrected trees.csv, against sums worked out here."""

import io
import json
import shutil
import sqlite3
import sys

import numpy as np
import pytest
import shapely
from scipy.spatial import KDTree
from survey_folders import SEEN, contents, correct, numbers_of, rows_of, stand, total_of, write_folder

import stemline as sl
from stemline.forest.tape import check_scale
from stemline.io.cloud import Cloud

STEMS = stand()


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "plot", STEMS)


def basal_m2_ha(dbh_cm, area_ha=0.4):
    return np.sum(np.pi * np.square(dbh_cm) / 40_000) / area_ha


def query(path, sql):
    with sqlite3.connect(path) as database:
        return database.execute(sql).fetchall()


def fvs_basal_ft2_ac(folder, where="History = 1"):
    """As FVS expands a tree under the break-point diameter, with the foresters' constant."""
    sql = f"""SELECT SUM(Tree_Count * Inv_Plot_Size / Num_Plots * 0.005454154 * DBH * DBH)
              FROM FVS_TreeInit JOIN FVS_StandInit USING (Stand_ID) WHERE DBH < Brk_DBH AND {where}"""
    return query(folder / "FVS_Data.db", sql)[0][0]


@pytest.mark.parametrize("european", [False, True])
def test_corrections_reach_every_result_and_trees_csv_stays(stemline, folder, european):
    name = "=1+1'); DROP TABLE trees; --"
    changes = {1: {"dead": "x"}, 2: {"taped_dbh_cm": 61.5, "species": name}, 3: {"status": "removed", "Geom": "burl"}}
    changes[4] = {"dbh_cm": "", "dbh_sd_cm": "", "rough_dbh_cm": 20.5}
    correct(folder, changes, [{"tree_id": "2b", "taped_dbh_cm": 12.5, "species": "Björk"}], european)
    saved = (folder / "trees.csv").read_bytes()
    code, out, error = stemline("recompute", folder, "--fvs-variant", "PN")
    assert (code, error, (folder / "trees.csv").read_bytes()) == (0, "", saved)
    basal = basal_m2_ha([61.5, 20.5, 12.5, *STEMS[4:, 2]])
    assert total_of(folder)["basal_area_m2_ha"] == pytest.approx(basal, abs=1e-3)
    assert f"basal area {basal:.1f} m2/ha" in out
    assert fvs_basal_ft2_ac(folder) == pytest.approx(basal * 4.356, rel=1e-4)
    records = query(folder / "FVS_Data.db", "SELECT Tree_ID, History, Species FROM FVS_TreeInit")
    assert [*records[:3], records[-1]] == [(1, 8, "OT"), (2, 1, name), (4, 1, "OT"), (61, 1, "Björk")]
    rows = rows_of(folder / "inventory.csv")
    assert [row["dbh_source"] for row in rows[:4]] == ["measured", "taped", "measured", "imputed"]
    assert (rows[1]["species"], rows[2]["own_geom"]) == (f"'{name}", "burl")
    again = json.loads(stemline("stand", folder / "inventory.csv", "--json")[1])
    assert again["rows"][0]["basal_area_m2_ha"] == pytest.approx(basal, abs=1e-3)


def test_an_unplaced_geopackage_has_three_layers_in_local_metres(stemline, folder):
    pytest.importorskip("pyogrio")
    assert stemline("recompute", folder)[0] == 0
    path, first = folder / "trees.gpkg", contents(folder)
    layers = query(path, "SELECT table_name, definition FROM gpkg_contents JOIN gpkg_spatial_ref_sys USING (srs_id)")
    assert {(name, crs[:8]) for name, crs in layers} == {(n, "LOCAL_CS") for n in ("trees", "path", "surveyed_area")}
    trees = query(path, "SELECT geom, dbh_cm FROM trees ORDER BY tree_id")
    assert np.array([(*shapely.from_wkb(blob[8:]).coords[0], dbh) for blob, dbh in trees]) == pytest.approx(STEMS)
    assert shapely.from_wkb(query(path, "SELECT geom FROM surveyed_area")[0][0][40:]).equals(SEEN)
    assert not list(folder.glob("*.geojson"))
    assert (stemline("recompute", folder)[0], contents(folder)) == (0, first)


def test_a_plain_install_does_all_but_the_earth(stemline, folder, monkeypatch):
    for module in ("pyogrio", "pyproj"):
        monkeypatch.setitem(sys.modules, module, None)
    code, _, error = stemline("recompute", folder)
    assert (code, error, (folder / "FVS_Data.db").exists(), (folder / "trees.gpkg").exists()) == (0, "", True, True)
    code, _, error = stemline("recompute", folder, "--gpx", "t.gpx")
    assert (code, "[gis]" in error) == (1, True)


def test_options_are_remembered_until_forgotten_and_move_with_the_folder(stemline, tmp_path, folder):
    (folder / "rules.toml").write_text("basal_area_m2_ha = 6")
    options = ["--prescription", "plot/rules.toml", "--circle", "50,20,18", "--imperial", "--min-dbh-cm", 15]
    assert stemline("recompute", folder, *options)[0] == 0
    moved = shutil.move(folder, tmp_path / "moved")
    assert stemline("recompute", moved)[0] == 0
    counted = STEMS[(np.hypot(STEMS[:, 0] - 50, STEMS[:, 1] - 20) < 18) & (STEMS[:, 2] >= 15), 2]
    basal = basal_m2_ha(counted, np.pi * 18**2 / 1e4)
    assert total_of(moved)["basal_area_ft2_ac"] == pytest.approx(4.356 * basal, rel=1e-4)
    assert 6 <= fvs_basal_ft2_ac(moved, "Prescription = 1") / 4.356 < 7.5 < basal
    assert stemline("recompute", moved, "--forget", "prescription", "--forget", "plot", "--metric")[0] == 0
    assert (total_of(moved)["area_ha"], list(moved.glob("thinning.*"))) == (0.4, [])


def test_a_result_that_the_user_changed_is_kept_aside(stemline, folder):
    assert stemline("recompute", folder)[0] == 0
    query(folder / "FVS_Data.db", "UPDATE FVS_StandInit SET Variant = 'SN'")
    assert "FVS_Data.kept-1.db" in stemline("recompute", folder)[2]
    assert query(folder / "FVS_Data.kept-1.db", "SELECT Variant FROM FVS_StandInit") == [("SN",)]
    assert stemline("recompute", folder)[2] == ""


def test_taped_trees_find_a_wrong_scale_and_correct_it(stemline, tmp_path):
    folder = write_folder(tmp_path / "small", STEMS / 1.06, shapely.box(0, 0, 100 / 1.06, 40 / 1.06))
    taped = {number: {"taped_dbh_cm": STEMS[number - 1, 2]} for number in range(1, 6)}
    correct(folder, taped | {6: {"taped_dbh_cm": np.pi * STEMS[5, 2]}}, [{"tree_id": 99, "dbh_cm": 30}])
    out = stemline("recompute", folder)[1]
    assert all(words in out for words in ("on 5 trees: 1.060", "--tape-scale corrects", "of tree 6"))
    assert total_of(folder)["area_ha"] == pytest.approx(0.4 / 1.06**2, rel=1e-4)
    correct(folder, {6: {"taped_dbh_cm": ""}})
    assert stemline("recompute", folder, "--tape-scale")[0] == 0
    assert numbers_of(folder / "inventory.csv", "x_m", "y_m", "dbh_cm")[:-1] == pytest.approx(STEMS, abs=0.005)
    assert total_of(folder)["basal_area_m2_ha"] == pytest.approx(basal_m2_ha([30, *STEMS[:, 2]]), rel=1e-3)


def test_the_scales_interval_holds_the_truth_95_times_in_100():
    rng = np.random.default_rng(0)
    true = rng.uniform(15, 50, (600, 5))
    checks = [check_scale(row + rng.normal(0, 0.3, 5), row / 1.03 + rng.normal(0, 0.7, 5)) for row in true]
    assert 0.92 < np.mean([check.low < 1.03 < check.high for check in checks]) < 0.98


def test_a_folder_from_before_diameters_opens(stemline, folder):
    (folder / "area.json").unlink()
    (folder / "run.json").write_text('{"format_version": 1, "settings": {"method": "paper"}, "lost_frames": [[3, 4]]}')
    header = "tree_id,x_m,y_m,z_m,dbh_cm,dbh_sd_cm,views,status,reason,position_sd_m,confidence,segment"
    (folder / "trees.csv").write_text(f"{header}\n1,3,4,0,,,9,located,,0.1,0.9,0\n5,6,1,0,,,9,located,,0.1,0.9,0\n")
    code, out, error = stemline("recompute", folder)
    assert (code, "Trees: 2. Measured: 0." in out, "No tree has a diameter" in error) == (0, True, True)
    correct(folder, {1: {"taped_dbh_cm": 20}, 5: {"taped_dbh_cm": 30}})
    assert "--circle" in stemline("recompute", folder)[2]
    assert stemline("recompute", folder, "--circle", "0,0,10")[0] == 0
    assert total_of(folder)["basal_area_m2_ha"] == pytest.approx(basal_m2_ha([20, 30], np.pi / 100), abs=1e-3)


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({2: {"taped_dbh_cm": "12 in"}}, [], "line 3"),
        ({2: {"tree_id": 7}}, [], "tree 7 twice"),
        ({}, ["--tape-scale"], "needs 3"),
        ({n: {"taped_dbh_cm": STEMS[n - 1, 2] / 2.54} for n in (1, 2, 3)}, ["--tape-scale"], "0.39 times"),
        ({}, ["--circle", "500,500,10"], "No tree lies"),
        ({}, ["--min-dbh-cm", 2], "under 5 cm"),
        ({}, ["--prescription", "absent.toml"], "does not exist"),
        ({}, ["--polygon", "plot/area.json"], "would replace"),
    ],
)
def test_a_fault_changes_nothing(stemline, folder, changes, options, cause):
    correct(folder, changes)
    before = contents(folder)
    code, _, error = stemline("recompute", folder, *options)
    assert (code, cause in error, contents(folder)) == (1, True, before)


def test_more_trees_than_fvs_holds_are_pooled_with_their_basal_area(stemline, tmp_path):
    stems = stand(count=3100)
    folder = write_folder(tmp_path / "large", stems)
    assert stemline("recompute", folder)[0] == 0
    ((records, per_acre),) = query(folder / "FVS_Data.db", "SELECT COUNT(*), SUM(Tree_Count) FROM FVS_TreeInit")
    assert (records < 2000, per_acre) == (True, pytest.approx(3100 / 0.4 / 2.47105, rel=1e-5))
    assert fvs_basal_ft2_ac(folder) == pytest.approx(4.356 * basal_m2_ha(stems[:, 2]), rel=1e-4)


@pytest.mark.parametrize(("origin", "kind"), [(0, "<f4"), (np.array([512_000, 6_404_000, 0]), "<f8")])
def test_a_cloud_has_one_point_a_voxel_where_the_final_poses_put_it(tmp_path, origin, kind):
    wall = (np.argwhere(np.ones((200, 1, 30))) - [100, 7, 3] + 0.5) * 0.05
    poses = [sl.Pose.from_rotvec([0.1 * n, 0, n], [n, 2, 0]) for n in range(3)]
    cloud = Cloud(io.BytesIO())
    for frame, pose in enumerate(poses):
        seen = np.vstack([wall, [[frame, 9, 9]]])  # and a bad match
        cloud.add(frame, pose.inverse() @ seen, np.tile(np.uint8([10 * frame, 100, 250]), (len(seen), 1)))
    cloud.write(tmp_path / "cloud.ply", [sl.Pose(pose.rotation, pose.translation + origin) for pose in poses])
    header, _, body = (tmp_path / "cloud.ply").read_bytes().partition(b"end_header\n")
    points = np.frombuffer(body, [("xyz", kind, 3), ("rgb", "u1", 3)])
    assert f"element vertex {len(points)}\n".encode() in header
    apart_m, nearest = KDTree(wall + origin).query(points["xyz"])
    assert (apart_m.max() < 1e-3, 0.99 * len(wall) < len(set(nearest)) == len(points)) == (True, True)
    assert np.median(points["rgb"], axis=0).tolist() == [250, 100, 10]
    assert [path.name for path in tmp_path.iterdir()] == ["cloud.ply"]
