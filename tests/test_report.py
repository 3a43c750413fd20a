import base64
import csv
import io
import json
import re
import shutil
import subprocess
from contextlib import closing
from dataclasses import replace
from datetime import datetime

import cv2
import numpy as np
import pytest
from browsers import DESKTOP, TABLET
from hypothesis import given, settings
from hypothesis import strategies as st
from survey_folders import SEEN, contents, correct, rows_of, stand, write_folder
from test_count_log import at, record

from stemline.io.count_history import read_history
from stemline.io.count_log import CountLog
from stemline.io.picture_folder import PictureFolder
from stemline.io.portraits import Portrait, write_portraits
from stemline.io.terrain import write_terrain
from stemline.jobs.recompute import recompute
from stemline.jobs.survey_folder import open_folder, write_run
from stemline.views.report.page import discreet
from stemline.views.report.photos import within_budget

MARKUP = "</script><!--<img src=x onerror=alert(1)>&amp;<b>{{7}}"
HIDDEN = "not measured: hidden near breast height"
STEMS = stand(count=70)
LARGEST = int(STEMS[:, 2].argmax())
START = at("2027-03-01T06:00Z")
UTC = ("--timezone", "UTC")


def photo(seed):
    noise = np.random.default_rng(seed).integers(0, 255, (30, 20, 3), np.uint8)
    return cv2.imencode(".jpg", cv2.resize(noise, (160, 240)))[1].tobytes()


def cells(page, selector):
    return page.eval_on_selector_all(selector, "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")


def listed(page, name):
    header, *rows = cells(page, f"#{name} tr")
    return [dict(zip(header, row, strict=True)) for row in rows]


def shown_tree(page):
    return page.text_content("#card h2").removeprefix("Tree ")


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    """Thinned, with photos, a lost stretch, and what a user may type into trees.csv."""
    folder = write_folder(tmp_path_factory.mktemp("private") / "plot <i>&7", STEMS)
    inputs = {"recording": ["rtsp://ann:secret@camera.example/1"]}
    run = {"settings": {"min_dbh_cm": 5}, "lost_frames": [[101, 130]], "inputs": inputs}
    write_run(folder, run | {"warnings": [f"{folder.parent}/my walks/left.mp4 is damaged."]})
    edges = [(60, 50), (62, 150)], [(100, 50), (101, 150)]
    write_portraits(folder, [(str(n), Portrait(photo(n), (160, 240), *edges, (80, 99), n, 3)) for n in range(2, 71)])
    write_terrain(folder, np.array([(x, y, -1.3) for x in range(100) for y in range(40)]))
    changes = {
        3: {"dbh_cm": "", "reason": HIDDEN},
        4: {"species": MARKUP, MARKUP: MARKUP},
        5: {"dead": "1", "views": "many"},
    }
    correct(folder, changes | {6: {"x_m": 120}, 7: {"tree_id": "<b>7</b>"}})
    (folder / "rules.toml").write_text("basal_area_m2_ha = 10")
    survey = open_folder(folder)
    assert recompute(replace(survey, options=survey.options.changed(prescription=folder / "rules.toml"))).faults == []
    return folder


