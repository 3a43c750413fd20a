import math
import struct
import zlib
from importlib.resources import files

import cv2
import numpy as np
import pytest
from label_sets import put

import stemline as sl
from stemline.core.boxes import box_iou
from stemline.detector.darknet import decode_grid
from stemline.detector.decode import decode
from stemline.detector.model_file import read_model
from stemline.io.images import read_image
from stemline.training.targets import OUTLINE_POINTS, Labelled


@pytest.fixture(scope="module")
def detector():
    return sl.StemDetector()


@pytest.fixture(scope="module")
def moments(walk):
    return [walk.shoot(index) for index in (0, 30, 60, 85)]


def test_decoding_undoes_the_training_targets():
    stems = [(30.0, 60.0, 20.0, 150.0, 24.0), (150.0, 140.0, 10.0, 120.0, 6.0), (166.0, 158.0, 40.0, 100.0, 9.0)]
    owner, outlines = np.zeros((160, 256), np.uint8), []
    for number, (top_x, base_x, top, base, width) in enumerate(stems, 1):
        outlines.append(np.linspace([top_x, top, width], [base_x, base, width], OUTLINE_POINTS))
        for y in range(int(top), int(base) + 1):
            x = np.interp(y, [top, base], [top_x, base_x])
            owner[y, round(x - width / 2) : round(x + width / 2) + 1] = number
    owner[70:95, :100] = 0  # a shrub across the first
    cells = Labelled(owner, owner, np.array(outlines), np.ones((3, 2), bool)).targets()[:6].copy()
    cells[0] = 12 * cells[0] - 6
    found = decode(cells)
    expected = [(width, base_x, base, top_x, top) for top_x, base_x, top, base, width in stems]
    assert found[np.argsort(found[:, 2]), 1:] == pytest.approx(np.array(expected), abs=0.1)


@pytest.mark.parametrize(
    ("columns", "rows", "scale", "grey"),
    [
        (slice(None), slice(None), 1, False),
        (slice(None), slice(None), 1, True),
        (slice(None), slice(None), 4, False),
        (slice(150, 480), slice(None), 1, False),
        (slice(None), slice(130, 330), 1, False),
    ],
    ids=["colour", "grey", "large", "portrait", "wide"],
)
def test_clear_stems_are_found_in_any_form_of_image(detector, moments, columns, rows, scale, grey):
    overlaps, widths = [], []
    for moment in moments:
        image = cv2.resize(moment.frame.left[rows, columns], None, fx=scale, fy=scale)
        found = detector.detect(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if grey else image)
        truth = scale * (moment.stems.xyxy - [columns.start or 0, rows.start or 0] * 2)
        inside = (truth[:, 0] > 0) & (truth[:, 2] < image.shape[1])
        clear = inside & (moment.stems.width_px > 10) & (moment.stems.visible_share > 0.7)
        overlap = box_iou(truth[clear].clip(0, image.shape[1::-1] * 2), found.xyxy)
        overlaps += list(overlap.max(axis=1))
        widths += list(found.width_px[overlap.argmax(axis=1)] / scale / moment.stems.width_px[clear])
    assert len(overlaps) >= 8
    assert np.mean(np.array(overlaps) > 0.5) >= 0.85
    assert np.median(widths) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("shape", [(480, 640), (32, 32), (33, 4000), (4000, 33)])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_image_has_no_stems(detector, shape, level):
    assert detector.detect(np.full(shape, level, np.uint8)).xyxy.shape == (0, 4)


def test_the_model_is_small_and_holds_no_paths():
    model = (files("stemline.detector") / "stems.onnx").read_bytes()
    assert len(model) < 10e6
    assert b".py" not in model[:200_000]
    assert b"site-packages" not in model


def test_the_masked_stem_is_found_in_all_ten_real_shots(detector, data):
    folder = data / "stems/treevision"
    pairs = list(zip(sorted((folder / "left").iterdir()), sorted((folder / "masks").iterdir()), strict=True))
    assert len(pairs) == 10
    for photo, mask_file in pairs:
        mask = cv2.imread(str(mask_file), cv2.IMREAD_GRAYSCALE) > 127
        rows = np.flatnonzero(mask.any(axis=1))
        width = np.median(mask[rows].sum(axis=1))
        ends = [np.flatnonzero(mask[row]).mean() for row in (rows[10], rows[-30])]
        box = np.array([[min(ends) - width, rows[0], max(ends) + width, rows[-1]]])
        assert box_iou(box, detector.detect(cv2.imread(str(photo))).xyxy).max() > 0.5, photo.name


