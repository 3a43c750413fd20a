"""Every rule of a prescription, checked by brute force; and marks made live."""

import csv
import json
import math
import sys
from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import stemline as sl
from stemline.forest.live_marks import LiveMarker
from stemline.forest.prescription import Prescription
from stemline.forest.stand import Area
from stemline.forest.survey import View
from stemline.forest.thinning import Mark, thin
from stemline.forest.tree_list import TreeList
from stemline.forest.trees import Tree
from stemline.io.areas import write_seen_area
from stemline.io.coordinates import Coordinates
from stemline.io.prescriptions import read_rules, write_shown_marks
from stemline.io.tree_lists import write_trees
from stemline.tracking.tracker import Track
from stemline.views.drawing import MARK_COLOURS
from stemline.views.overlays import draw_view


def tree(number, x_m, y_m, dbh_cm, **others):
    return replace(Tree(number, x_m, y_m, 0.0, dbh_cm, 0.3, 9, "located", "", 0.05, 0.9, 0), **others)


def scattered(seed, length_m=30, width_m=30):
    """600 stems and about 34 m2 a hectare, in order of x."""
    rng, count = np.random.default_rng(seed), round(0.06 * length_m * width_m)
    columns = np.sort(rng.uniform(0, length_m, count)), rng.uniform(0, width_m, count), rng.lognormal(3.22, 0.28, count)
    rows = enumerate(np.transpose(columns).tolist())
    return [tree(number, *row, species=("Oak", "Fir", "Fir")[number % 3]) for number, row in rows]


def basal_m2(trees):
    return sum(math.pi * one.dbh_cm**2 / 40_000 for one in trees)


def split(trees, thinning):
    return ([one for one, mark in zip(trees, thinning.marks, strict=True) if mark == kind] for kind in ("cut", "leave"))


@given(st.integers(0, 999), st.floats(0, 40), st.booleans(), st.sampled_from(["below", "above"]), st.booleans())
def test_the_target_is_met_in_order_of_size_within_the_rules(seed, level, by_stems, side, limited):
    trees, target = scattered(seed), level * (20 if by_stems else 1)
    limits = {
        "min_cut_dbh_cm": 18,
        "max_cut_dbh_cm": 35,
        "keep_species": ["OAK"],
        "boundary": shapely.box(-9, 0, 20, 30),
    }
    rules = Prescription(
        **{"stems_per_ha" if by_stems else "basal_area_m2_ha": target}, thin_from=side, **(limits if limited else {})
    )
    thinning = thin(TreeList.from_trees(trees), rules, Area(outline=shapely.box(0, 0, 30, 30)))
    cut, left = split(trees, thinning)

    def is_free(one):
        return not limited or (18 <= one.dbh_cm <= 35 and one.species == "Fir" and one.x_m <= 20)

    def per_ha(some):
        some = [one for one in some if not limited or one.x_m <= 20]
        return (len(some) if by_stems else basal_m2(some)) / (0.06 if limited else 0.09)

    assert all(map(is_free, cut))
    assert all(thinning.reasons)
    queue = sorted(filter(is_free, trees), key=lambda one: one.dbh_cm, reverse=side == "above")
    assert set(cut) == set(queue[: len(cut)])
    assert thinning.outcomes[0].after == pytest.approx(per_ha(left))
    assert not cut or per_ha(left) >= target - 1e-6
    assert len(cut) == len(queue) or per_ha(left) - per_ha([queue[len(cut)]]) < target
    if thinning.outcomes[0].verdict == "met":
        assert 0 <= per_ha(left) - target + 1e-6 <= max((per_ha([one]) for one in left), default=0) + 1e-6


@given(st.integers(0, 999), st.floats(1, 6))
def test_spacing_cuts_just_the_trees_that_crowd_a_thicker_one(seed, spacing_m):
    trees = scattered(seed)
    cut, left = split(trees, thin(TreeList.from_trees(trees), Prescription(spacing_m=spacing_m), Area(900)))

    def are_close(one, other):
        return math.dist((one.x_m, one.y_m), (other.x_m, other.y_m)) < spacing_m

    assert not any(are_close(*pair) for pair in combinations(left, 2))
    assert all(any(are_close(one, other) and other.dbh_cm > one.dbh_cm for other in left) for one in cut)