@pytest.mark.parametrize(("option", "unit", "viewport"), [("--metric", "cm", DESKTOP), ("--imperial", "in", TABLET)])
def test_the_figures_are_those_of_the_csv_files(stemline, browse, surveyed, tmp_path, option, unit, viewport):
    folder = shutil.copytree(surveyed, tmp_path / "copy")
    assert stemline("recompute", folder, option)[0] == 0
    page = browse((folder / "report.html").as_uri(), viewport)
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]
    rows = listed(page, "trees")
    page.click("#trees .later")
    inventory = rows_of(folder / "inventory.csv")
    for row, tree in zip(rows + listed(page, "trees"), inventory, strict=True):
        assert (row["Tree"], row["Source"], row["Mark"]) == (tree["tree_id"], tree["dbh_source"], tree["mark"])
        assert float(row[f"DBH, {unit}"]) == pytest.approx(float(tree[f"dbh_{unit}"]), abs=0.051)
        assert float(row["x, m"]) == pytest.approx(float(tree["x_m"]), abs=0.0051)
    per_area, basal = ("per_ha", "m2_ha") if unit == "cm" else ("per_ac", "ft2_ac")
    names = ("trees", "imputed_trees", f"stems_{per_area}", f"basal_area_{basal}", f"qmd_{unit}")
    total, *groups, dead = ([float(row[name]) for name in names] for row in rows_of(folder / "stand.csv"))
    shown = np.array([row[1:] for row in cells(page, ".stand tbody tr")], float)
    np.testing.assert_allclose(shown, [*groups, total, dead], atol=0.051)
    left = [row for row in rows_of(folder / "thinning.csv") if row["mark"] == "leave" and row["dead"] == "0"]
    after = cells(page, ".thinning tbody tr")[-1]
    assert float(after[3]) == pytest.approx(sum(float(row[f"stems_{per_area}"]) for row in left), abs=0.1)
    classes = [row for row in rows_of(folder / "stand.csv") if row["group"] == "class"]
    heights = {}
    for left_px, foot, top in re.findall(r"M(\S+) (\S+?)H\S+?V(\S+?)H", page.inner_html(".stand .chart")):
        heights[float(left_px)] = heights.get(float(left_px), 0) + float(foot) - float(top)
    ratios = [heights[x] / float(row[names[2]]) for x, row in zip(sorted(heights), classes, strict=True)]
    assert np.ptp(ratios) < 0.02 * ratios[0]


def test_doubts_are_in_view_and_users_words_stay_text(browse, surveyed):
    page = browse((surveyed / "report.html").as_uri())
    assert page.text_content("h1") == "plot <i>&7"
    warnings = page.locator("#warnings li").all_inner_texts()
    assert warnings[0] == "left.mp4 is damaged."
    assert "frames 101-130 (at 0:10)" in warnings[1]
    assert [row[:3] for row in cells(page, "#doubts tbody tr")] == [
        ["1", HIDDEN.capitalize(), "Counted with a diameter imputed from the other trees"],
        ["1", "Outside the area", "Not counted"],
    ]
    assert [listed(page, "trees")[3][name] for name in ("Species", MARKUP)] == [MARKUP, MARKUP]
    page.click("#doubts button")
    assert ([row["Tree"] for row in listed(page, "trees")], shown_tree(page)) == (["3"], "3")
    page.select_option("#which", "")
    for _ in range(2):
        page.click("#trees th:has-text('DBH') button")
    assert listed(page, "trees")[0]["Tree"] == str(LARGEST + 1)
    page.fill("#trees input", "ONERROR")
    assert [row["Tree"] for row in listed(page, "trees")] == ["4"]
    text = (surveyed / "report.html").read_text()
    assert ("secret" in text, surveyed.parent.name in text, "camera.example" in text) == (False, False, True)


def test_a_tap_on_the_map_or_a_row_shows_that_trees_photo(browse, surveyed):
    page = browse((surveyed / "report.html").as_uri(), TABLET, has_touch=True)
    assert not page.is_visible("#card")
    x, y = page.evaluate("([x, y]) => map.pixel(x, y)", STEMS[LARGEST, :2].tolist())
    page.tap("#map", position={"x": x, "y": y})
    assert (shown_tree(page), page.is_visible("#photo")) == (str(LARGEST + 1), True)
    assert base64.b64decode(page.get_attribute("#photo image", "href").partition(",")[2]) == photo(LARGEST + 1)
    lines = page.eval_on_selector_all("#photo .breast, #photo .edge", "all => all.map(one => one.getAttribute('d'))")
    assert lines == ["M0 99H159", "M60,50L62,150", "M100,50L101,150"]
    page.evaluate("map.zoom(16), map.draw()")
    assert page.get_attribute("#map", "data-scale").endswith("true size")
    across = """([x, y]) => {
        const row = map.canvas.getContext("2d").getImageData(0, map.pixel(x, y)[1], map.canvas.width, 1).data;
        return row.filter((red, place) => place % 4 == 0 && red < 110 && row[place + 2] > 170).length / map.scale;
    }"""
    assert page.evaluate(across, STEMS[LARGEST, :2].tolist()) == pytest.approx(STEMS[LARGEST, 2] / 100, rel=0.1)
    page.tap("#close")
    page.tap("#trees tbody tr")
    assert (shown_tree(page), page.is_visible("#photo")) == ("1", False)


