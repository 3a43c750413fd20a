"""Survey folders made without a camera, and the files that users bring to them."""

import csv
import json
from datetime import UTC, datetime

import numpy as np
import shapely

import stemline as sl
from stemline.forest.trees import Tree
from stemline.io.areas import write_seen_area
from stemline.io.sequences import write_trajectory
from stemline.io.tree_lists import write_trees
from stemline.jobs.survey_folder import write_run

WALK_S = np.arange(1500) / 10
WALK_M = np.column_stack([WALK_S * 0.6, 20 + 15 * np.sin(WALK_S**1.5 / 200)])
SEEN = shapely.box(0, 0, 100, 40)


def stand(seed=0, count=60):
    """x_m, y_m and dbh_cm, as trees.csv would round them."""
    return np.random.default_rng(seed).uniform((0, 0, 10), (100, 40, 50), (count, 3)).round(3)


def write_folder(folder, stems, seen=SEEN, path_m=WALK_M, dbh_sd_cm=0.5, **settings):
    folder.mkdir()
    trees = [
        Tree(number, x, y, 0.0, dbh, dbh_sd_cm, 9, "located", "", 0.05, 0.9, 0)
        for number, (x, y, dbh) in enumerate(stems.tolist(), 1)
    ]
    write_trees(folder / "trees.csv", trees)
    write_trajectory(folder / "trajectory.txt", WALK_S, [sl.Pose(np.eye(3), np.append(xy, 0)) for xy in path_m])
    write_seen_area(folder / "area.json", seen)
    write_run(folder, {"settings": {"min_dbh_cm": 5, **settings}, "lost_frames": []})
    return folder


def rows_of(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def numbers_of(path, *names):
    return np.array([[float(row[name] or "nan") for name in names] for row in rows_of(path)])


def total_of(folder):
    return {name: float(cell) for name, cell in rows_of(folder / "stand.csv")[0].items() if cell[:1].isdigit()}


def correct(folder, changes, added=(), european=False):
    """As in a spreadsheet: `changes` are cells by tree id."""
    rows = [row | changes.get(int(row["tree_id"]), {}) for row in rows_of(folder / "trees.csv")] + list(added)
    if european:
        rows = [{name: str(cell).replace(".", ",") for name, cell in row.items()} for row in rows]
    with (folder / "trees.csv").open("w", newline="", encoding="utf-8-sig") as file:
        names = list(dict.fromkeys(name for row in rows for name in row))
        writer = csv.DictWriter(file, names, delimiter=";" if european else ",")
        writer.writeheader()
        writer.writerows(rows)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def on_earth(xy_m, longitude=11.9, latitude=63.0, heading_deg=40):
    """By a transverse Mercator of scale 1 at the map's origin, which is not how stemline does it."""
    from pyproj import Proj

    ground = (np.asarray(xy_m) @ [1, 1j]) * np.exp(-1j * np.radians(heading_deg))
    local = Proj(proj="tmerc", lon_0=longitude, lat_0=latitude, ellps="WGS84")
    return np.column_stack(local(ground.real, ground.imag, inverse=True))


def misses_m(folder, true_degrees):
    from pyproj import Geod

    features = json.loads((folder / "trees.geojson").read_text())["features"]
    degrees = np.array([feature["geometry"]["coordinates"] for feature in features])
    return Geod(ellps="WGS84").inv(*degrees.T, *true_degrees.T)[2]


def write_gpx(path, times_s, degrees):
    points = (
        f'<trkpt lat="{latitude:.7f}" lon="{longitude:.7f}"><ele>410</ele>'
        f"<time>{datetime.fromtimestamp(time_s, UTC).isoformat().replace('+00:00', 'Z')}</time></trkpt>"
        for time_s, (longitude, latitude) in zip(times_s.tolist(), degrees, strict=True)
    )
    path.write_text(
        '<?xml version="1.0"?><gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">'
        f"<trk><trkseg>{''.join(points)}</trkseg></trk></gpx>"
    )
