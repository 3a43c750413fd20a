"""Label sets in, and labels out."""

import json
import shutil
from pathlib import Path

import cv2
import label_sets as sets
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_sets import BOXES, CLASSES, put

import stemline as sl
from stemline.io.labels.reading import open_labels
from stemline.io.labels.shapes import line_of_polygons
from stemline.jobs.training import split
from stemline.training.lessons import bark_lessons, study


def read(path):
    with open_labels(path) as labels:
        return labels


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("export", sets.EXPORTS)
def test_every_export_gives_the_same_boxes(export, zipped, tmp_path):
    export(root := tmp_path / "set")
    labels = read(tmp_path / shutil.make_archive(root, "zip", root) if zipped else root)
    assert labels.classes() == sorted(CLASSES)
    assert labels.notes == []
    assert [photo.path.stem for photo in labels.photos] == list(BOXES)
    for photo, boxes in zip(labels.photos, BOXES.values(), strict=True):
        stems = photo.stems(CLASSES)
        assert np.column_stack([stems.class_id, stems.xyxy]) == pytest.approx(np.reshape(boxes, (-1, 5)))


@pytest.mark.parametrize(
    ("export", "entry"),
    [
        (sets.roboflow_yolo, "data.yaml"),
        (sets.label_studio_yolo, "labels"),
        (sets.cvat_coco, "annotations/instances_default.json"),
        (sets.cvat_voc, "Annotations"),
    ],
)
def test_a_set_is_found_from_its_index_or_label_folder(export, entry, tmp_path, monkeypatch):
    export(tmp_path)
    monkeypatch.chdir((tmp_path / entry).parent)
    assert len(read(Path((tmp_path / entry).name)).photos) == 3


@pytest.mark.parametrize(
    ("export", "file", "old", "new", "message"),
    [
        (sets.label_studio_yolo, "labels/a.txt", "1 0.675", "1 0.99", r"a\.txt, line 2: the box .* outside a\.jpg"),
        (sets.label_studio_yolo, "labels/a.txt", "1 0.675", "1 135", r"a\.txt, line 2: .*not pixels"),
        (sets.label_studio_yolo, "labels/a.txt", "1 0.675", "1 nan", r"a\.txt, line 2: the box is empty"),
        (sets.label_studio_yolo, "labels/a.txt", "1 0.675", "2 0.675", r"a\.txt, line 2: class 2 is unknown"),
        (sets.label_studio_yolo, "labels/a.txt", "1 0.675", "oak 0.675", r"a\.txt, line 2 is no YOLO row"),
        (sets.cvat_ultralytics, "data.yaml", "names:", "names: [", r"data\.yaml cannot be read"),
        (sets.label_studio_coco, "result.json", "120", "190", r"result\.json, line 46, annotation 2: .* outside"),
        (sets.label_studio_coco, "result.json", '"category_id": 0', '"category_id": 7', "line 34, .*7 is unknown"),
        (sets.label_studio_coco, "result.json", '"image_id": 1', '"image_id": 9', "annotation 3: no image has"),
        (sets.label_studio_coco, "result.json", "c.jpg", "d.jpg", r"line 17, image 3: no image d\.jpg"),
        (sets.label_studio_coco, "result.json", '"width": 200', '"width": 400', "400x100, but .* is 200x100"),
        (sets.label_studio_coco, "result.json", '"bbox"', '"box"', "annotation 1 needs"),
        (
            sets.label_studio_coco,
            "result.json",
            '"iscrowd": 0\n',
            '"iscrowd": \n',
            r"json is no valid JSON: .* line \d+",
        ),
        (sets.plain_voc, "a.xml", "<xmax>150", "<xmax>250", r"a\.xml, line 4: .* outside"),
        (sets.plain_voc, "a.xml", "<xmax>150", "<xmax>", r"a\.xml, line 4: <bndbox> needs a number"),
        (sets.plain_voc, "a.xml", ">oak<", "><", r"a\.xml, line 3: .*class is unknown"),
        (sets.plain_voc, "a.xml", "</annotation>", "", r"a\.xml is no valid XML .*line 5"),
    ],
)
def test_a_faulty_label_is_named_by_file_and_line(export, file, old, new, message, tmp_path):
    export(tmp_path)
    put(tmp_path / file, (tmp_path / file).read_text().replace(old, new))
    with pytest.raises(sl.StemlineError, match=message):
        read(tmp_path)


