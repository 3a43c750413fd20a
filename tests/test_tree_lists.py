"""Tree lists as people save them, through `stemline stand`."""

import datetime
import json
import math

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stemline.io.coordinates import Coordinates
from stemline.io.tables import read_columns, write_table
from stemline.io.tree_lists import read_tree_list

CLEAN = """plot,species,dbh_cm,plot_area_m2,dead
A,Épicéa,25.4,500,0
A,oak,12.7,500,0
A,oak,50.8,500,1
B,oak,38.1,1000,0
"""
SAVED = {
    "semicolons": "Plot;Species;DBH (cm);Plot area (m²);Dead\nA;Épicéa;25,4;500;\nA;oak;12,7;500;nein\n"
    "A;OAK;50,8;500;ja\nB;Oak ;38,1;1 000;\n",
    "title and empty rows": "Cruise of 3 May, north slope\r\n,,,,\r\n\r\n"
    + CLEAN.upper().replace("\n", "\r\n\r\n").replace("ÉPICÉA", "Épicéa").replace("OAK", "oak"),
    "a title that is a column's name": "DBH,,,,\n" + CLEAN,
    "quoted decimal commas": "plot,species,dbh_cm,plot_area_ha,dead\n"
    'A,Épicéa,"25,4","0,05",0\nA,oak,"12,7","0,05",0\nA,oak,"50,8","0,05",1\nB,oak,"38,1","0,1",0\n',
    "inches and an area written once": "Plot\tSpp\tDBH in inches\tPlotArea_m2\tStatus\n"
    "A\tÉpicéa\t10\t500\tLive\na\toak\t5\t\tlive\nA\toak\t20\t\tDEAD\nB\toak\t15\t1000\tL\n",
    "a row of units, and a total": "sep=;\nplot;species;BHD;plot area;alive\n;;[mm];m2;\n"
    "A;Épicéa;254;500;yes\nA;oak;127;500;yes\nA;oak;508;500;no\nB;oak;381;1.000,0;yes\nTotal;;1270;;\n",
    "girths": "plot,species,girth_cm,plot_area_m2,dead\n"
    + "".join(
        f"{plot},{name},{math.pi * float(dbh):.8f},{rest}\n"
        for plot, name, dbh, rest in (line.split(",", 3) for line in CLEAN.splitlines()[1:])
    ),
}


def table(stemline, path, *options):
    code, out, err = stemline("stand", path, "--json", *options)
    assert code == 0, err
    return json.loads(out)["rows"]


@pytest.fixture
def clean(stemline, tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN, encoding="utf-8")
    rows = table(stemline, "clean.csv")
    totals = [(row["plot"], row["stems_per_ha"], row["basal_area_m2_ha"]) for row in rows if row["group"] == "total"]
    assert totals == [("A", 40, pytest.approx(1.26677, abs=1e-5)), ("B", 10, pytest.approx(1.14009, abs=1e-5))]
    return [pytest.approx(row) for row in rows]


@pytest.mark.parametrize("name", SAVED)
def test_however_it_was_typed_a_list_gives_the_clean_table(stemline, tmp_path, clean, name):
    (tmp_path / "list.csv").write_bytes(SAVED[name].encode())
    assert table(stemline, "list.csv") == clean


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_byte_order_mark_is_read_and_a_code_page_is_not_guessed(stemline, tmp_path, clean, encoding):
    (tmp_path / "list.txt").write_text(SAVED["semicolons"], "utf-8-sig")
    assert table(stemline, "list.txt") == clean
    (tmp_path / "list.txt").write_text(SAVED["semicolons"], encoding)
    code, _, complaint = stemline("stand", "list.txt")
    assert (code, "CSV UTF-8" in complaint) == (1, True)


def test_a_workbook_gives_the_clean_table_and_its_faults_are_named(stemline, tmp_path, clean):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the cruise"])
    sheet = book.create_sheet("Trees")
    rows = [("A", "Épicéa", 25.4, 500, False), (), ("A", "oak", "12,7", 500, False), ("A", "oak", 50.8, 500, True)]
    for row in [("North slope",), (), ("Plot", "Species", "DBH cm", "Plot area m2", "Dead"), *rows]:
        sheet.append([None, *row])
    sheet.append([None, "B", "oak", 38.1, 1000, 0])
    book.save(tmp_path / "list.XLSX")
    assert table(stemline, "list.XLSX") == clean

    book.copy_worksheet(sheet)
    for cell in (datetime.date(2027, 4, 25), "#REF!"):
        sheet["D4"] = cell
        book.save(tmp_path / "two.xlsx")
        assert "line 4: DBH cm is" in stemline("stand", "two.xlsx", "--sheet", "trees")[2]
    assert "--sheet" in stemline("stand", "two.xlsx")[2]
    assert table(stemline, "two.xlsx", "--sheet", "Trees Copy") == clean
    (tmp_path / "broken.xlsx").write_bytes((tmp_path / "two.xlsx").read_bytes()[:900])
    assert "cannot be read as a workbook" in stemline("stand", "broken.xlsx")[2]