def marks_of(stemline, tmp_path, text, *options):
    (tmp_path / "list.csv").write_text(text)
    code, out, err = stemline("thin", "list.csv", "--out", "out", "--overwrite", *options)
    assert code == 0, err
    with (tmp_path / "out/thinning.csv").open() as file:
        return [(row["mark"], row["reason"]) for row in csv.DictReader(file)], out, err


def test_each_tree_has_its_reason_and_an_unmet_target_says_how_near_it_got(stemline, tmp_path):
    text = "x_m,y_m,dbh_cm,species,dead\n0,0,30,oak,\n1,0,35,fir,\n9,0,20,fir,\n0,9,,fir,\n9,9,20,,\n5,5,20,fir,1\n"
    (tmp_path / "rules.toml").write_text('stems_per_ac = 40.468564224\nkeep_species = "Oak"\nSpacing_ft = 10\n')
    marks, out, err = marks_of(stemline, tmp_path, text, "--area", "100m2", "--prescription", "rules.toml")
    assert marks == [
        ("leave", "a species to keep"),
        ("cut", "too close to tree 1"),
        ("cut", "thinned from below"),
        ("leave", "its diameter was not measured"),
        ("leave", "its species is not known, and may be one to keep"),
        ("leave", "dead"),
    ]
    assert "target of 100.0 stems/ha cannot be met: 300.0 stems/ha stay, 200.0 stems/ha above" in err
    assert all(word in out for word in ("before", "after", "3.048 m apart"))
    picture = cv2.imread(str(tmp_path / "out/thinning.png"))[60:]
    assert all((picture == colour).all(axis=2).any() for colour in MARK_COLOURS.values())
    marks, _, err = marks_of(stemline, tmp_path, text, "--area", "100m2", "--stems", "900/ha", "--spacing", "3m")
    assert {mark for mark, _ in marks} == {"leave"}
    assert "400.0 stems/ha under it" in err
    assert "2 trees stay within 3 m" in err


def test_a_terminal_is_told_of_a_shortfall_once(stemline, tmp_path, monkeypatch):
    (tmp_path / "list.csv").write_text("dbh_cm\n10\n20")
    words = "thin", "list.csv", "--area", "1ha"
    assert "--basal-area 20m2/ha" in stemline(*words)[2]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for more, counts in (((), [1, 0]), (("--json",), [0, 1])):
        assert [said.count("cannot be met") for said in stemline(*words, "--stems", "9/ha", *more)[1:]] == counts


def test_the_map_sets_apart_the_trees_outside_the_area(stemline, tmp_path):
    (tmp_path / "list.csv").write_text("x_m,y_m,dbh_cm\n0,0,30\n20,0,30")
    said = stemline("thin", "list.csv", "--circle", "0,0,5", "--spacing", "1m", "--out", "out")[1]
    west, east = np.hsplit(cv2.imread("out/thinning.png")[60:], 2)
    assert [(half == MARK_COLOURS["leave"]).all(axis=2).any() for half in (west, east)] == [True, False]
    assert "thinning.png" in said


def test_plots_are_thinned_apart(stemline, tmp_path):
    text = "plot,dbh_cm,trees_per_ha\nA,10,100\nA,20,100\nA,30,100\nB,5,100\nB,6,100\n"
    marks, out, _ = marks_of(stemline, tmp_path, text, "--stems", "200/ha", "--json")
    assert [mark for mark, _ in marks] == ["cut", "leave", "leave", "leave", "leave"]
    assert [(plot["residual_per_ha"], plot["trees_cut"]) for plot in json.loads(out)["plots"]] == [(200, 1), (200, 0)]