@pytest.mark.parametrize("export", sets.EXPORTS)
def test_a_label_without_its_image_stops_training_before_it_starts(export, stemline, tmp_path):
    export(tmp_path / "set")
    next(tmp_path.rglob("b.1.jpg")).unlink()
    code, _, error = stemline("train", "set", "--out", "model.onnx")
    assert (code, error.count("\n")) == (1, 1)
    assert ", line " in error and "no image b.1" in error
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


def test_an_empty_set_is_refused(tmp_path):
    sets.photos(tmp_path / "images")
    with pytest.raises(sl.StemlineError, match="holds no labels"):
        read(tmp_path)
    put(tmp_path / "labels/a.txt", "")
    with pytest.raises(sl.StemlineError, match="is empty"):
        read(tmp_path)


def test_an_image_without_a_label_file_is_not_taken_for_one_without_stems(tmp_path):
    sets.label_studio_yolo(tmp_path)
    (tmp_path / "labels/a.txt").unlink()
    labels = read(tmp_path)
    assert [photo.path.stem for photo in labels.photos] == ["b.1", "c"]
    assert labels.notes[0].startswith("1 images have no labels")


@pytest.mark.parametrize("kind", ["yolo", "coco"])
def test_parts_keep_their_own_images_and_test_photos_are_left_alone(kind, tmp_path):
    put(tmp_path / "classes.txt", "\n".join(CLASSES))
    for part in ("train", "val", "test"):
        sets.photos(tmp_path / "images" / part)
        if kind == "yolo":
            sets.yolo(tmp_path / "labels" / part)
        else:
            sets.coco(tmp_path / f"annotations/instances_{part}.json")
    train, valid = split(read(tmp_path), tmp_path)
    assert [[photo.path.parent.name for photo in part] for part in (train, valid)] == [["train"] * 3, ["val"] * 3]


def test_a_yolo_index_chooses_the_photos_and_their_parts(tmp_path):
    for part in ("monday", "tuesday", "secret"):
        sets.photos(tmp_path / "set/images" / part)
        sets.yolo(tmp_path / "set/labels" / part)
    put(tmp_path / "set/chosen.txt", "./images/tuesday/a.jpg\n")
    index = put(tmp_path / "index/data.yaml", f"path: ../set\ntrain: images/monday\nval: chosen.txt\nnames: {CLASSES}")
    train, valid = split(read(index), index)
    assert [[photo.path.parent.name for photo in part] for part in (train, valid)] == [["monday"] * 3, ["tuesday"]]


def test_without_parts_runs_of_neighbours_are_held_out(tmp_path):
    for number in range(120):
        put(tmp_path / f"{number}.png", np.zeros((32, 32), np.uint8))
        put(tmp_path / f"{number}.txt", "0 0.5 0.5 0.2 0.8")
    train, valid = split(read(tmp_path), tmp_path)
    assert [int(photo.path.stem) for photo in valid[:8]] == [20, 21, 22, 23, 44, 45, 46, 47]
    assert (len(train), len(valid)) == (100, 20)


