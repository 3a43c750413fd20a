"""Average precision, against faster-coco-eval and against the rule for stems.csv."""

import json

import numpy as np
import pytest
from faster_coco_eval import COCO, COCOeval_faster
from label_sets import put


def random_case(rng, folder, classes):
    images, annotations, results = [], [], []
    for image in range(1, 7):
        images.append({"id": image, "file_name": f"{image}.png", "width": 400, "height": 300})
        for _ in range(rng.integers(0, 12)):
            box, category = rng.uniform((0, 0, 20, 60), (280, 90, 60, 150)), int(rng.integers(classes)) + 1
            ids = {"image_id": image, "category_id": category}
            shape = {"bbox": box.tolist(), "area": box[2] * box[3], "iscrowd": int(rng.random() < 0.1)}
            annotations.append(ids | shape | {"id": len(annotations) + 1})
            for _ in range(rng.integers(0, 3)):
                said = ids | ({"category_id": 1} if rng.random() < 0.2 else {})
                results.append(said | {"bbox": (box + rng.uniform(-9, 9, 4)).tolist(), "score": round(rng.random(), 2)})
    categories = [{"id": number + 1, "name": f"kind {number}"} for number in range(classes)]
    truth = {"images": images, "annotations": annotations, "categories": categories}
    return put(folder / "truth.json", json.dumps(truth)), put(folder / "results.json", json.dumps(results))


@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize("seed", range(6))
def test_ap_agrees_with_faster_coco_eval(seed, classes, stemline, tmp_path):
    truth, results = random_case(np.random.default_rng(seed), tmp_path, classes)
    ours = json.loads(stemline("score", results, truth, "--json", "--out", "curves")[1])
    labels = COCO(str(truth))
    peer = COCOeval_faster(labels, labels.loadRes(str(results)), "bbox")
    peer.params.iouThrs = np.linspace(0.5, 0.75, 6)
    peer.evaluate()
    peer.accumulate()
    precision = peer.eval["precision"][..., 0, -1]
    assert 0.05 < precision.mean() < 0.9
    if classes == 1:
        assert [ours[f"ap{least}"] for least in range(50, 80, 5)] == pytest.approx(precision.mean(axis=(1, 2)))
        curves = np.loadtxt(tmp_path / "curves/precision-recall.csv", delimiter=",", skiprows=1)
        assert curves[:, 1:] == pytest.approx(precision[..., 0].T, abs=6e-4)
    else:
        assert (ours["species_ap50"], ours["species_ap_mean"]) == pytest.approx((precision[0].mean(), precision.mean()))


def test_stems_csv_excuses_thin_boxes_and_those_on_ignored_stems(stemline, tmp_path):
    put(tmp_path / "set/images/a.png", np.zeros((100, 400), np.uint8))
    rows = ("image,base_x,base_y,top_x,top_y,width_px,ignore", "a.png,50,90,50,0,20,0", "a.png,200,90,200,0,20,1")
    put(tmp_path / "set/stems.csv", "\n".join(rows))
    boxes = {0.9: [100, 0, 119, 90], 0.8: [195, 0, 235, 90], 0.7: [300, 0, 340, 90], 0.6: [30, 0, 70, 90]}
    stems = [{"xyxy": box, "confidence": confidence} for confidence, box in boxes.items()]
    put(tmp_path / "found.jsonl", json.dumps({"image": "elsewhere/a.png", "stems": stems}))
    assert json.loads(stemline("score", "found.jsonl", "set", "--json")[1])["ap_mean"] == 0.5


def test_a_photo_without_a_result_is_named(stemline, tmp_path):
    truth, _ = random_case(np.random.default_rng(0), tmp_path, 1)
    put(tmp_path / "found.jsonl", json.dumps({"image": "1.png", "stems": []}))
    code, _, error = stemline("score", "found.jsonl", truth)
    assert code == 1
    assert "2.png" in error