def test_a_real_map_is_thinned_inside_a_boundary_only(stemline, tmp_path, data):
    (tmp_path / "edge.csv").write_text("x,y\n0,0\n100,0\n100,200\n0,200")
    source = (data / "stands/stem-maps/longleaf.csv").read_text()
    marks = marks_of(stemline, tmp_path, source, "--area", "4ha", "--basal-area", "9m2/ha", "--boundary", "edge.csv")[0]
    stems, cut = np.loadtxt(source.splitlines()[1:], delimiter=","), np.array([mark == "cut" for mark, _ in marks])
    assert cut.any()
    assert stems[cut, 0].max() <= 100
    assert 9 <= np.sum(np.pi * stems[~cut & (stems[:, 0] <= 100), 2] ** 2 / 40_000) / 2 < 9.1


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ("", "no target"),
        ("basal_area = 20", "basal_area_m2_ha"),
        ("basal_area_m2_ha = 20,5", "no valid TOML"),
        ("basal_area_m2_ha = true", "plain number"),
        ("basal_area_m2_ha = -1", "greater than or equal to 0"),
        ("basal_area_m2_ha = 20\nstems_per_ha = 300", "two targets"),
        ("spacing_m = 3\nspacing_ft = 9", "twice"),
        ("spacing_m = 3\nmin_cut_dbh_in = 20\nmax_cut_dbh_cm = 30", "Exchange"),
        ("spacing_m = 3\nkeep_species = ['fir', 'Quercus robor']", "Quercus robur"),
        ("spacing_m = 3\nkeep_species = ['oak']", "Quercus robur"),
        ("spacing_m = 3\nboundary = [[0, 0], [1]]", "corners"),
        ("spacing_m = 3\nboundary = 'gone.wkt'", "does not exist"),
        ("spacing_m = 3\nboundary = [[1, -90], [90, 0], [1, 90]]", "well beyond"),
        ("spacing_m = 3\nformat_version = 2", "Upgrade"),
    ],
)
def test_a_doubtful_prescription_is_refused(stemline, tmp_path, rules, cause):
    (tmp_path / "list.csv").write_text("x_m,y_m,dbh_cm,species\n0,0,30,Quercus robur\n5,0,20,fir\n0,5,20,fir")
    (tmp_path / "rules.toml").write_text(rules)
    code, _, err = stemline("thin", "list.csv", "--area", "1ha", "--prescription", "rules.toml")
    assert code == 1
    assert cause in err


def test_a_prescription_comes_back_from_json(tmp_path):
    (tmp_path / "rules.toml").write_text("basal_area_ft2_ac = 100\nboundary = [[0, 0], [9, 0], [0, 9]]")
    rules = Prescription(**read_rules(tmp_path / "rules.toml", Coordinates))
    assert (rules.basal_area_m2_ha, rules.boundary.area) == pytest.approx((22.9568, 40.5), 1e-5)
    assert Prescription(**json.loads(json.dumps(rules.model_dump()))) == rules


def test_shown_marks_stand_and_the_rest_make_up_the_difference(stemline, tmp_path):
    write_trees(tmp_path / "trees.csv", [tree(number, 2.0 * number, 5.0, 10.0 * number) for number in range(1, 5)])
    write_seen_area(tmp_path / "area.json", shapely.box(0, 0, 10, 10))
    write_shown_marks(tmp_path / "marks.json", {"1": Mark("leave", "a"), "4": Mark("cut", "b")})
    for options, expected in (([], "leave cut leave cut"), (["--ignore-shown"], "cut cut leave leave")):
        assert stemline("thin", ".", "--stems", "200/ha", "--out", "out", "--overwrite", *options)[0] == 0
        with (tmp_path / "out/thinning.csv").open() as file:
            assert [row["mark"] for row in csv.DictReader(file)] == expected.split()


def walk_strip(marker, trees, length_m, noise_cm=0.0):
    """Along a strip 12 m wide, seeing 10 m ahead. Gives the trees in view after each keyframe."""
    rng = np.random.default_rng(0)
    for far_m in range(10, length_m + 1):
        in_view = [one for one in trees if far_m - 10 <= one.x_m < far_m]
        marker.update([replace(one, dbh_cm=one.dbh_cm + rng.normal(0, noise_cm)) for one in in_view], 12 * far_m)
        yield in_view


