"""Each reader, given damaged files, gives a result or our own error. Cameras' files are tested with their readers."""

import hashlib
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import label_sets
import numpy as np
import pytest
import survey_folders
from label_sets import put
from mutations import mutate, survives_damage

import stemline as sl
from stemline.core.errors import InputError
from stemline.detector.model_file import read_model
from stemline.io import areas, followed, otb, sequences
from stemline.io.control_points import read_control_points
from stemline.io.coordinates import Coordinates
from stemline.io.count_totals import as_json, read_totals
from stemline.io.gpx import read_gpx
from stemline.io.labels.reading import open_labels
from stemline.io.labels.results import read_results
from stemline.io.prescriptions import read_rules, read_shown_marks
from stemline.io.tables import read_stem_map
from stemline.io.tree_lists import read_tree_list
from stemline.jobs.survey_folder import open_folder

STORED = Path(__file__).with_name("stored")
CORNERS = [[0, 0], [50, 0], [50.5, 40], [0, 40], [0, 0]]
POLYGON = {"type": "Polygon", "coordinates": [CORNERS]}
TREES = "plot,tree,x_m,y_m,dbh_cm,species,plot_area_m2,count,dead\n" + "".join(
    f"{row // 3},{row},{row * 2.5},{row**2},{10.5 + row},pine,400,1,no\n" for row in range(6)
)
ROWS = [(frame, frame / 10, 1, sl.Box(5, 6.5, 30, 40), 0.9, sl.State.TRACKED) for frame in range(4)]
GPX = "".join(f'<trkpt lat="63.{n}" lon="11.9"><time>2027-01-15T08:00:0{n}Z</time></trkpt>\n' for n in range(3))


def polygon(path):
    return areas.read_polygon(path, Coordinates())


def labels(path):
    with open_labels(path) as found:
        return found, [photo.stems(found.classes()) for photo in found.photos]


