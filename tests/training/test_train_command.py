"""`stemline train`, as a user meets it."""

import csv
import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from label_sets import put
from scipy.spatial.transform import Rotation

import stemline as sl
from stemline.cli import train as command
from stemline.core.boxes import box_iou
from stemline.io.labels import yolo
from stemline.training import fit, tuning

SPECIES = ["=blue", "red"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def write_set(folder, walk, indices, change=lambda boxes: boxes):
    for index in indices:
        moment = walk.shoot(index)
        shown = (moment.stems.visible_share > 0.4) & (moment.stems.width_px > 7)
        put(folder / f"images/{index}.jpg", moment.frame.left)
        put(folder / f"labels/{index}.txt", yolo.rows(sl.Detections(change(moment.stems.xyxy[shown])), walk.size))
    return folder


def tight(boxes):
    quarter = (boxes[:, 2:3] - boxes[:, :1]) / 4
    return boxes + quarter * [1, 0, -1, 0]


@pytest.mark.parametrize("device", DEVICES)
def test_a_tuned_model_draws_boxes_as_its_labels_do_and_keeps_true_widths(device, stemline, tmp_path, walk):
    write_set(tmp_path / "set", walk, range(0, 80, 8), tight)
    code, out, notes = stemline("train", "set", "--out", "models/mine.onnx", "--epochs", 30, "--device", device)
    assert code == 0
    assert "partly" not in notes
    before, after = map(float, out.splitlines()[1].split()[1:])
    assert after > max(before + 0.2, 0.6)
    assert [path.name for path in (tmp_path / "models").iterdir()] == ["mine.onnx"]

    moment = walk.shoot(88)
    found = sl.StemDetector(model=tmp_path / "models/mine.onnx").detect(moment.frame.left)
    clear = (moment.stems.visible_share > 0.7) & (moment.stems.width_px > 12)
    rows = box_iou(tight(moment.stems.xyxy[clear]), found.xyxy).argmax(axis=1)
    assert np.median(found.width_px[rows] / moment.stems.width_px[clear]) == pytest.approx(1, abs=0.15)


def test_stems_left_without_a_box_are_not_unlearnt(stemline, tmp_path, walk, frames):
    write_set(tmp_path / "set", walk, range(0, 80, 8), lambda boxes: boxes[::4])
    assert "partly labelled" in stemline("train", "set", "--out", "partly.onnx", "--epochs", 30)[2]
    stemline("train", "set", "--out", "fully.onnx", "--epochs", 30, "--fully-labelled")
    shipped, partly, fully = (
        sum((sl.StemDetector(model=model).detect(frame.left).width_px > 12).sum() for frame in frames[80:])
        for model in (None, "partly.onnx", "fully.onnx")
    )
    assert fully < 0.85 * shipped < partly


@pytest.mark.parametrize("device", DEVICES)
def test_an_interrupted_run_resumes_to_the_same_model(device, stemline, tmp_path, walk, monkeypatch):
    write_set(tmp_path / "set", walk, (0, 40))
    arguments = ("train", "set", "--epochs", 30, "--seed", 3, "--device", device, "--out")
    assert stemline(*arguments, "whole.onnx")[0] == 0
    assert "--overwrite" in stemline(*arguments, "whole.onnx")[2]
    assert "nothing to resume" in stemline(*arguments, "broken.onnx", "--resume")[2]

    steps, learn = [], fit._learn

    def interrupted_once(course, step, *batch):
        steps.append(step)
        if steps == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return learn(course, step, *batch)

    monkeypatch.setattr(fit, "_learn", interrupted_once)
    monkeypatch.setattr(fit, "CHECKPOINT_S", 0)
    assert stemline(*arguments, "broken.onnx")[0] == command.INTERRUPTED
    assert not (tmp_path / "broken.onnx").exists()
    assert "--resume" in stemline(*arguments, "broken.onnx")[2]
    assert "other labels or settings" in stemline(*arguments, "broken.onnx", "--resume", "--fully-labelled")[2]
    assert stemline(*arguments, "broken.onnx", "--resume")[0] == 0
    assert steps == [0, 1, 2, 3, 3, 4]
    assert (tmp_path / "broken.onnx").read_bytes() == (tmp_path / "whole.onnx").read_bytes()


def test_a_device_that_is_not_there_is_refused(stemline, tmp_path, walk):
    write_set(tmp_path / "set", walk, [0])
    for device in ("cuda:63", "abacus"):
        code, _, error = stemline("train", "set", "--out", "model.onnx", "--device", device)
        assert code == 1
        assert device in error
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


def painted(moment):
    """Odd stems red, even ones blue."""
    image, ids = moment.frame.left.copy(), moment.shot.stem_id
    for parity, tint in enumerate(([1.5, 0.9, 0.6], [0.6, 0.9, 1.5])):
        bark = (ids > 0) & (ids % 2 == parity)
        image[bark] = (image[bark] * tint).clip(0, 255)
    return image


def test_several_classes_give_species_in_detect_and_in_trees_csv(stemline, tmp_path, walk, walk_folder, monkeypatch):
    monkeypatch.setattr(tuning, "STEP_RANGE", (3, 3))
    monkeypatch.setattr(tuning, "SPECIES_STEP_RANGE", (40, 40))
    put(tmp_path / "set/classes.txt", "\n".join(SPECIES))
    for index, moment in enumerate(map(walk.shoot, range(40))):
        put(tmp_path / f"walk/left/{index}.png", painted(moment))
        put(tmp_path / f"walk/right/{index}.png", moment.frame.right)
        if index % 10 == 0:
            shown = (moment.stems.visible_share > 0.6) & (moment.stems.width_px > 8)
            stems = sl.Detections(moment.stems.xyxy[shown], None, moment.stems.stem_id[shown] % 2)
            put(tmp_path / f"set/{index}.png", cv2.flip(painted(moment), 1))
            stems.xyxy[:, [2, 0]] = walk.size[0] - stems.xyxy[:, [0, 2]]
            put(tmp_path / f"set/{index}.txt", yolo.rows(stems, walk.size))
    assert stemline("train", "set", "--out", "species.onnx")[0] == 0

    moment = walk.shoot(35)
    stems = json.loads(stemline("detect", "walk/left/35.png", "--model", "species.onnx")[1])["stems"]
    wide = [stem for stem in stems if stem["width_px"] > 14]
    rows = box_iou(np.array([stem["xyxy"] for stem in wide]), moment.stems.xyxy).argmax(axis=1)
    assert (
        np.mean(
            [stem["species"] == SPECIES[moment.stems.stem_id[row] % 2] for stem, row in zip(wide, rows, strict=True)]
        )
        > 0.8
    )
    assert {stem["species"] for stem in stems if stem["width_px"] < 7.9} <= {"unknown"}

    shutil.copy(walk_folder / "rig.yml", tmp_path / "walk")
    assert stemline("survey", "walk", "--out", "survey", "--model", "species.onnx")[0] == 0
    first = np.loadtxt(tmp_path / "survey/trajectory.txt")[0]
    truth_from_map = walk.poses[0] @ sl.Pose(Rotation.from_quat(first[4:]).as_matrix(), first[1:4]).inverse()
    trees = list(csv.DictReader((tmp_path / "survey/trees.csv").read_text().splitlines()))
    named = [tree for tree in trees if tree["species"] != "unknown"]
    assert len(named) >= max(0.7 * len(trees), 4)
    for tree in named:
        place = truth_from_map @ np.array([tree[name] for name in ("x_m", "y_m", "z_m")], float)
        row = np.linalg.norm(walk.scene.stems.breast_point_m() - place, axis=1).argmin()
        assert tree["species"] == ["'=blue", "red"][(row + 1) % 2]  # a spreadsheet must not take it for a formula
        assert 0.5 < float(tree["species_confidence"]) <= 1

    put(tmp_path / "more/a.png", moment.frame.left)
    put(tmp_path / "more/a.txt", yolo.rows(sl.Detections(moment.stems.xyxy[rows]), walk.size))
    assert stemline("train", "more", "--from", "species.onnx", "--out", "again.onnx")[0] == 0
    assert sl.StemDetector(model="again.onnx").species == tuple(SPECIES)


def test_folders_of_bark_teach_species_and_leave_the_stems_alone(stemline, data, frames, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "SPECIES_STEP_RANGE", (60, 60))
    for folder in sorted((data / "stems/bark-species").glob("*/"))[::13]:
        shutil.copytree(folder, tmp_path / "bark" / folder.name)
    code, out, _ = stemline("train", "bark", "--out", "bark.onnx")
    assert code == 0
    assert float(out.splitlines()[1].split()[-1]) > 0.6  # of eight held-out photos; a guess gets 0.25
    ours, shipped = (sl.StemDetector(model=model).detect(frames[0].left) for model in ("bark.onnx", None))
    assert ours.xyxy == pytest.approx(shipped.xyxy, abs=1e-3)
