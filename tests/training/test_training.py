import numpy as np
import onnxruntime
import pytest
import torch

import stemline as sl
from stemline.detector import layout
from stemline.training import fit as fitting
from stemline.training.loss import stem_loss
from stemline.training.mix import draw
from stemline.training.network import StemNetwork, export
from stemline.training.photos import Photos, label_from_mask, load_photos
from stemline.training.renders import render_views
from stemline.training.targets import CENTRE_WEIGHT, SHAPE_WEIGHT


@pytest.fixture(scope="module")
def views():
    return render_views(2, Photos(), seed=0)


@pytest.fixture(scope="module")
def forked():
    mask = np.zeros((160, 256), bool)
    mask[60:140, 100:120] = mask[:60, 88:104] = mask[:60, 116:132] = True
    return label_from_mask(np.zeros((160, 256, 3), np.uint8), mask)


def new_network():
    torch.manual_seed(0)
    return StemNetwork(pretrained=False)


def test_a_mask_gives_the_stem_below_its_fork(forked):
    (outline,) = forked.outlines
    assert outline[0] == pytest.approx([109.5, 60, 20], abs=4)
    assert outline[-1] == pytest.approx([109.5, 139, 20])
    assert forked.ends_known.tolist() == [[True, True]]


def test_unlabelled_parts_of_a_photo_take_no_loss(forked):
    targets = torch.from_numpy(forked.targets())[None]
    cells = torch.zeros(1, layout.CHANNELS, *targets.shape[2:], requires_grad=True)
    stem_loss(cells, targets).backward()
    pull = cells.grad[0].abs().sum(0)
    assert pull[8:17, 26:29].min() > 0
    assert pull[:, :20].max() == pull[:, 36:].max() == pull[:7].max() == 0


def test_every_crop_keeps_its_labels_on_its_stems(views, forked):
    photos, rng, on_stem = Photos(masked=[forked], forests=[views[0].image]), np.random.default_rng(0), []
    for _ in range(60):
        sample = draw(rng, views, photos)
        targets = sample.targets()
        assert np.isfinite(targets).all()
        rows, columns = np.nonzero((targets[layout.CENTRE] > 0.99) & (targets[SHAPE_WEIGHT] > 0))
        assert targets[CENTRE_WEIGHT, rows, columns].all()
        on_stem += list(sample.owner[8 * rows + 3, 4 * columns + 2] % 255 > 0)
    assert np.mean(on_stem) > 0.85


def test_it_learns_a_small_set_and_the_exported_file_finds_those_stems(views, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "BATCH", 2)
    rng = np.random.default_rng(1)
    sample = max((draw(rng, views, Photos()) for _ in range(10)), key=lambda s: s.targets()[SHAPE_WEIGHT].sum())
    losses = []
    network = fitting.fit(
        new_network(), lambda _: sample, 150, 0, tmp_path / "none.pt", lambda _, loss: losses.append(loss)
    )
    assert losses[-1] < 0.25 * losses[0]

    export(network, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for images in (sample.image[None], rng.integers(0, 255, (1, 64, 96, 3), np.uint8)):
        with torch.no_grad():
            expected = network(torch.from_numpy(images)).numpy()
        assert session.run(None, {"image": images})[0] == pytest.approx(expected, abs=1e-2, rel=1e-3)
    centres = session.run(None, {"image": sample.image[None]})[0][0, layout.CENTRE]
    assert np.mean(centres[sample.targets()[layout.CENTRE] > 0.95] > 0) > 0.8
    assert sl.StemDetector(model=(tmp_path / "model.onnx").read_bytes()).detect(views[0].image).xyxy.shape[1] == 4


def test_a_resumed_run_ends_like_an_unbroken_one(views, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "BATCH", 2)
    monkeypatch.setattr(fitting, "CHECKPOINT_STEPS", 3)
    done = []

    def train():
        network = fitting.fit(
            new_network(),
            lambda rng: draw(rng, views, Photos()),
            5,
            0,
            tmp_path / "run.pt",
            lambda step, _: done.append(step),
        )
        return network.cells.weight.detach().numpy()

    assert train() == pytest.approx(train(), abs=1e-6)
    assert done == [1, 2, 3, 4, 5, 4, 5]


def test_real_photos_load(data):
    photos = load_photos(data / "stems")
    assert len(photos.masked) > 250
    assert len(photos.forests) == 161