def two_stems(first, second, dtype=np.uint8):
    mask = np.zeros((100, 200, *np.shape(first)), dtype)
    mask[10:90, 30:50], mask[0:70, 120:130] = first, second
    return mask


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("masks/a.png", two_stems(255, 255)),
        ("masks/a.png", two_stems(1, 1)),
        ("masks/a.png", two_stems(300, 301, np.uint16)),
        ("masks/a.png", two_stems((0, 0, 128), (0, 128, 0))),
        ("masks/a.png", cv2.GaussianBlur(two_stems(255, 255), (3, 3), 0.6)),
        ("masks/a.jpg", two_stems(255, 255)),
        ("images/a_mask.png", two_stems(1, 1)),
    ],
)
def test_masks_give_stems_and_the_papers_boxes(name, mask, tmp_path):
    put(tmp_path / "images/a.jpg", np.zeros((100, 200), np.uint8))
    put(tmp_path / name, mask)
    stems = read(tmp_path).photos[0].stems([])
    stems = stems[np.argsort(stems.xyxy[:, 0])]
    assert stems.xyxy == pytest.approx(np.array([[20, 10, 60, 90], [115, 0, 135, 70]]), abs=0.2)
    assert stems.width_px == pytest.approx([20, 10])


def test_a_label_map_names_the_masks_classes(tmp_path):
    put(tmp_path / "JPEGImages/a.jpg", np.zeros((100, 200), np.uint8))
    put(tmp_path / "SegmentationClass/a.png", two_stems((0, 0, 128), (0, 128, 0)))
    put(tmp_path / "labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\nash:128,0,0::\nelm:0,128,0::")
    assert {label.name: label.line[4] for label in read(tmp_path).photos[0].labels} == {"ash": 20, "elm": 10}


@given(st.floats(50, 500), st.floats(-40, 40), st.floats(8, 60), st.floats(150, 900))
def test_a_polygon_gives_its_stem(x, aside, width, height):
    corners = np.array([[x, height], [x + width, height], [x + aside + width, 0], [x + aside, 0]])
    expected = [x + width / 2, height, x + aside + width / 2, 0, width]
    assert line_of_polygons([corners]) == pytest.approx(expected, abs=0.004 * height + 0.3)


@pytest.mark.parametrize("kind", ["yolo", "coco"])
def test_labels_from_detect_read_back_as_what_it_printed(kind, stemline, tmp_path, frames):
    photos = [put(tmp_path / name, frames[row].left) for name, row in (("x/1.png", 0), ("y/1.jpg", 40))]
    arguments = ("detect", *photos, "--labels", "set", "--label-format", kind)
    code, out, _ = stemline(*arguments)
    assert code == 0
    printed = [[stem["xyxy"] for stem in json.loads(line)["stems"]] for line in out.splitlines()]
    written = [photo.stems([]).xyxy for photo in read(tmp_path / "set").photos]
    assert [len(boxes) > 3 for boxes in written] == [True, True]
    assert np.concatenate(written) == pytest.approx(np.concatenate(printed), abs=0.06)
    assert "--overwrite" in stemline(*arguments)[2]  # by now a person may have corrected them


def test_bark_gives_the_same_stems_without_the_detector(tmp_path):
    for name in ("ash/1.png", "ash/2.png", "elm/1.png"):
        put(tmp_path / name, np.random.default_rng(0).integers(0, 256, (120, 90), np.uint8))
    photos = read(tmp_path).photos
    studied, _ = study(photos, ["ash", "elm"], sl.StemDetector(), lambda *_: None)
    for quick, full in zip(bark_lessons(photos, ["ash", "elm"]), studied, strict=True):
        for name in ("class_id", "axis_px", "width_px"):
            assert np.array_equal(getattr(quick.stems, name), getattr(full.stems, name))


def test_real_sets_open(data, tmp_path):
    for kind in ("images", "masks"):
        (tmp_path / kind).mkdir()
        for path in sorted((data / "stems/street" / kind).iterdir())[::5]:
            (tmp_path / kind / path.name).symlink_to(path)
    mangrove, street = read(data / "stems/mangrove"), read(tmp_path)
    assert (len(mangrove.photos), sum(len(photo.labels) for photo in mangrove.photos)) == (6, 26)
    assert sum(len(photo.has_lines()) > 0 for photo in street.photos) > 0.9 * len(street.photos) == 72
    bark = read(data / "stems/bark-species")
    assert (len(bark.photos), len(bark.classes())) == (500, 50)