@pytest.mark.parametrize(
    ("text", "options", "causes"),
    [
        ("dbh\n30", "--area 1ha", ["'dbh'", "--dbh-unit"]),
        ("D,H\n30,20", "--area 1ha", ["'D'", "--dbh-unit"]),
        ("dbh_in\n30", "--area 1ha --dbh-unit cm", ["'dbh_in' is in in"]),
        ("dbh_in,dbh_cm\n10,30", "--area 1ha", ["--column dbh="]),
        ("size\n30", "--area 1ha", ["--column dbh="]),
        ("dbh_cm\n30", "--area 1ha --column species=kind", ["no column 'kind'"]),
        ("dbh_cm\n30", "", ["--area"]),
        ("dbh_cm\n30", "--area 400", ["--area 400", "unit"]),
        ("dbh_cm\n30", "--area 10,000m2", ["plain number"]),
        ("dbh_cm\n30", "--area 0ha", ["under 1 m2"]),
        ("dbh_cm,plot_area\n30,1", "", ["'plot_area'", "--area-unit"]),
        ("dbh_cm,plot_area_m2\n30,400", "--area 1ha", ["its own plot areas"]),
        ("dbh_cm,plot,plot_area_m2\n30,1,400\n30,2,", "", ["of plot 2 has no plot area"]),
        ("dbh_cm,expansion_factor\n30,5", "", ["'expansion_factor'", "--expansion-unit"]),
        ('dbh_cm,plot_area_m2\n30.5,"10,000"', "", ["line 2: plot_area_m2", "thousands"]),
        ("dbh_cm;plot_area_m2\n30,5;10.000", "", ["line 2: plot_area_m2", "thousands"]),
        ("dbh_cm;plot_area_m2\n30;10.000", "", ["line 2: plot_area_m2", "thousands"]),
        ("tree,dbh_cm,note\n1,30,5,\n", "--area 1ha", ["line 2", "decimal comma"]),
        ('tree,dbh_cm,note\n1,30,"bent\n2,31,\n3,32,"x"', "--area 1ha", ["line 2", "quotation mark"]),
        ("title\n\ndbh_cm\n30\n12 cm", "--area 1ha", ["line 5: dbh_cm is '12 cm'"]),
        ("dbh_cm\n-9999", "--area 1ha", ["negative"]),
        ("dbh_cm\ninf", "--area 1ha", ["plain number"]),
        ("dbh_m\n30", "--area 1ha", ["its unit"]),
        ("dbh_cm\n", "--area 1ha", ["no trees"]),
        ("\0\1\2", "--area 1ha", ["not text"]),
        ("tree,dbh_cm\n1,30\n2,", "--area 1ha", ["line 3", "--blank-dbh"]),
        ("species,dbh_cm\noak,", "--area 1ha", ["No tree has a diameter"]),
        ("tree,dbh_cm\n1,30\n2,31\n1,32", "--area 1ha", ["'tree' repeat", "--column plot="]),
        ("plot,dbh_cm\n1,30\n,31", "--area 1ha", ["line 3: plot is empty"]),
        ("dbh_cm,status\n30,1\n31,2", "--area 1ha", ["line 2: status", "--dead status="]),
        ("dbh_cm,dead\n30,maybe", "--area 1ha", ["line 2: dead is 'maybe'"]),
        ("x,y,dbh_cm\n1,2,30", "--circle 0,0,9", ["'x'", "--xy-unit"]),
        ("x_m,y_m,dbh_cm\n8.1,47.1,30\n8.1001,47.1,30\n8.1,47.1002,30", "--circle 8,47,9", ["degrees"]),
        ("x_m,y_m,dbh_cm\n1,2,30\n,,31", "--circle 0,0,9", ["Tree 2 has no position"]),
        ("x_m,y_m,dbh_cm\n1,2,30", "--circle 500,0,9", ["No tree lies in"]),
        ("x_m,y_m,dbh_cm\n1,2,30", "--circle 0,9", ["X,Y,RADIUS"]),
    ],
)
def test_what_is_in_doubt_is_named(stemline, tmp_path, text, options, causes):
    (tmp_path / "list.csv").write_text(text)
    code, out, err = stemline("stand", "list.csv", "--out", "out", *options.split())
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert all(cause in err for cause in causes), err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "options", "stems_per_ha"),
    [
        ("dbh_cm,TPA\n30,6\n20,4", "", [10 / 0.40468564224]),
        ("dbh_cm,trees per ha,plot_area_m2\n30,7,400\n20,,400", "", [32]),
        ("dbh_cm,lat,lon\n30,47°N,8°E", "--area 1ha", [1]),
        ("DBH (in.),Expansion factor (trees/ha),Dead (Y/N)\n9,7,N\n9,7,Y", "", [7]),
        ("dbh_in,Plot size (sq. ft)\n9,43560", "", [2.47105]),
        ("dbh_cm,ef\n30,7", "--expansion-unit ha", [7]),
        ("dbh_cm,plot_area_m2\n40,1000\n10,100", "", [110]),
        ("dbh_cm,count\n30,12\n20,", "--area 0,5ha", [26]),
        ("stand,plot,dbh_cm\nN,1,30\nN,1,30\nS,1,30", "--area 100m2", [200, 100]),
        ("plot,dbh_cm\n1,30\n2,", "--area 100m2 --blank-dbh skip", [100, 0]),
        ("plot,dbh_cm\n1,30\n2,", "--area 100m2 --blank-dbh impute", [100, 100]),
        ("tree,dbh_cm\n1,30\n1,20\n2,25", "--area 1ha", [3]),
        ("dbh_cm,code\n30,1\n20,2\n25,3", "--area 1ha --dead CODE=2,3", [1]),
        ("Umfang,x\n90,1", "--area 1ha --column girth=umfang --dbh-unit cm", [1]),
        ("dbh_in\n4.9\n5\n0", "--area 1ha --min-dbh 12.7cm", [1]),
        ("x_ft,y_ft,dbh_in\n0,37,9\n38,0,9", "--circle 0,0,37.2365", [24.7105]),
        ("lon,lat,dbh_cm\n8,60,30\n8.00017,60,30\n8,60.0001,30", "--circle 8,60,10m", [200 / math.pi]),
    ],
)
def test_columns_and_options_are_honoured(stemline, tmp_path, text, options, stems_per_ha):
    (tmp_path / "list.csv").write_text(text)
    rows = table(stemline, "list.csv", *options.split())
    assert [row["stems_per_ha"] for row in rows if row["group"] == "total"] == pytest.approx(stems_per_ha, rel=1e-4)