@pytest.mark.parametrize(
    "rules",
    [
        {"basal_area_m2_ha": 20, "max_cut_dbh_cm": 33},
        {"basal_area_m2_ha": 20, "thin_from": "above", "keep_species": ["oak"]},
        {"stems_per_ha": 350, "spacing_m": 2.5},
    ],
)
def test_live_marks_never_change_and_end_near_the_target(rules):
    trees, rules = scattered(1, 200, 12), Prescription(**rules)
    marker, first = LiveMarker(rules), {}
    for in_view in walk_strip(marker, trees, 200, noise_cm=0.2):
        for one in in_view:
            mark = marker.mark(one.tree_id)
            assert mark == first.get(one.tree_id, mark)
            first |= {one.tree_id: mark} if mark else {}
    assert len(first) > 0.8 * len(trees)
    thinning = thin(TreeList.from_trees(trees), rules, Area(2400), shown=marker.shown())
    assert all(thinning.marks[number] == mark.action for number, mark in first.items())
    assert thinning.outcomes[0].after == pytest.approx(rules.target, rel=0.05)
    cut, left = split(trees, thinning)
    assert not any(
        one.dbh_cm > (rules.max_cut_dbh_cm or 999) or (rules.keep_species and one.species == "Oak") for one in cut
    )
    assert (np.mean([one.dbh_cm for one in cut]) > np.mean([one.dbh_cm for one in left])) == (
        rules.thin_from == "above"
    )
    staying = [one for one in trees if one.tree_id not in first or first[one.tree_id].action == "leave"]
    assert marker.residual.after == pytest.approx((len(staying) if rules.spacing_m else basal_m2(staying)) / 0.24, 0.01)


def test_a_keyframe_looks_at_no_more_trees_late_than_early():
    asked, counts = [], []
    marker = LiveMarker(Prescription(stems_per_ha=350, spacing_m=2.5), lambda number: asked.append(number) or number)
    for _ in walk_strip(marker, scattered(2, 600, 12), 600):
        counts.append(len(asked))
        asked.clear()
    assert np.mean(counts[-100:]) < 1.3 * np.mean(counts[60:160])


def test_a_tree_seen_twice_is_counted_once_and_is_not_cut_for_crowding_itself():
    merges = {}
    marker = LiveMarker(Prescription(spacing_m=3), lambda number: merges.get(number, number))
    marker.update([tree(1, 0, 0, 30), tree(2, 1, 0, 20), tree(3, 9, 0, 20, dbh_sd_cm=None, status="removed")], 100)
    marker.update([tree(7, 0.3, 0, 31), tree(8, 20, 0, 20), tree(9, 30, 0, None, rough_dbh_cm=10.0)], 100)
    assert [marker.mark(number) for number in (3, 7, 9)] == [None] * 3
    merges |= {7: 1, 8: 2}
    marker.update([], 100)
    assert marker.shown() == {"1": Mark("leave", "it has room"), "2": Mark("cut", "too close to tree 1")}
    assert marker.mark(7).action == "leave"
    assert marker.residual.after == pytest.approx(100 * math.pi * (30**2 + 10**2) / 40_000)


def test_a_stem_beyond_the_seen_area_neither_counts_nor_is_marked():
    marker, trees = LiveMarker(Prescription(spacing_m=3)), [tree(1, 0, 0, 30), tree(2, 9, 0, 20)]
    marker.update(trees, 100, [True, False])
    assert (list(marker.shown()), marker.residual.before) == (["1"], pytest.approx(100 * basal_m2(trees[:1])))
    marker.update(trees, 200, [True, True])
    assert (list(marker.shown()), marker.residual.before) == (["1", "2"], pytest.approx(50 * basal_m2(trees)))


def test_a_walks_running_stand_is_the_one_that_its_table_gives(frames, walk):
    survey = sl.Survey(walk.rig)
    marker = LiveMarker(Prescription(stems_per_ha=400), survey.final_id)
    for view in map(survey.update, frames):
        if view.is_keyframe:
            marker.update(view.trees, view.seen_m2, view.in_seen_area)
    final = thin(TreeList.from_trees(survey.trees()), marker.prescription, Area(seen=survey.seen_area()))
    assert marker.residual.before == pytest.approx(final.outcomes[0].before, rel=0.15)


def test_the_overlay_tells_cut_from_leave_by_colour_and_by_word():
    marker = LiveMarker(Prescription(spacing_m=3))
    marker.update([tree(1, 0, 0, 30), tree(2, 1, 0, 20)], 100)
    tracks = [Track(number, sl.Box(200 * number, 50, 60, 300), sl.State.TRACKED, 1.0, True, 0) for number in (1, 2)]
    view = View(None, tracks, sl.State.TRACKED, False)
    picture = draw_view(np.zeros((480, 640), np.uint8), view, {1: 30.0}, marker)
    leave, cut = (picture[180:205, left + 4 : left + 55] for left in (200, 400))
    areas = [(patch == MARK_COLOURS[kind]).all(axis=2).sum() for patch, kind in ((leave, "leave"), (cut, "cut"))]
    assert areas[0] > areas[1] > 100  # LEAVE is the longer word
