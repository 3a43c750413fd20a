from importlib.resources import files

import cv2
import numpy as np
import pytest

import stemline as sl
from stemline.core.boxes import box_iou
from stemline.detector.decode import decode
from stemline.training.targets import OUTLINE_POINTS, Labelled


@pytest.fixture(scope="module")
def detector():
    return sl.StemDetector()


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
def test_clear_stems_are_found_in_any_form_of_image(detector, walk, columns, rows, scale, grey):
    overlaps, widths = [], []
    for moment in map(walk.shoot, (0, 30, 60, 85)):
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