def test_a_click_in_3d_chooses_the_tree(browse, surveyed):
    page = browse((surveyed / "report.html").as_uri(), has_touch=True)
    assert page.evaluate("typeof Plotly") == "undefined"
    page.click("#show-scene")
    page.wait_for_selector("#scene[aria-busy=false]")
    top_on_screen = """(row) => {
        const { glplot, dataScale } = scene.root._fullLayout.scene._scene, { model, view, projection } = glplot.cameraParams;
        const times = (point, matrix) => point.map((_, i) => point.reduce((sum, value, j) => sum + matrix[4 * j + i] * value, 0));
        const top = [stems[row].x, stems[row].y, stems[row].foot + STEM_HEIGHT_M].map((value, i) => value * dataScale[i]);
        const [x, y, , w] = [model, view, projection].reduce(times, [...top, 1]);
        return { x: (1 + x / w) / 2 * scene.root.clientWidth, y: (1 - y / w) / 2 * scene.root.clientHeight };
    }"""  # noqa: E501
    place = page.evaluate(top_on_screen, 6)
    page.hover("#scene", position=place)
    assert page.text_content("#scene .hovertext").startswith("Tree <b>7</b>: ")
    page.click("#scene", position=place)
    page.wait_for_selector("#card.open")
    assert shown_tree(page) == "<b>7</b>"
    page.tap("#scene", position=page.evaluate(top_on_screen, 19))
    page.wait_for_selector("#card h2:text-is('Tree 20')")


def test_without_webgl_it_says_so(browse, surveyed):
    page = browse((surveyed / "report.html").as_uri())
    page.evaluate("HTMLCanvasElement.prototype.getContext = () => null; 0")
    page.click("#show-scene")
    assert "needs WebGL" in page.inner_text("#scene")


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="Poppler is absent")
def test_paper_has_every_row(browse, surveyed, tmp_path):
    page = browse((surveyed / "report.html").as_uri())
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "report.pdf", "-"], text=True)
    ids = re.findall(r"^\s*(\S+) +\d+\.\d .*(?:measured|imputed)", text, re.MULTILINE)
    assert ids == [row["tree_id"] for row in rows_of(surveyed / "trees.csv")]
    assert len(listed(page, "trees")) == 50


@pytest.mark.parametrize(
    ("count", "absent", "words"),
    [
        (0, [], "No tree was found"),
        (5, ["area.json"], "does not record the area"),
        (5, ["area.json", "trajectory.txt"], "One camera gives no positions"),
    ],
)
def test_empty_older_and_one_camera_surveys(stemline, browse, tmp_path, count, absent, words):
    folder = write_folder(tmp_path / "walk", STEMS[:count], SEEN)
    for name in absent:
        (folder / name).unlink()
    if len(absent) == 2:
        correct(folder, {n: {"x_m": "", "y_m": "", "z_m": "", "dbh_cm": ""} for n in range(1, 6)})
    assert stemline("report", folder)[0] == 0
    page = browse((folder / "report.html").as_uri())
    assert words in page.inner_text("main")
    assert (page.locator("#trees tbody tr").count(), page.locator("#map").count()) == (count, len(absent) < 2)
    assert str(tmp_path) not in page.inner_text("body")


