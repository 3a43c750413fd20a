"""Average precision from two COCO files, beside faster-coco-eval."""

import json

import numpy as np
from common import WORK, fresh, race, table
from faster_coco_eval import COCO, COCOeval_faster

from stemline.jobs.detection_scores import score_detections


def write_files(count):
    """Ten stems and twenty detections an image."""
    rng, folder = np.random.default_rng(count), fresh(WORK / "scoring")
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(count)]
    boxes = rng.uniform((0, 0, 20, 100), (560, 80, 80, 400), (10 * count, 4)).round(1)
    stems = [
        {"id": n + 1, "image_id": n // 10, "category_id": 1, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}
        for n, box in enumerate(boxes.tolist())
    ]
    found = (np.repeat(boxes, 2, axis=0) + rng.uniform(-10, 10, (20 * count, 4))).round(1).tolist()
    results = [
        {"image_id": n // 20, "category_id": 1, "bbox": box, "score": rng.random()} for n, box in enumerate(found)
    ]
    truth = {"images": images, "annotations": stems, "categories": [{"id": 1, "name": "stem"}]}
    for name, content in (("results.json", results), ("truth.json", truth)):
        (folder / name).write_text(json.dumps(content))
    return folder / "results.json", folder / "truth.json"


def peer(results, truth):
    labels = COCO(str(truth))
    scorer = COCOeval_faster(labels, labels.loadRes(str(results)), "bbox")
    scorer.params.iouThrs, scorer.params.maxDets = np.linspace(0.5, 0.75, 6), [100]
    scorer.params.areaRng, scorer.params.areaRngLbl = [[0, 1e10]], ["all"]
    scorer.evaluate()
    scorer.accumulate()
    return scorer.eval["precision"].mean()


def main():
    rows = []
    for count in (100, 5000):
        files = write_files(count)
        runs = [
            lambda files=files: score_detections(*files, None, False)[0]["ap_mean"],
            lambda files=files: peer(*files),
        ]
        ours, theirs = 1e3 * race(runs, rounds=3)
        rows.append(
            [count, f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.1f}", f"{abs(runs[0]() - runs[1]()):.0e}"]
        )
    table("Scoring (random boxes)", ["images", "ms", "faster-coco-eval ms", "speed-up", "AP differs by"], rows)


if __name__ == "__main__":
    main()
