"""`stemline train` on 200 photos of one eucalyptus plantation, scored in another. Needs PyTorch."""

import csv
import json
import shutil
import time
from importlib.resources import files

from common import DATA, WORK, fresh, stemline, table

SOURCE = DATA / "stems/eucalyptus"


def copy_group(group, count=None):
    folder = fresh(WORK / f"eucalyptus-{group}")
    with (SOURCE / "index.csv").open() as file:
        names = [row["name"] for row in csv.DictReader(file) if row["group"] == group]
    for name in names[:count]:
        shutil.copy(SOURCE / f"images/{name}.jpg", folder)
        shutil.copy(SOURCE / f"labels/{name}.txt", folder)
    return folder


def main():
    train, test, tuned = copy_group("A", 200), copy_group("B"), WORK / "eucalyptus.onnx"
    started = time.perf_counter()
    stemline("train", train, "--out", tuned, "--overwrite")
    minutes, rows = (time.perf_counter() - started) / 60, []
    for name, model, took in (
        ("shipped", files("stemline.detector") / "stems.onnx", ""),
        ("tuned", tuned, f"{minutes:.1f}"),
    ):
        scores = json.loads(stemline("score", model, test, "--json"))
        rows.append([name, took, f"{scores['recall_at_10']:.3f}"])
    table("Fine-tuning (real photos)", ["model", "minutes", "recall on group B, ten detections an image"], rows)


if __name__ == "__main__":
    main()