def test_a_failing_report_costs_nothing_else(stemline, surveyed, tmp_path, monkeypatch):
    folder = shutil.copytree(surveyed, tmp_path / "copy")
    (folder / "photos.zip").write_bytes(b"PK")
    assert stemline("recompute", folder)[0] == 0
    assert "<li>photos.zip is damaged" in (folder / "report.html").read_text()
    before = contents(folder)
    monkeypatch.setattr("stemline.views.report.page._plotly", lambda: 1 / 0)
    (folder / "stand.csv").unlink()
    code, _, error = stemline("recompute", folder)
    del before["report.html"]
    assert (code, "report.html could not be written" in error, contents(folder)) == (1, True, before)


@pytest.mark.parametrize(
    ("message", "wanted"),
    [
        ("/home/ann lee/a/left.mp4 and /home/ann lee/a/right.mp4: 3 unused.", "left.mp4 and right.mp4: 3 unused."),
        (r"C:\Users\Ann Lee\walk.mp4 and \\nas\share\b.mp4 end.", "walk.mp4 and b.mp4 end."),
        ("Run `stemline recompute ../../ann/plot` for 20 m2/ha.", "Run `stemline recompute plot` for 20 m2/ha."),
        ("The camera rtsp://ann:pw@host:554/a?token=1 is lost.", "The camera rtsp://host:554 is lost."),
        ("It holds 20 m2/ha and/or 300 stems/ha.", "It holds 20 m2/ha and/or 300 stems/ha."),
    ],
)
def test_messages_lose_their_folders_and_logins(message, wanted):
    assert discreet(message) == wanted


def test_photos_shrink_to_the_budget_and_still_show_the_same():
    jpegs = [photo(seed) for seed in range(20)]
    *shrunk, broken = map(base64.b64decode, within_budget([*jpegs, b"x" * 50_000], 63_000))
    assert (broken, 40_000 < sum(map(len, shrunk)) <= 63_000) == (b"", True)
    for pair in zip(jpegs, shrunk, strict=True):
        images = (cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE) for jpeg in pair)
        assert np.corrcoef([cv2.resize(image, (40, 60)).ravel() for image in images])[0, 1] > 0.9


@pytest.fixture
def shift_log(tmp_path):
    """A part each 10 s, but for a stop of 20 minutes, 5 dark minutes, and half an hour between two runs."""
    picture = PictureFolder(tmp_path / "kept", 9).save(np.full((40, 60, 3), 90, np.uint8), "unknown", START)
    first = [
        (START, "start", {"options": {"pictures": str(picture.parent)}}),
        *(START + second for second in range(10, 7200, 10) if not (1800 < second < 3000 or 4000 < second < 4300)),
        (START + 4300, "gap", {"reason": "dark", "duration_s": 300}),
        (START + 500, "unknown", {"reason": "no part fits", "picture": picture.name}),
        (START + 600, "unknown", {"picture": "../log.db"}),
        (START + 705, "reversal", {"part": MARKUP, "change": -1, "doubtful": True, "score": 0.51}),
    ]
    with closing(CountLog(tmp_path / "log.db")) as log:
        record(log, START, START + 7200, first, part=MARKUP)
        record(log, START + 9000, START + 12000, [START + second for second in range(9005, 12000, 10)])
    return log.path


