"""A survey's corrected trees, its path and its area, as the files that are handed on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from stemline.core.pose import Pose
from stemline.forest.stand import Stand
from stemline.forest.thinning import CUT, REMOVED, Thinning
from stemline.forest.tree_list import TreeList
from stemline.forest.trees import Tree
from stemline.io.earth import Placement
from stemline.io.fvs import write_fvs
from stemline.io.images import write_image
from stemline.io.layers import Layer, write_geojson, write_geopackage
from stemline.io.tables import write_columns
from stemline.io.units import in_system
from stemline.jobs.survey_folder import FVS_FILE, GEOPACKAGE_FILE, INVENTORY_FILE, LAYER_NAMES, Options, SurveyFolder
from stemline.views.plan import draw_plan

PATH_TOLERANCE_M = 0.02


@dataclass(frozen=True)
class Corrected:
    """A survey with the user's corrections. All but `survey` is enlarged by `scale`."""

    survey: SurveyFolder
    scale: float
    trees: TreeList
    seen: shapely.Geometry | None
    placement: Placement | None
    stand: Stand | None
    thinning: Thinning | None


def write_exports(folder: Path, corrected: Corrected, options: Options) -> None:
    columns, placement, thinning = tree_columns(corrected, options.imperial), corrected.placement, corrected.thinning
    write_columns(folder / INVENTORY_FILE, columns, {"longitude": 8, "latitude": 8})
    if corrected.stand:
        cut, name = thinning.marks == CUT if thinning else None, corrected.survey.path.resolve().name
        write_fvs(folder / FVS_FILE, name, corrected.stand, cut, placement, options.fvs_variant)
    if not corrected.survey.walks:
        return
    write_image(folder / "map.png", _plan(corrected, columns))
    layers = _layers(corrected, columns, options.imperial)
    if placement:
        for layer in layers:
            write_geojson(folder / f"{layer.name}.geojson", layer, placement)
    write_geopackage(folder / GEOPACKAGE_FILE, layers, placement, options.crs)


def tree_columns(corrected: Corrected, imperial: bool) -> dict[str, np.ndarray]:
    survey, trees, stand, thinning = corrected.survey, corrected.trees, corrected.stand, corrected.thinning
    dbh_cm = stand.diameters.dbh_cm if stand else trees.dbh_cm
    taped = trees.taped | np.isnan(trees.dbh_sd_cm)
    sources = {"": np.isnan(dbh_cm), "imputed": np.isnan(trees.dbh_cm), "taped": taped}
    are_numbers = all(name.isascii() and name.isdigit() and name == str(int(name[:9])) for name in trees.tree_id)
    columns = {
        "tree_id": trees.tree_id.astype(int) if are_numbers else trees.tree_id,
        "x_m": trees.xy_m[:, 0].round(3),
        "y_m": trees.xy_m[:, 1].round(3),
        "z_m": (corrected.scale * survey.numbers("z_m")).round(3),
    }
    if corrected.placement:
        columns["longitude"], columns["latitude"] = corrected.placement.as_degrees(trees.xy_m).round(8).T
    amounts = {"dbh_cm": dbh_cm, "dbh_sd_cm": np.where(taped, np.nan, trees.dbh_sd_cm)}
    amounts |= {"stems_per_ha": stand.stems_per_ha} if stand else {}
    for metric_name, values in amounts.items():
        name, size = in_system(metric_name, imperial)
        columns[name] = (values / size).round(3)
    columns |= {
        "dbh_source": np.select(list(sources.values()), list(sources), "measured").astype(object),
        "species": trees.species,
        "dead": trees.dead.astype(np.int32),
        "lean_deg": survey.numbers("lean_deg"),
        "status": np.where(survey.texts("status") == "", "added", survey.texts("status")),
        "reason": survey.texts("reason"),
    }
    if thinning:
        columns |= {"mark": thinning.marks, "mark_reason": thinning.reasons}
    for name, place in survey.own_columns().items():
        while name in (*columns, "fid", "geom"):
            name = f"own_{name}"
        columns[name] = np.array(survey.file.table.texts(place), object)
    return columns


def _plan(corrected: Corrected, columns: dict[str, np.ndarray]) -> np.ndarray:
    trees, walks, scale = corrected.trees, corrected.survey.walks, corrected.scale
    rows = zip(
        columns["tree_id"].tolist(), trees.xy_m.tolist(), trees.dbh_cm, columns["status"], trees.removed, strict=True
    )
    drawn = [
        Tree(name, x, y, None, dbh_cm, None, 0, REMOVED if gone else status, "", None, 1, None, rough_dbh_cm=rough)
        for (name, (x, y), dbh_cm, status, gone), rough in zip(rows, trees.rough_dbh_cm, strict=True)
        if np.isfinite(x + y)
    ]
    marks = np.where(trees.dead, "dead", corrected.thinning.marks if corrected.thinning else "live")
    is_plain = not corrected.thinning and not trees.dead.any() and columns["tree_id"].dtype != object
    poses = [Pose(pose.rotation, scale * pose.translation) for walk in walks for pose in walk.poses]
    lost = [flag for walk in walks for flag in walk.lost]
    return draw_plan(
        drawn, poses, lost, corrected.seen, None if is_plain else dict(zip(trees.tree_id, marks, strict=True))
    )


def _layers(corrected: Corrected, columns: dict[str, np.ndarray], imperial: bool) -> list[Layer]:
    def measure(metric_name: str, values: np.ndarray) -> dict[str, np.ndarray]:
        name, size = in_system(metric_name, imperial)
        return {name: (values / size).round(6)}

    trees, stand = corrected.trees, corrected.stand
    points = np.where(trees.placed, shapely.points(np.nan_to_num(trees.xy_m)), np.array(None))
    walks = [corrected.scale * np.vstack([walk.xy_m[:1], walk.xy_m]) for walk in corrected.survey.walks]
    paths = shapely.simplify([shapely.LineString(xy_m) for xy_m in walks], PATH_TOLERANCE_M, preserve_topology=False)
    shape = stand.area.shape if stand else corrected.seen
    polygons = [part for part in shapely.get_parts(shape) if part.area > 0]
    areas = np.array([shapely.MultiPolygon(polygons)] if polygons else [], object)
    source = np.full(len(areas), stand.area_source if stand else "the area that was seen well", object)
    trees_name, path_name, area_name = LAYER_NAMES
    return [
        Layer(trees_name, "Point", points, columns),
        Layer(path_name, "LineString", paths, measure("length_m", shapely.length(paths))),
        Layer(area_name, "MultiPolygon", areas, measure("area_ha", shapely.area(areas) / 1e4) | {"source": source}),
    ]