TEXTS = {
    "trees.csv": (TREES, read_tree_list),
    "bäume.csv": (TREES.replace(",", ";").replace(".", ",").replace("x_m;y_m", "lon;lat"), read_tree_list),
    "map.csv": (TREES, read_stem_map),
    "rules.toml": (
        f'stems_per_ha = 300\nspacing_ft = 8.5\nthin_from = "above"\nkeep_species = ["oak"]\nboundary = {CORNERS}',
        lambda path: sl.Prescription(**read_rules(path, Coordinates)),
    ),
    "marks.json": ('{"format_version": 1, "marks": {"1": {"action": "cut", "reason": "thin"}}}', read_shown_marks),
    "area.json": (json.dumps({"format_version": 1, "geometry": POLYGON}), areas.read_seen_area),
    "plot.geojson": (json.dumps({"features": [{"type": "Feature", "geometry": POLYGON}]}), polygon),
    "plot.wkt": ("MULTIPOLYGON (((0 0, 50 0, 50.5 40, 0 40, 0 0)))", polygon),
    "plot.csv": ("x,y\n0,0\n50,0\n50.5,40\n0,40\n", polygon),
    "walk.gpx": (f'<?xml version="1.0" encoding="UTF-8"?><gpx><trk><trkseg>{GPX}</trkseg></trk></gpx>', read_gpx),
    "control.csv": (
        "tree,x_m,y_m,lat,lon\n1,0,0,63.1,11.9\n2,,,63.2,11.8\n3,5,7.5,63.3,11.7\n",
        lambda path: read_control_points(path, None),
    ),
    "groundtruth_rect.txt": ("10,20,30,40\n11,21,30.5,40\n0,0,0,0\n12,22,30,40\n", otb.read_targets),
    "tracks.txt": ("1,1,10,20,30,40,0.9,-1,-1,-1\n2,1,11,21,30,40,0.8,-1,-1,-1\n", sequences.read_tracks),
    "tum.txt": ("# time\n0.0 1 2 3 0 0 0 1\n0.1 1 2 3.5 0 0.6 0 0.8\n", sequences.read_trajectory),
    "kitti.txt": ("1 0 0 0 0 1 0 0 0 0 1 0\n1 0 0 0.5 0 1 0 0 0 0 1 2\n", sequences.read_trajectory),
    **{
        f"rows.{kind}": (head + "".join(followed.format_row(kind, *row) for row in ROWS), followed.read_trails)
        for kind, head in followed.HEADERS.items()
    },
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_damaged_text_file(tmp_path, name):
    text, read = TEXTS[name]
    path = put(tmp_path / name, text)
    survives_damage(path, lambda: read(path), 60)


@pytest.mark.parametrize("name", TEXTS)
def test_a_text_file_saved_on_windows_reads_the_same(tmp_path, name):
    text, read = TEXTS[name]
    clean = put(tmp_path / "a" / name, text)
    saved = put(tmp_path / "forêt en été" / "a" / name.upper(), "\ufeff" + text.replace("\n", "\r\n"))
    assert repr(read(saved)).replace(str(saved), "") == repr(read(clean)).replace(str(clean), "")


@pytest.mark.parametrize("name", TEXTS)
def test_a_huge_file_is_refused_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(InputError, match=r"over \d+ MB"):
        TEXTS[name][1](tmp_path / name)


def with_polygons(root):
    label_sets.photos(root / "a")
    put(root / "a/a.txt", "0 0.1 0.1 0.3 0.1 0.32 0.9 0.1 0.9\n0 0.5 0.5 0.1 0.2 0.9\n")
    put(root / "data.yaml", "path: .\ntrain: [a]\nval: val.txt\nnames: [stem]\n")
    put(root / "val.txt", "a/c.jpg\n")
    put(root / "camera.yml", "%YAML:1.0\n")


def with_outlines(root):
    label_sets.cvat_coco(root)
    path = root / "annotations/instances_default.json"
    put(path, path.read_text().replace('"segmentation": []', '"segmentation": [[10, 5, 40, 5, 38, 90, 12, 90]]'))


def with_lines(root):
    label_sets.photos(root)
    put(root / "stems.csv", "image,base_x,base_y,top_x,top_y,width_px,ignore\na.jpg,50,90,52,5,10,0\nc,9,80,9,9,4,1\n")


def with_masks(root):
    label_sets.photos(root / "images")
    put(root / "masks/a.png", np.pad(np.full((80, 20), 7, np.uint8), ((10, 10), (30, 150))))
    put(root / "labelmap.txt", "background:0,0,0::\noak:7,7,7::\n")
    put(root / "_classes.csv", "Pixel Value, Class\n0, background\n7, oak\n")


SETS = [label_sets.cvat_yolo, label_sets.cvat_ultralytics, label_sets.plain_voc]
SETS += [with_polygons, with_outlines, with_lines, with_masks]


@pytest.mark.parametrize("make", SETS)
def test_a_damaged_label_set(tmp_path, make):
    make(tmp_path)
    files = [path for path in sorted(tmp_path.rglob("*.*")) if path.suffix != ".jpg" and path.stat().st_size]
    survives_damage(files, lambda: labels(tmp_path), 80)


@pytest.mark.parametrize("make", [label_sets.cvat_ultralytics, label_sets.cvat_coco, label_sets.plain_voc, with_lines])
@pytest.mark.parametrize("zipped", [False, True])
def test_a_label_set_from_a_mac_reads_the_same(tmp_path, make, zipped):
    """Its images' names have their accents apart and another case than the labels give, and it has litter."""
    root = tmp_path / "forêt en été"
    make(root)
    with open_labels(root) as clean:
        expected = sorted(clean.boxes(clean.classes())["xyxy"].tolist())
    for path in [path for path in root.rglob("*.*") if path.is_file()]:
        if path.suffix != ".jpg":
            put(path, path.read_text().replace("a.jpg", "\u00e4.jpg").replace("oak", "h\u00eatre"))
        stem = {"a": "A\u0308" if path.suffix == ".jpg" else "\u00e4"}.get(path.stem, path.stem.upper())
        path.rename(path.with_name(stem + path.suffix.upper()))
        for litter in (path.with_name(".DS_Store"), path.with_name(f"._{path.name}"), root / "__MACOSX" / path.name):
            put(litter, b"\0\5\x16\7\xff")
    if zipped:
        root = Path(shutil.make_archive(root, "zip", root))
        flags = re.compile(
            rb"(PK\x03\x04..|PK\x01\x02....)\x00\x08", re.DOTALL
        )  # a Mac does not say that names are UTF-8
        put(root, flags.sub(lambda found: found[1] + b"\0\0", root.read_bytes()))
    with open_labels(root) as saved:
        assert sorted(saved.boxes(saved.classes())["xyxy"].tolist()) == expected
        assert set(saved.classes()) in ({"h\u00eatre", "Scots pine"}, {"stem"})


def test_a_yolo_index_from_windows_keeps_its_parts(tmp_path):
    with_polygons(tmp_path)
    put(tmp_path / "a/c.txt", "")
    (tmp_path / "val.txt").unlink()
    put(tmp_path / "list.txt", "A\\C.JPG\r\n")
    put(tmp_path / "data.yaml", "train: train.txt\r\nval: .\\list.txt\r\nnames: [stem]\r\n")
    put(tmp_path / "train.txt", ".\\a\\A.jpg\r\n")
    assert {photo.path.name: photo.split for photo in labels(tmp_path)[0].photos} == {
        "a.jpg": "train",
        "c.jpg": "valid",
    }


def test_a_species_is_one_however_its_accents_are_written(stemline, tmp_path):
    put(tmp_path / "trees.csv", "dbh_cm,species\n10,h\u00eatre\n11,he\u0302tre\n30,oak\n40,oak\n")
    put(tmp_path / "re\u0300gles.toml", 'stems_per_ha = 3\nkeep_species = ["He\u0302tre"]')
    put(tmp_path / "s.toml", 'prescription = "r\u00e8gles.toml"')
    assert stemline("thin", "trees.csv", "--area", "1ha", "--settings", "s.toml", "--out", "out")[0] == 0
    rows = survey_folders.rows_of(tmp_path / "out/thinning.csv")
    assert [row["mark"] for row in rows] == ["leave", "leave", "cut", "leave"]


def test_a_damaged_zip_of_labels(tmp_path):
    label_sets.cvat_yolo(tmp_path / "set")
    path = Path(shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set"))
    survives_damage(path, lambda: labels(path), 60)


@pytest.mark.parametrize(
    "text",
    [
        '[{"image_id": 0, "category_id": 1, "bbox": [1, 2, 30, 40], "score": 0.5}]',
        "\n".join(
            json.dumps({"image": f"{name}.jpg", "stems": [{"xyxy": [1, 2, 30, 40], "confidence": 0.5}]})
            for name in label_sets.BOXES
        ),
    ],
    ids=["coco", "lines"],
)
def test_damaged_detections(tmp_path, text):
    label_sets.cvat_coco(tmp_path / "set")
    truth, path = labels(tmp_path / "set")[0], put(tmp_path / "found.json", text)
    survives_damage(path, lambda: read_results(path, truth).boxes(["oak"]), 60)


def test_a_damaged_workbook(tmp_path):
    book, path = pytest.importorskip("openpyxl").Workbook(), tmp_path / "trees.xlsx"
    for line in TREES.splitlines():
        book.active.append(line.split(","))
    book.save(path)
    survives_damage(path, lambda: read_tree_list(path), 40)


def test_a_damaged_survey_folder(tmp_path):
    folder = survey_folders.write_folder(tmp_path / "survey", survey_folders.stand(count=5))
    put(folder / "trajectory.txt", TEXTS["tum.txt"][0])
    run = {"format_version": 1, "settings": {"min_dbh_cm": 5}, "lost_frames": [[1, 1]], "first_frames": [1, 2]}
    place = dict.fromkeys(("x_m", "y_m", "latitude_deg", "longitude_deg", "heading_deg"), 1.5)
    files = [
        put(folder / "run.json", json.dumps(run)),
        put(folder / "recompute.json", '{"format_version": 1, "options": {"polygon": "a.wkt", "min_dbh_cm": 7}}'),
        put(folder / "placement.json", json.dumps({"format_version": 1, "placement": place, "fit": {}})),
        folder / "trees.csv",
    ]
    survives_damage(files, lambda: open_folder(folder), 80)


@pytest.mark.parametrize("command", [["recompute"], ["stand"], ["thin", "--stems", "5/ha"], ["inspect"]])
def test_no_command_trips_over_a_damaged_survey(stemline, tmp_path, command):
    folder = survey_folders.write_folder(tmp_path / "clean", survey_folders.stand(count=5), breast_height_m=1.3)
    put(folder / "trajectory.txt", TEXTS["tum.txt"][0])

    def run():
        shutil.rmtree("copy", ignore_errors=True)
        code, _, error = stemline(command[0], shutil.copytree(folder, "copy"), *command[1:])
        if code:
            raise InputError(error)

    survives_damage([folder / name for name in ("run.json", "trees.csv", "area.json", "trajectory.txt")], run, 12)


def test_a_damaged_part_even_with_a_true_checksum(tmp_path):
    path = Path(shutil.copy(STORED / "version-1.part", tmp_path))
    survives_damage(path, lambda: sl.load_part(path), 20)
    first, second, rest = path.read_bytes()[:-32].split(b"\n", 2)
    header = put(tmp_path / "header", second)

    def load():
        body = b"\n".join([first, header.read_bytes(), rest])
        return sl.load_part(put(path, body + hashlib.sha256(body).digest()))

    survives_damage(header, load, 60)


def test_a_damaged_model(tmp_path):
    model = read_model(None)[0]
    head, tail = put(tmp_path / "head", model[:2000]), put(tmp_path / "tail", model[-400:])  # its graph and metadata
    image = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)

    def detect():
        damaged = head.read_bytes() + model[2000:-400] + tail.read_bytes()
        return sl.StemDetector(model=damaged, threads=1, input_size=(64, 64)).detect(image)

    survives_damage([head, tail], detect, 20)


def test_a_damaged_count_log(tmp_path):
    path = Path(shutil.copy(STORED / "version-1.db", tmp_path))
    survives_damage(path, lambda: as_json(read_totals(path)), 40)
    with closing(sqlite3.connect(path)) as db:
        names = ("setup", "start_unix_s", "seen_unix_s", "end_unix_s")
        cells = db.execute(f"SELECT {', '.join(names)} FROM stretches").fetchone()
    files = [put(tmp_path / name, str(cell)) for name, cell in zip(names, cells, strict=True)]

    def edit_and_read():
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            for file in files:
                db.execute(f"UPDATE stretches SET {file.name} = ?", [file.read_text("latin-1")])
        return as_json(read_totals(path))

    survives_damage(files, edit_and_read, 60)


def test_the_mutator_is_seeded_and_the_property_can_fail(tmp_path):
    assert mutate(TREES.encode(), 3) == mutate(TREES.encode(), 3) != mutate(TREES.encode(), 4)
    path = put(tmp_path / "a.json", "[1, 2]")
    with pytest.raises(ValueError, match="Seed"):
        survives_damage(path, lambda: json.loads(path.read_text()))
    assert path.read_text() == "[1, 2]"