def test_decoding_the_papers_grid_is_eq_3_and_4():
    cells = np.zeros((5, 7, 17))
    cells[0] = -0.01  # just under a confidence of 0.5
    cells[:, 2, 4] = [math.log(9), math.log(3), 0, math.log(2), 0]
    cells[:, 2, 5] = [math.log(4), -9, 0, math.log(2), 0]  # a Jaccard index of 0.74 with the first
    cells[:, 3, 6] = [0, -9, -9, math.log(2), 0]  # 0.12 with the first
    found = decode_grid(cells, (0.05, 0.4), (680, 700), 0.5)
    assert found.confidence == pytest.approx([0.9, 0.5])
    assert found.xyxy == pytest.approx(np.array([[156, 110, 224, 390], [206, 160, 274, 440]]), abs=0.02)


def with_exif_turn(image, suffix):
    """Stored on its side, as a phone stores an upright photo."""
    tiff = struct.pack("<2sHIHHHIII", b"II", 42, 8, 1, 0x112, 3, 1, 6, 0)
    stored = cv2.imencode(
        suffix,
        cv2.rotate(image, cv2.ROTATE_90_COUNTERCLOCKWISE),
        [cv2.IMWRITE_JPEG_QUALITY, 100] if suffix == ".jpg" else [],
    )[1].tobytes()
    if suffix == ".jpg":
        return stored[:2] + b"\xff\xe1" + struct.pack(">H", len(tiff) + 8) + b"Exif\0\0" + tiff + stored[2:]
    return (
        stored[:33]
        + struct.pack(">I", len(tiff))
        + b"eXIf"
        + tiff
        + struct.pack(">I", zlib.crc32(b"eXIf" + tiff))
        + stored[33:]
    )


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("turned.png", lambda grey: with_exif_turn(grey, ".png")),
        ("turned.jpg", lambda grey: with_exif_turn(grey, ".jpg")),
        ("colour.png", lambda grey: np.dstack([grey] * 3)),
        ("alpha.png", lambda grey: np.dstack([grey] * 3 + [np.full_like(grey, 128)])),
        ("16-bit.png", lambda grey: grey.astype(np.uint16) * 257),
        ("16-bit.tif", lambda grey: np.dstack([grey] * 3 + [np.full_like(grey, 255)]).astype(np.uint16) * 257),
        ("12-bit.png", lambda grey: grey.astype(np.uint16) * 16),
        ("10-bit.pgm", lambda grey: grey.astype(np.uint16) * 4),
    ],
)
def test_however_an_image_is_saved_it_gives_the_same_stems(name, saved, detector, frames, tmp_path):
    grey = cv2.cvtColor(frames[0].left, cv2.COLOR_BGR2GRAY)
    path = put(tmp_path / name, saved(grey))
    if path.suffix == ".jpg":  # the plain image must have lost the same detail
        stored = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION)
        grey = cv2.rotate(stored, cv2.ROTATE_90_CLOCKWISE)
    plain = detector.detect(grey)
    assert len(plain) > 5
    assert np.array_equal(detector.detect(read_image(path)).xyxy, plain.xyxy)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda model: b"", "not a stemline model"),
        (lambda model: b"\x80\x04pickle", "not a stemline model"),
        (lambda model: model[: len(model) // 2], "cut short"),
        (lambda model: model.replace(b"stemline_", b"somebody_"), "not a stemline model"),
        (lambda model: model[1000:], "damaged"),
        (lambda model: model.replace(b"format\x12\x012", b"format\x12\x019"), "Upgrade"),
        (lambda model: model.replace(b'"short_side_px":384', b'"short_side_px":385'), "damaged description"),
    ],
)
@pytest.mark.parametrize("command", ["detect", "survey", "train"])
def test_a_file_that_is_not_our_model_is_refused_by_name(spoil, message, command, stemline, tmp_path, walk_folder):
    put(tmp_path / "other.onnx", spoil(read_model(None)[0]))
    option = "--from" if command == "train" else "--model"
    code, out, error = stemline(command, walk_folder / "left", "--out", "result.onnx", option, "other.onnx")
    assert (code, out, error.count("\n")) == (1, "", 1)
    assert "other.onnx" in error
    assert message in error
    assert [path.name for path in tmp_path.iterdir()] == ["other.onnx"]


def test_the_shipped_model_claims_no_species(detector, walk, frames):
    survey = sl.Survey(walk.rig)
    for frame in frames[:30]:
        survey.update(frame)
    assert detector.species == ()
    assert {(tree.species, tree.species_confidence) for tree in survey.trees()} == {("unknown", None)}
