"""Finding real cars that were never seen, taught from the UIUC training crops. docs/architecture.md has the method.

The peer needs an OpenCV with `HOGDescriptor` and `ml`, and is left out where there is none.
"""

import math
import time
from functools import partial
from unittest import mock

import cv2
import numpy as np
from common import DATA, race, table
from localisation import cars

from stemline.core.boxes import Box
from stemline.core.frame import as_grey
from stemline.filters.solvers import mccf
from stemline.io.images import read_image
from stemline.line.match import SearchSettings
from stemline.line.part import Part

SIZE_PX = (100, 40)
UPRIGHT, ANY_ANGLE = SearchSettings(max_turn_deg=0), SearchSettings()
LOW_SCORE = 0.33  # under the point of equal precision
PEER_WINDOW_PX, PEER_STRIDE_PX, PEER_PADDING_PX, PEER_ANGLES = (96, 40), (4, 4), (16, 8), 24


def crops(kind, count):
    return [as_grey(read_image(DATA / f"parts/cars/TrainImages/{kind}-{number}.png")) for number in range(count)]


def hits(found, scenes):
    """Whether each match is right, the best first, by the set's own rule: one a car, within a quarter of its size."""
    marked = []
    for matches, scene in zip(found, scenes, strict=True):
        left = list(scene.targets_px)
        for x, y, score in matches:
            near = [i for i, car in enumerate(left) if np.hypot(*((car - (x, y)) * 4 / SIZE_PX)) <= 1]
            marked.append((score, bool(near)))
            if near:
                del left[near[0]]
    return np.array([right for _, right in sorted(marked, key=lambda pair: -pair[0])], bool)


def figures(find, scenes):
    """`find` takes an image, and whether to go below its own threshold. It gives rows of x, y and score."""
    count = sum(len(scene.targets_px) for scene in scenes)
    ranked, own = (hits([find(scene.image, low) for scene in scenes], scenes) for low in (True, False))
    return [f"{share:.3f}" for share in (ranked[:count].sum() / count, own.sum() / count, own.mean())]


def taught(positives, negatives, search):
    part = Part.teach(positives, [Box(0, 0, *SIZE_PX)] * len(positives), negatives=negatives, search=search)

    def find(image, low=False):
        matches = part.locate(image, min_score=LOW_SCORE if low else None)
        return [(match.x_px, match.y_px, match.score) for match in matches]

    return find


def taught_by_mccf(positives, negatives, search):
    with mock.patch("stemline.filters.solvers.dbcf", lambda *problem, **_: mccf(*problem)):
        return taught(positives, negatives, search)


def peer(positives, negatives, search):
    """Dalal and Triggs's detector at OpenCV's own cells and blocks, trained on the crops and their mirror images."""
    hog = cv2.HOGDescriptor(PEER_WINDOW_PX, (16, 16), (8, 8), (8, 8), 9)
    views = [view.copy() for image in positives + negatives for view in (image[:, 2:-2], image[:, -3:1:-1])]
    labels = np.repeat([1, -1], [2 * len(positives), 2 * len(negatives)]).astype(np.int32)
    svm = cv2.ml.SVM_create()
    svm.setKernel(cv2.ml.SVM_LINEAR)
    svm.setC(0.1)
    svm.train(np.array([hog.compute(view).ravel() for view in views]), cv2.ml.ROW_SAMPLE, labels)
    # OpenCV's decision function is positive for the lower label.
    hog.setSVMDetector(np.append(-svm.getSupportVectors(), svm.getDecisionFunction(0)[0]).astype(np.float32))
    angles = np.arange(PEER_ANGLES) * 360 / PEER_ANGLES if search.max_turn_deg else [0]

    def find(image, low=False):
        (height, width), boxes, scores = image.shape, [], []
        for angle in angles:
            size = cv2.boundingRect(cv2.boxPoints(((0, 0), (width, height), angle)))[2:] if angle else (width, height)
            turn = cv2.getRotationMatrix2D((0, 0), angle, 1)
            turn[:, 2] = np.divide(size, 2) - turn[:, :2] @ (width / 2, height / 2)
            view = cv2.warpAffine(image, turn, size, borderMode=cv2.BORDER_REPLICATE) if angle else image
            corners, weights = hog.detect(view, -0.5 * low, PEER_STRIDE_PX, PEER_PADDING_PX)
            centres = (np.reshape(corners, (-1, 2)) + np.divide(PEER_WINDOW_PX, 2) - turn[:, 2]) @ turn[:, :2] - 0.5
            for (x, y), weight in zip(centres.tolist(), np.ravel(weights).tolist(), strict=True):
                if 0 <= x < width and 0 <= y < height:
                    boxes.append(((x, y), SIZE_PX, angle))
                    scores.append(weight + 1)
        return [(*boxes[i][0], scores[i]) for i in cv2.dnn.NMSBoxesRotated(boxes, scores, 0, 0.2)]

    return find


def seconds(work):
    """Of one run, for what is too slow to race; and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def main():
    scenes = [scene._replace(image=as_grey(scene.image)) for scene in cars()]
    positives, negatives = crops("pos", 550), crops("neg", 500)
    methods = {
        "ours": partial(taught, positives, negatives),
        "ours, no negatives": partial(taught, positives, []),
        "ours, 20 examples and no negatives": partial(taught, positives[::28], []),
        "ours, with MCCF for DBCF": partial(taught_by_mccf, positives, negatives),
    }
    if hasattr(cv2, "HOGDescriptor"):
        methods["OpenCV's HOG and a linear SVM"] = partial(peer, positives, negatives)
    mosaic = np.block([[scene.image[:72, :100] for scene in scenes[row : row + 40]] for row in range(42)])
    rows, timed = [], {}
    for search, words in ((UPRIGHT, "upright"), (ANY_ANGLE, "any angle")):
        for name, teach in methods.items():
            took_s, find = seconds(partial(teach, search))
            rows.append([name, words, f"{took_s:.1f}", *figures(find, scenes)])
            if "," not in name:
                timed[name, words] = find
    header = [
        "method",
        "search",
        "teaching, s",
        "recall at equal precision",
        "recall at its own threshold",
        "precision there",
    ]
    table(f"Cars: {len(scenes)} real images", header, rows)
    each = race([lambda find=find: [find(scene.image) for scene in scenes] for find in timed.values()], 3)
    large = [seconds(partial(find, mosaic))[0] for find in timed.values()]
    table(
        "Time to find cars",
        ["method", "search", "a test image, ms", f"{math.prod(mosaic.shape) / 1e6:.0f} MP of pieces of them, s"],
        [[*key, f"{1e3 * a / len(scenes):.2f}", f"{b:.2f}"] for key, a, b in zip(timed, each, large, strict=True)],
    )


if __name__ == "__main__":
    main()
