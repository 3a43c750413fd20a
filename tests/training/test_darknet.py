"""The paper's detector, against its table and equations."""

import math

import numpy as np
import pytest
import torch
from torch import nn

import stemline as sl
from stemline.core.boxes import box_iou, centred_shares
from stemline.detector.model_file import Description
from stemline.training import darknet
from stemline.training.export import export, model_file
from stemline.training.fit import fit

POOL = (None, 2)
TABLE_1 = [  # filters, size, rows and columns out
    *[(32, 3, 224, 544), (*POOL, 112, 272), (64, 3, 112, 272), (*POOL, 56, 136)],
    *[(128, 3, 56, 136), (64, 1, 56, 136), (128, 3, 56, 136), (*POOL, 28, 68)],
    *[(256, 3, 28, 68), (128, 1, 28, 68), (256, 3, 28, 68), (*POOL, 14, 34)],
    *[(512, 3, 14, 34), (256, 1, 14, 34), (512, 3, 14, 34), (256, 1, 14, 34), (512, 3, 14, 34), (*POOL, 7, 17)],
    *[(1024, 3, 7, 17), (512, 1, 7, 17), (1024, 3, 7, 17), (512, 1, 7, 17), (1024, 3, 7, 17), (5, 1, 7, 17)],
]


def test_the_layers_are_those_of_table_1():
    layers, features, rows = darknet.Darknet19().eval().layers, torch.zeros(1, 3, 224, 544), []
    for index, layer in enumerate(layers):
        features = layer(features)
        if isinstance(layer, nn.MaxPool2d):
            rows.append((None, layer.kernel_size, *features.shape[2:]))
        elif isinstance(layer, nn.Conv2d):
            rows.append((layer.out_channels, layer.kernel_size[0], *features.shape[2:]))
            if layer is not layers[-1]:
                assert isinstance(layers[index + 1], nn.BatchNorm2d)
                assert layers[index + 2](torch.tensor([-1.0, 1])).tolist() == pytest.approx([-0.1, 1])
    assert rows == TABLE_1


def test_the_loss_is_eq_1():
    """A 2x4 grid, an anchor of 1x1 cells, and a box of 2x1 cells about (2.75, 0.5)."""
    targets = darknet.grid_targets(np.array([[2.75 / 4, 0.25, 0.5, 0.5]]), 2, 4)
    cells = torch.zeros(1, 5, 2, 4)
    cells[0, :, 0, 2] = torch.tensor([math.log(3), 0, 0, 0, math.log(2)])  # 0.75 sure of 1x2 cells about (2.5, 0.5)
    cells[0, 1:, 1, 1] = 9  # without a stem, only the confidence counts
    overlap = 1 / (2 + 2 - 1)
    expected = 5 * 0.25**2 + 5 * ((2 - 1) ** 2 + (1 - 2) ** 2) + 1 * (overlap - 0.75) ** 2 + 0.25 * 7 * 0.5**2
    assert darknet.grid_loss(cells, torch.from_numpy(targets)[None], (0.25, 0.5)).item() == pytest.approx(expected)


def test_the_anchor_is_the_mean_box():
    boxes = [np.array([[0.5, 0.5, 0.1, 0.9], [0.2, 0.5, 0.2, 0.6]]), np.array([[0.5, 0.5, 0.3, 0.3]])]
    assert darknet.mean_box(boxes) == pytest.approx((0.2, 0.6))


def test_the_schedule_is_the_papers_for_its_208_photos():
    images, boxes = [np.zeros((32, 32, 3), np.uint8)] * 208, [np.zeros((0, 4))] * 208
    course = darknet.darknet_course(nn.Linear(1, 1), images, boxes, (0.1, 0.5), darknet.EPOCHS, 0)
    steps = math.ceil(1040 / 64)
    assert (course.steps, len(course.batch(steps - 1)[0])) == (200 * steps, 64)
    rates = [1e-4] * 10 + [1e-3] * 10 + [1e-2] * 160 + [1e-3] * 10 + [1e-4] * 10
    assert [course.rate(step) for step in range(course.steps)] == np.repeat(rates, steps).tolist()
    assert [course.optimiser.defaults[name] for name in ("momentum", "weight_decay")] == [0.9, 5e-4]


def test_each_augmentation_comes_half_the_time_and_within_its_range():
    image = np.array([[[60, 60, 60], [100, 100, 100]], [[80, 80, 80], [80, 80, 80]]], np.uint8)
    rng, box = np.random.default_rng(0), np.array([[0.2, 0.5, 0.1, 1]])
    images, boxes = map(np.array, zip(*(darknet.augment(rng, image, box) for _ in range(2000)), strict=True))
    rise, brightness = images[:, 0, 1, 0].astype(int) - images[:, 0, 0, 0], images[:, 1, 0, 0] / 80
    assert boxes[:, 0, 0] == pytest.approx(np.where(rise < 0, 0.8, 0.2))
    assert np.mean(rise < 0) == pytest.approx(0.5, abs=0.04)
    red = np.array([[[80, 80, 120]]], np.uint8)
    colours = np.array([darknet.augment(rng, red, box)[0][0, 0] for _ in range(2000)], float)
    assert np.mean((colours == red[0]).all(axis=1)) == pytest.approx(1 / 8, abs=0.04)
    for factors in (brightness, np.abs(rise[brightness == 1]) / 40):
        assert np.mean(factors == 1) == pytest.approx(0.5, abs=0.06)
        assert (factors.min(), factors.max()) == pytest.approx((0.5, 1.5), abs=0.03)


def test_it_learns_a_small_set_and_runs_like_any_model(tmp_path, walk, frames):
    rng, size, images, truths = np.random.default_rng(0), (160, 64), [], []
    for stems in ([(8, 4, 40, 60), (100, 0, 124, 50)], [(60, 10, 100, 64)]):
        images.append(rng.integers(120, 200, (64, 160, 3), np.uint8))
        truths.append(np.array(stems, float))
        for left, top, right, bottom in stems:
            images[-1][top:bottom, (3 * left + right) // 4 : (left + 3 * right) // 4] //= 4
    boxes = [centred_shares(truth, size) for truth in truths]
    torch.manual_seed(0)
    anchor = darknet.mean_box(boxes)
    course = darknet.darknet_course(darknet.Darknet19(), images, boxes, anchor, 100, 0)
    network = fit(course, tmp_path / "run.pt", lambda *_: None)

    model = model_file(export(network), Description(arch="darknet19", input_size=size, anchor=anchor))
    for image, truth in zip(images, truths, strict=True):
        found = sl.StemDetector(model=model).detect(image)
        assert len(found) == len(truth)
        assert box_iou(truth, found.xyxy).max(axis=1).min() > 0.7
    survey = sl.Survey(walk.rig, model=model)
    assert {survey.update(frame).state for frame in frames[:8]} == {"tracked"}
