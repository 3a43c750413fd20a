"""A map's place on the earth, against other projections and geodesics."""

import json
import sqlite3

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from survey_folders import WALK_M, WALK_S, contents, misses_m, on_earth, stand, total_of, write_folder, write_gpx

from stemline.core.errors import InputError
from stemline.forest.placing import fit_points, fit_track
from stemline.io.earth import Placement

pyproj = pytest.importorskip("pyproj")
STEMS, BEGAN_S = stand(), 1.8e9


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "plot", STEMS)


def wander(rng, count, sd_m):
    return lfilter([sd_m * 0.2], [1, -0.98], rng.normal(size=(count + 200, 2)), axis=0)[200:]


def in_grid(degrees, crs):
    return np.column_stack(pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(*degrees.T))


def control(header, *columns):
    return "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=False))])


@given(st.floats(-179.9999, 179.9999), st.floats(-80, 80), st.floats(0, 360))
def test_a_placement_agrees_with_a_transverse_mercator_anywhere(longitude, latitude, heading_deg):
    placement = Placement(x_m=0, y_m=0, latitude_deg=latitude, longitude_deg=longitude, heading_deg=heading_deg)
    xy_m = 10 * STEMS[:5, :2]
    assert placement.as_metres(on_earth(xy_m, longitude, latitude, heading_deg)) == pytest.approx(xy_m, abs=1e-3)
    assert placement.as_metres(placement.as_degrees(xy_m)) == pytest.approx(xy_m, abs=1e-6)


@pytest.mark.parametrize(
    ("crs", "place"),
    [(25832, (11.9, 63)), (3857, (11.9, 63)), (3006, (11.9, 63)), (2927, (-122, 46.5)), (27700, (-4, 57))],
    ids=["2.6 degrees off north", "scale 2.2", "northing first", "survey feet", "another datum"],
)
def test_control_points_in_a_grid_put_every_tree_where_it_is(stemline, tmp_path, folder, crs, place):
    degrees, before = on_earth(STEMS[:, :2], *place), (folder / "trees.csv").read_bytes()
    grid = in_grid(degrees, crs)
    (tmp_path / "c.csv").write_text(control("Tree ID,Easting,Northing", range(1, 4), *grid.T))
    assert stemline("recompute", folder, "--control", "c.csv", "--crs", crs)[0] == 0
    assert misses_m(folder, degrees).max() < 0.01
    with sqlite3.connect(folder / "trees.gpkg") as database:
        points = [shapely.from_wkb(blob[8:]) for (blob,) in database.execute("SELECT geom FROM trees")]
        assert database.execute("SELECT DISTINCT srs_id FROM gpkg_contents").fetchall() == [(crs,)]
    assert shapely.get_coordinates(points) == pytest.approx(grid, abs=0.02)
    assert (folder / "trees.csv").read_bytes() == before


def test_a_placement_is_kept_and_lets_the_plot_be_given_on_the_earth(stemline, tmp_path, folder):
    corners = np.array([(10, 5), (60, 5), (60, 35), (10, 35)])
    degrees = on_earth(corners)
    (tmp_path / "c.csv").write_text(control("x_m,y_m,lon,lat", *corners.T, *degrees.T))
    (tmp_path / "plot.geojson").write_text(shapely.to_geojson(shapely.Polygon(degrees)))
    (tmp_path / "plot.wkt").write_text(shapely.Polygon(in_grid(degrees, 32632)).wkt)
    assert "not placed" in stemline("recompute", folder, "--polygon", "plot.geojson")[2]
    assert stemline("recompute", folder, "--control", "c.csv")[0] == 0
    (tmp_path / "c.csv").unlink()
    for name in ("plot.geojson", "plot.wkt"):
        assert stemline("recompute", folder, "--polygon", name)[0] == 0
        assert total_of(folder)["area_ha"] == pytest.approx(0.15, rel=1e-4)
        assert total_of(folder)["trees"] == np.all((STEMS[:, :2] > (10, 5)) & (STEMS[:, :2] < (60, 35)), axis=1).sum()
    (feature,) = json.loads((folder / "surveyed_area.geojson").read_text())["features"]
    area_m2 = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(shapely.geometry.shape(feature["geometry"]))[0]
    assert area_m2 == pytest.approx(1500, rel=1e-4)  # positive, so anticlockwise
    assert stemline("recompute", folder, "--forget", "placement", "--forget", "plot")[0] == 0
    assert not [*folder.glob("*.geojson"), *folder.glob("placement.json")]


def test_one_wrong_control_point_is_left_out_and_named(stemline, tmp_path, folder):
    degrees = on_earth(STEMS[:, :2])
    (tmp_path / "c.csv").write_text(control("tree_id,longitude,latitude", [1, 2, 33, 4, 5], *degrees.T))
    assert "contradict them: 33" in stemline("recompute", folder, "--control", "c.csv")[1]
    assert misses_m(folder, degrees).max() < 0.01


