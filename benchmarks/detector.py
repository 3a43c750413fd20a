"""The detector on real forest photos that it never trained on: in other light, and at the sizes of Table 2."""

import cv2
import numpy as np
from common import DATA, race, table

import stemline as sl
from stemline.io.images import read_image
from stemline.io.labels.reading import open_labels
from stemline.jobs.detection_scores import compare, run_model

CHANGES = {
    "as shot": lambda image: image,
    "grey": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY),
    "a quarter as bright": lambda image: image // 4,
    "gamma 2, at 60% brightness": lambda image: (0.6 * 255 * (image / 255) ** 2).astype(np.uint8),
    "blurred 9 px sideways": lambda image: cv2.blur(image, (9, 1)),
    "blurred 15 px sideways": lambda image: cv2.blur(image, (15, 1)),
    "blurred 15 px downward": lambda image: cv2.blur(image, (1, 15)),
}
# Rows and columns, with the paper's AP50 in its own forest.
TABLE_2 = {
    (96, 288): 0.59,
    (128, 352): 0.63,
    (160, 416): 0.79,
    (192, 480): 0.85,
    (224, 544): 0.87,
    (256, 608): 0.89,
    (288, 672): 0.88,
}


def precisions(detector, change=CHANGES["as shot"]):
    """AP at IoU 0.50 to 0.75."""
    with open_labels(DATA / "stems/forest-labelled") as labels:
        results = run_model(detector, labels, lambda path: change(read_image(path)))
    return compare(results, labels)[1].mean(axis=1)


def photo_at(size):
    return cv2.resize(read_image(DATA / "stems/forest-labelled/images/p003.jpg"), size)


def main():
    rows = []
    for name, change in CHANGES.items():
        all_finds, sure = (precisions(sl.StemDetector(least), change) for least in (0.05, 0.5))
        rows.append([name, *(f"{score:.3f}" for score in (all_finds[0], all_finds.mean(), sure[0]))])
    table("Detector (24 real photos, model-labelled)", ["photos", "AP50", "AP50-75", "AP50 at confidence 0.5"], rows)

    image, rows = photo_at((640, 480)), []
    for size, papers in TABLE_2.items():
        scores = precisions(sl.StemDetector(0.05, input_size=size[::-1]))
        detector = sl.StemDetector(input_size=size[::-1])
        (seconds,) = race([lambda detector=detector: detector.detect(image)], rounds=200)
        cells = (f"{score:.2f}" for score in (scores.mean(), *scores, papers))
        rows.append([f"{size[0]}x{size[1]}", f"{1 / seconds:.0f}", *cells])
    table("Table 2", ["input", "frames/s", "mean", *(f"AP{n}" for n in range(50, 80, 5)), "paper's AP50"], rows)


if __name__ == "__main__":
    main()
