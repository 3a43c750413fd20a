"""trees.gpkg, as GDAL reads it."""

import numpy as np
import pytest
import shapely
from survey_folders import on_earth

from stemline.io.earth import Placement
from stemline.io.layers import Layer, write_geopackage

pyogrio, pyproj = map(pytest.importorskip, ("pyogrio", "pyproj"))
pytestmark = pytest.mark.filterwarnings("error")  # GDAL only warns of what breaks the standard

FIELDS = {
    "tree_id": np.array([7, 2**40, 9]),
    "dead": np.array([0, 1, 0], np.int32),
    "dbh_cm": np.array([31.5, np.nan, 12]),
    "order": np.array(["Björk's", "", '"'], object),
}
POINTS = np.array([shapely.Point(1, 2), None, shapely.Point(30, -4)])
AREA = shapely.MultiPolygon([shapely.box(0, 10, 40, 30)])
LAYERS = [
    Layer("trees", "Point", POINTS, FIELDS),
    Layer("path", "LineString", np.array([], object), {"length_m": np.zeros(0)}),
    Layer("surveyed_area", "MultiPolygon", np.array([AREA]), {}),
]


def test_every_field_and_shape_comes_back(tmp_path):
    write_geopackage(path := tmp_path / "a.gpkg", LAYERS, None, None)
    assert pyogrio.list_layers(path).tolist() == [[layer.name, layer.kind] for layer in LAYERS]
    about, _, shapes, fields = pyogrio.raw.read(path, "trees")
    assert (shapely.from_wkb(shapes).tolist(), pyproj.CRS(about["crs"]).is_engineering) == (POINTS.tolist(), True)
    for name, found, (wanted_name, wanted) in zip(about["fields"], fields, FIELDS.items(), strict=True):
        assert (name, found.dtype) == (wanted_name, wanted.dtype)
        np.testing.assert_array_equal(found, wanted)
    assert pyogrio.read_info(path, "trees")["total_bounds"] == (1, -4, 30, 2)
    assert pyogrio.read_info(path, "path")["features"] == 0
    boxes = ((35, 25, 50, 50), (5, 32, 20, 38))
    assert [shapely.from_wkb(pyogrio.raw.read(path, "surveyed_area", bbox=box)[2]).tolist() for box in boxes] == [
        [AREA],
        [],
    ]


@pytest.mark.parametrize("crs", [None, "EPSG:4326", "EPSG:3006", "ESRI:54009", "EPSG:8857", "+proj=tmerc +lon_0=12"])
def test_a_placed_map_is_where_its_coordinate_system_says(tmp_path, crs):
    placement = Placement(x_m=0, y_m=0, latitude_deg=63, longitude_deg=11.9, heading_deg=40)
    write_geopackage(tmp_path / "a.gpkg", LAYERS, placement, crs)
    about, _, shapes, _ = pyogrio.raw.read(tmp_path / "a.gpkg", "trees")
    to_degrees = pyproj.Transformer.from_crs(about["crs"], "EPSG:4326", always_xy=True).transform
    degrees = np.column_stack(to_degrees(*shapely.get_coordinates(shapely.from_wkb(shapes)).T))
    assert degrees == pytest.approx(on_earth(shapely.get_coordinates(POINTS)), abs=1e-7)