@pytest.mark.parametrize(
    ("header", "ids", "options", "cause"),
    [
        ("tree_id,lon,lat", [1], [], "1 control points"),
        ("tree_id,lon,lat", [1, 2, 99], [], "names tree 99"),
        ("tree_id,lon,lat", [1, 1], [], "does not place"),
        ("tree_id,lat,lon", [1, 2, 3, 4], [], "does not place"),
        ("tree_id,lon,lat", [4, 3, 2, 1], [], "does not place"),
        ("name,lon,lat", [1, 2], [], "no place on the map"),
        ("tree_id,a,b", [1, 2], [], "latitude and longitude"),
        ("tree_id,easting,northing", [1, 2], [], "--crs"),
        ("tree_id,lon,lat", [1, 2], ["--crs", "EPSG:1"], "no known"),
        ("tree_id,lon,lat", [1, 2], ["--crs", "2927"], "far outside"),
    ],
)
def test_bad_control_points_change_nothing(stemline, tmp_path, folder, header, ids, options, cause):
    (tmp_path / "c.csv").write_text(control(header, ids, *on_earth(STEMS[:, :2]).T))
    before = contents(folder)
    code, _, error = stemline("recompute", folder, "--control", "c.csv", *options)
    assert (code, cause in error, contents(folder)) == (1, True, before)


def test_mirrored_points_and_a_wrong_unit_are_refused():
    points = STEMS[:5, :2] @ [1, 1j]
    with pytest.raises(InputError, match="mirror"):
        fit_points(points, 1j * points.conj())
    with pytest.raises(InputError):
        fit_points(points / 10, points / 3.048)


def test_a_noisy_track_with_its_own_clock_places_the_map(stemline, tmp_path, folder):
    rng = np.random.default_rng(1)
    approach = WALK_M[0] + np.arange(-300, 0)[:, None] * [0.3, 1.0]
    track = np.vstack([approach, WALK_M[::10], np.tile(WALK_M[-1], (100, 1))])
    track += wander(rng, len(track), 1.5) + rng.normal(0, 0.7, track.shape)
    track[310:450:14] += rng.normal(0, 40, (10, 2))
    degrees, logged = on_earth(track), np.r_[0:370, 390 : len(track)]
    degrees[333] = 0
    write_gpx(tmp_path / "t.gpx", BEGAN_S - 300 + logged, degrees[logged])
    code, out, _ = stemline("recompute", folder, "--gpx", "t.gpx")
    assert (code, "began at 2027-01-15T08:00:0" in out or "began at 2027-01-15T07:59:5" in out) == (0, True)
    assert misses_m(folder, on_earth(STEMS[:, :2])).max() < 3


def test_a_steady_straight_walk_needs_its_start_time(stemline, tmp_path):
    folder = write_folder(tmp_path / "line", STEMS, path_m=WALK_S[:, None] * [1, 0])
    seconds = np.arange(-100, 300)
    track = seconds[:, None] * [1, 0] + np.random.default_rng(2).normal(0, 1, (400, 2))
    write_gpx(tmp_path / "t.gpx", BEGAN_S + seconds, on_earth(track))
    for start, cause in (([], "--gpx-start"), (["2027-01-15 08:00"], "zone"), (["2027-01-15T08:00-02:00"], "0 fixes")):
        code, _, error = stemline("recompute", folder, "--gpx", "t.gpx", *["--gpx-start"] * len(start), *start)
        assert (code, cause in error) == (1, True)
    assert stemline("recompute", folder, "--gpx", "t.gpx", "--gpx-start", "2027-01-15T10:00+02:00")[0] == 0
    assert misses_m(folder, on_earth(STEMS[:, :2])).max() < 0.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no valid GPX"),
        ('<gpx><wpt lat="1" lon="2"/></gpx>', "no recorded track"),
        ('<gpx><trkpt lat="1" lon="2"/></gpx>', "no times"),
        ('<gpx><trkpt lat="91" lon="2"><time>2027-01-15T08:00:00Z</time></trkpt></gpx>', "in degrees"),
        ('<gpx><trkpt lat="1" lon="2"><time>2027-01-15T08:00:00Z</time></trkpt></gpx>', "usable fixes"),
    ],
)
def test_a_bad_track_gets_its_cause(stemline, tmp_path, folder, text, cause):
    (tmp_path / "t.gpx").write_text(text)
    code, _, error = stemline("recompute", folder, "--gpx", "t.gpx")
    assert (code, cause in error) == (1, True)


def test_a_short_walk_and_another_walks_track_are_refused():
    path, rng = WALK_M @ [1, 1j], np.random.default_rng(3)
    with pytest.raises(InputError, match="heading uncertain"):
        fit_track(WALK_S[:100], path[:100], WALK_S[::10], path[::10] + rng.normal(0, 3, (150, 2)) @ [1, 1j], 0)
    for _ in range(5):
        other = np.cumsum(np.exp(1j * np.cumsum(rng.normal(0, 0.2, 400))))
        with pytest.raises(InputError):
            fit_track(WALK_S, path, BEGAN_S + np.arange(400), other)


def test_the_headings_deviation_allows_for_errors_that_last():
    path, rng = WALK_M @ [1, 1j], np.random.default_rng(4)
    tracks = (path[::50] + wander(rng, 150, 2)[::5] @ [1, 1j] for _ in range(60))
    fits = [fit_track(WALK_S, path, WALK_S[::50], track, 0) for track in tracks]
    assert 0.7 < np.std([np.angle(fit.turn, deg=True) / fit.heading_sd_deg for fit in fits]) < 1.4