@pytest.mark.parametrize("options", [(), ("--shifts", "6,8"), ("--since", "2027-03-01T07:30")])
def test_a_counts_report_agrees_with_its_totals(stemline, browse, shift_log, options):
    assert stemline("report", shift_log, *UTC, *options)[0] == 0
    totals = list(csv.DictReader(io.StringIO(stemline("totals", shift_log, *UTC, *options, "--format", "csv")[1])))
    page = browse(shift_log.with_suffix(".html").as_uri(), TABLET if options else DESKTOP)
    for row, total in zip(listed(page, "periods"), totals, strict=True):
        assert [row[name.capitalize()] for name in ("part", "count", "doubtful", "unknown")] == [*total.values()][3:7]
        assert row["Complete"] == (f"no: {total['reason']}" if total["reason"] else "yes")
    sums = {part: sum(int(row["count"]) for row in totals if row["part"] == part) for part in (MARKUP, "bolt")}
    assert {row[0]: int(row[1]) for row in cells(page, "#parts tbody tr")} == sums
    assert "For 35 min there were no pictures" in page.inner_text("#verdict")
    is_whole = "--since" not in options
    pauses = [
        ("06:30:00", "20 min", "stop"),
        ("07:06:40", "5 min", "gap: dark"),
        ("08:00:00", "30 min", "gap: not running"),
    ]
    assert [(row["From"][11:], row["Length"], row["What"]) for row in listed(page, "pauses")] == pauses[not is_whole :]
    assert page.locator("#flagged tbody tr").count() == 3 * is_whole
    assert page.eval_on_selector_all(".gallery img", "all => all.map(one => one.naturalWidth)") == [60] * is_whole
    assert str(shift_log.parent) not in page.content()
    rates = [float(rate) for rate in re.findall(r"([\d.]+) bolt", " ".join(page.locator(".hint").all_text_contents()))]
    assert np.median([rate for rate in rates if rate]) == pytest.approx(360, rel=0.05)


@settings(max_examples=15)
@given(st.lists(st.sampled_from([0.5, 1, 1, 1, 1, 1, 1, 9.5, 10, 11, 300, 40_000]), min_size=2, max_size=120))
def test_stops_are_the_long_intervals_and_the_bars_hold_every_count(tmp_path_factory, intervals_s):
    moments = START + np.cumsum([0, *intervals_s])
    with closing(CountLog(tmp_path_factory.mktemp("log") / "log.db")) as log:
        record(log, START, moments[-1], moments.tolist())
    history = read_history(log.path)
    long = np.flatnonzero(np.diff(moments) > history.shortest_stop_s)
    assert history.stops == list(zip(moments[long], moments[long + 1], strict=True))
    assert history.counts["bolt"].tolist() == np.histogram(moments, history.edges_unix_s)[0].tolist()


def test_pictures_are_found_beside_a_log_that_moved(stemline, shift_log, tmp_path):
    (tmp_path / "moved").mkdir()
    for name in ("log.db", "kept"):
        (tmp_path / name).rename(tmp_path / "moved" / name)
    assert stemline("report", "moved/log.db")[0] == 0
    assert (tmp_path / "moved/log.html").read_text().count("<img ") == 1


def test_a_long_log_is_told_by_the_day(stemline, tmp_path):
    with closing(CountLog(tmp_path / "log.db")) as log:
        record(log, START, START + 40 * 86400, [START + 1800.0 * step for step in range(40 * 48)])
    assert stemline("report", log.path, *UTC)[0] == 0
    text = (tmp_path / "log.html").read_text()
    periods = json.loads(re.search(r'id="data">(.*?)</script>', text)[1])["periods"]
    assert (periods[3]["values"], "The totals are complete" in text) == ([36, *[48] * 39, 12], True)
    assert datetime.fromisoformat(periods[0]["values"][1]).timestamp() == START + 18 * 3600


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["log.db", "--out", "log.db", "--overwrite"], "must end in .html"),
        (["log.db", "--out", "mine.html"], "exists already"),
        (["mine.html", "--overwrite"], "would replace"),
        (["mine.html", "--out", "new.html"], "not a count log"),
        (["log.db", "--pictures", "gone"], "is no folder"),
        (["kept"], "no survey's folder"),
        (["kept", "--shifts", "6"], "for a count log"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(stemline, shift_log, tmp_path, arguments, cause):
    (tmp_path / "mine.html").write_text("my own page")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    code, _, error = stemline("report", *arguments)
    assert (code, cause in error, {path: path.read_bytes() for path in tmp_path.rglob("*.*")}) == (1, True, before)
