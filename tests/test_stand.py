"""Stand tables against sums worked out here, row by row."""

import csv
import json
import math
from collections import defaultdict

import numpy as np
import pytest
import shapely
from shapely.geometry import mapping

from stemline.forest.stand import Area, lay_out
from stemline.forest.stand_table import totals
from stemline.forest.tree_list import TreeList
from stemline.forest.trees import Tree
from stemline.io.areas import read_seen_area, write_seen_area
from stemline.io.tree_lists import write_trees


def basal_m2(*dbh_cm):
    return sum(math.pi * d * d / 40_000 for d in dbh_cm)


def report(stemline, *arguments):
    code, out, err = stemline("stand", *arguments, "--json")
    assert code == 0, err
    return json.loads(out)


@pytest.mark.parametrize(
    ("name", "options", "dbh", "plot", "species", "area_m2"),
    [
        ("stem-maps/longleaf", "--area 4ha", "dbh_cm", None, None, 40_000),
        ("stem-maps/spruces", "--area 2128m2", "dbh_cm", None, None, 2128),
        ("stem-maps/waka", "--area 1ha", "dbh_cm", None, None, 10_000),
        ("stem-maps/finpines", "--area 100m2", "diameter_cm", None, None, 100),
        ("stem-maps/rioja_field", "--column plot=id --circle 0,0,20 --xy-unit m", "dbh", "id", "Sp", math.pi * 400),
        ("inventories/NouraguesPlot", "--area 1ha", "D", "plot", None, 10_000),
        ("inventories/eucalyptus_exfm9", "--area-unit m2 --dead OBS=F", "DBH", "PLOT", None, 810),
        ("inventories/amazon_exfm20_T01-T03", "--area-unit m2", "dbh", "transect", "scientific.name", 10_000),
        ("inventories/taiwan_port_survey_first500", "--area 9ha --blank-dbh skip", "dbh_cm", None, "species_name", 9e4),
    ],
)
def test_real_lists(stemline, data, name, options, dbh, plot, species, area_m2):
    path, groups = data / "stands" / f"{name}.csv", defaultdict(list)
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            d, place = float(row[dbh] or 0), row[plot] if plot else ""
            if d and row.get("dead") not in ("1", "True") and float(row.get("h.dist", 0)) <= 20:
                groups[place, "total", None].append(d)
                groups[place, "class", d // 5 * 5].append(d)
                if species:
                    groups[place, "species", row[species] or "unknown"].append(d)
    expected = {
        key: pytest.approx(
            (len(ds) * 1e4 / area_m2, basal_m2(*ds) * 1e4 / area_m2, math.sqrt(sum(d * d for d in ds) / len(ds))), 1e-5
        )
        for key, ds in groups.items()
    }
    found = {
        (row["plot"], row["group"], row["species"] or row["dbh_from_cm"]): (
            row["stems_per_ha"],
            row["basal_area_m2_ha"],
            row["qmd_cm"],
        )
        for row in report(stemline, path, "--dbh-unit", "cm", *options.split())["rows"]
        if row["group"] != "dead"
    }
    assert found == expected


def test_real_plots_are_not_pooled_nor_degrees_taken_for_metres(stemline, data):
    rioja, taiwan = (next((data / "stands").glob(f"*/{name}*.csv")) for name in ("rioja", "taiwan"))
    assert "--column plot=" in stemline("stand", rioja, "--dbh-unit", "cm", "--area", "1257m2")[2]
    assert "degrees" in stemline("stand", taiwan, "--xy-unit", "m", "--circle", "120.27,22.6,20")[2]


def test_imperial_follows_the_foresters_constant(stemline, tmp_path):
    (tmp_path / "list.csv").write_text("dbh_in\n10\n11.9\n14\n")
    code, out, _ = stemline("stand", "list.csv", "--area", "0.1ac", "--imperial", "--out", "out")
    with (tmp_path / "out/stand.csv").open() as file:
        total, *classes = csv.DictReader(file)
    assert float(total["basal_area_ft2_ac"]) == pytest.approx(10 * 0.005454154 * (100 + 11.9**2 + 196), abs=1e-3)
    assert (code, total["stems_per_ac"], total["area_ac"]) == (0, "30.000", "0.100000")
    assert [(row["dbh_from_in"], row["trees"]) for row in classes] == [("10.000", "2"), ("14.000", "1")]
    assert "10 to under 12 in" in out


@pytest.fixture
def survey(tmp_path):
    """Saw the square from 0 to 20 m. Tree 3 was not measured, 4 has gone, and 5 stands outside."""

    def tree(number, x, dbh_cm, status="located", rough=None):
        return Tree(number, x, 5.0, 0.0, dbh_cm, dbh_cm and 0.5, 9, status, "", 0.05, 0.9, 0, rough_dbh_cm=rough)

    folder = tmp_path / "survey"
    folder.mkdir()
    trees = [tree(1, 2.0, 30.0), tree(2, 9.0, 20.0), tree(3, 15.0, None, rough=40.0), tree(4, 17.0, 50.0, "removed")]
    write_trees(folder / "trees.csv", [*trees, tree(5, 22.0, 60.0)])
    write_seen_area(folder / "area.json", shapely.box(0, 0, 20, 20))
    (folder / "run.json").write_text('{"settings": {"min_dbh_cm": 5}}')
    return folder


def test_a_survey_counts_what_stands_in_the_seen_area(stemline, survey):
    found = report(stemline, survey)
    total = found["rows"][0]
    assert (total["trees"], total["imputed_trees"], total["area_source"]) == (3, 1, "the area that was seen well")
    assert total["basal_area_m2_ha"] == pytest.approx(25 * basal_m2(30, 20, 40))
    assert total["measured_percent"] == pytest.approx(100 * 13 / 29)
    assert found["imputed"] == [{"plot": "", "tree_id": "3", "dbh_cm": 40}]
    assert found["left_out"] == {"removed": 1, "outside_the_area": 1, "too_thin_or_no_stem": 0}
    assert report(stemline, survey / "trees.csv") == found


def test_a_users_corrections_count_and_are_never_rewritten(stemline, survey):
    with (survey / "trees.csv").open() as file:
        rows = list(csv.DictReader(file))
    rows[0] |= {"taped_dbh_cm": "33,5", "species": "Fir"}
    rows[1]["dead"], rows[2]["dbh_cm"] = "x", "44"
    with (survey / "trees.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows([*rows, {"dbh_cm": "12"}, {"taped_dbh_cm": "4"}])
    saved = (survey / "trees.csv").read_bytes()
    by_group = {(row["group"], row["species"]): row for row in report(stemline, survey, "--out", survey)["rows"]}
    assert by_group["total", ""]["basal_area_m2_ha"] == pytest.approx(25 * basal_m2(33.5, 44, 12))
    assert (by_group["dead", ""]["qmd_cm"], by_group["species", "Fir"]["qmd_cm"]) == pytest.approx((20, 33.5))
    assert "--overwrite" in stemline("stand", survey, "--out", survey)[2]
    assert (survey / "trees.csv").read_bytes() == saved


def test_the_unseen_part_of_a_plot_is_not_taken_for_empty_ground(stemline, survey):
    total = report(stemline, survey, "--circle", "0,10,10")["rows"][0]
    assert (total["seen_percent"], total["stems_per_ha"]) == pytest.approx((50, 1e4 / (50 * math.pi)), 1e-5)
    assert total["stems_high_per_ha"] > total["stems_per_ha"]
    assert "Only 50.0% of it was seen" in stemline("stand", survey, "--circle", "0,10,10")[1]
    assert "how much of it was seen" in stemline("stand", survey, "--area", "1ha")[2]


def test_a_polygon_in_any_format(stemline, tmp_path, survey):
    triangle = shapely.Polygon([(0, 0), (16, 0), (0, 16)])
    feature = {"type": "Feature", "geometry": mapping(triangle), "properties": {}}
    files = {
        "a.geojson": json.dumps({"type": "FeatureCollection", "features": [feature]}),
        "a.wkt": triangle.wkt,
        "a.csv": "Corners\nX;Y\n0;0\n16,0;0\n0;16",
        "crossed.csv": "x,y\n0,0\n9,9\n9,0\n0,9",
        "degrees.wkt": "POLYGON ((8 47, 8.001 47, 8 47.001, 8 47))",
        "line.geojson": '{"type": "LineString", "coordinates": [[0, 0], [1, 1]]}',
        "list.json": "[1]",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for name in ("a.geojson", "a.wkt", "a.csv"):
        assert report(stemline, survey, "--polygon", name)["rows"][0]["stems_per_ha"] == pytest.approx(2e4 / 128)
    for name, cause in zip(list(files)[3:], ("in order", "degrees", "no polygon", "no polygon"), strict=True):
        assert cause in stemline("stand", survey, "--polygon", name)[2]
    pyogrio = pytest.importorskip("pyogrio")
    pyogrio.raw.write("a.gpkg", shapely.to_wkb([triangle]), [], [], geometry_type="Polygon", crs="EPSG:32632")
    assert report(stemline, survey, "--polygon", "a.gpkg")["rows"][0]["area_ha"] == pytest.approx(0.0128)


def test_the_seen_area_keeps_its_holes_and_its_version(stemline, survey):
    area = (shapely.box(0, 0, 9, 9) - shapely.box(1, 1, 2, 2)) | shapely.box(20, 0, 21, 1)
    write_seen_area(survey / "area.json", area)
    assert read_seen_area(survey / "area.json").equals(area)
    (survey / "area.json").write_text('{"format_version": 2}')
    assert "newer" in stemline("stand", survey)[2]
    (survey / "area.json").write_text('{"format_version": 1, "geometry": {"type": "Blob", "coordinates": [1]}}')
    assert "damaged" in stemline("stand", survey)[2]


@pytest.mark.parametrize("doubt", ["rough diameters", "no diameters", "unseen ground"])
def test_totals_do_not_run_low_and_their_interval_holds_the_truth(doubt):
    errors, held = [], []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        count = rng.poisson(100)
        dbh_cm, hidden = 25 * rng.lognormal(0, 0.28, count), (rng.random(count) < 0.2) & (doubt != "unseen ground")
        rough = (
            dbh_cm * rng.normal(1, 0.15, count) * rng.normal(1, 0.05) * (1 if doubt == "rough diameters" else np.nan)
        )
        trees = TreeList.from_columns(
            count, xy_m=rng.uniform(0, 40, (count, 2)), dbh_cm=np.where(hidden, np.nan, dbh_cm), rough_dbh_cm=rough
        )
        seen = shapely.box(0, 0, 40, 24 if doubt == "unseen ground" else 40)
        total, truth = totals(lay_out(trees, Area(outline=shapely.box(0, 0, 40, 40), seen=seen)))[0], basal_m2(*dbh_cm)
        errors.append(total.basal_area_m2_ha * 0.16 / truth - 1)
        held.append(total.basal_area_low_m2_ha <= truth / 0.16 <= total.basal_area_high_m2_ha)
    assert abs(np.mean(errors)) < 0.02
    assert 0.9 <= np.mean(held) <= 0.99


def test_a_survey_that_found_nothing_has_totals_of_zero(stemline, survey):
    write_trees(survey / "trees.csv", [])
    assert report(stemline, survey)["rows"][0]["stems_per_ha"] == 0
    code, _, err = stemline("thin", survey, "--stems", "100/ha", "--spacing", "3m", "--keep", "oak", "--out", "out")
    assert (code, "100.0 stems/ha under it" in err) == (0, True)