def test_degrees_become_the_metres_that_proj_gives():
    geod = pytest.importorskip("pyproj").Geod(ellps="WGS84")
    points = np.array([[24.9, 61.5], [24.904, 61.5], [24.9, 61.503], [24.903, 61.502]])
    metres = Coordinates.fitting(points, "deg", "").to_metres(points)
    for point, place in zip(points[1:], metres[1:], strict=True):
        assert np.linalg.norm(place - metres[0]) == pytest.approx(geod.inv(*points[0], *point)[2], rel=1e-4)


@given(st.lists(st.integers(1, 999_999), min_size=1, max_size=8), st.sampled_from([",.", ";,", ";.", "\t."]))
def test_numbers_survive_every_dialect(tmp_path_factory, thousandths, dialect):
    path, (delimiter, mark) = tmp_path_factory.mktemp("list") / "list.csv", dialect
    rows = [f"{number // 1000}{mark}{number % 1000:03}{delimiter}7" for number in thousandths]
    path.write_text("\n".join([f"x_m{delimiter}y_m", *rows]))
    assert read_columns(path, ["x_m"])[:, 0].tolist() == [number / 1000 for number in thousandths]


def test_a_name_that_is_a_formula_stays_text_and_comes_back(stemline, tmp_path):
    write_table(tmp_path / "list.csv", ["species", "dbh_cm"], [{"species": "=1+1", "dbh_cm": 30.0}])
    assert read_tree_list(tmp_path / "list.csv").trees.species.tolist() == ["=1+1"]
    for command, options in (("stand", []), ("thin", ["--stems", "0/ha"])):
        assert stemline(command, "list.csv", "--area", "1ha", "--out", command, *options)[0] == 0
        written = next((tmp_path / command).glob("*.csv")).read_text()
        assert ",'=1+1," in written
        assert ",=" not in written
