"""One small label set, laid out as each tool exports it."""

import json

import cv2
import numpy as np

SIZE = (200, 100)
CLASSES = ["oak", "Scots pine"]
BOXES = {"a": [(0, 10, 5, 40, 90), (1, 120, 0, 150, 100)], "b.1": [(1, 60, 20, 80, 70)], "c": []}  # class, xyxy


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = cv2.imencode(path.suffix, content)[1].tobytes()
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def photos(folder):
    for name in BOXES:
        put(folder / f"{name}.jpg", np.full((*SIZE[::-1], 3), 90, np.uint8))


def yolo(folder, end="\n"):
    for name, boxes in BOXES.items():
        rows = (f"{n} {(a + c) / 400} {(b + d) / 200} {(c - a) / 200} {(d - b) / 100}{end}" for n, a, b, c, d in boxes)
        put(folder / f"{name}.txt", "".join(rows))


def coco(path, prefix="", first_id=1, extra_categories=()):
    images = [
        {"id": n, "file_name": f"{prefix}{name}.jpg", "width": 200, "height": 100} for n, name in enumerate(BOXES)
    ]
    annotations = [
        {"image_id": image, "category_id": n + first_id, "bbox": [a, b, c - a, d - b], "segmentation": [], "iscrowd": 0}
        for image, boxes in enumerate(BOXES.values())
        for n, a, b, c, d in boxes
    ]
    categories = [*extra_categories, *({"id": n, "name": name} for n, name in enumerate(CLASSES, first_id))]
    put(path, json.dumps({"images": images, "categories": categories, "annotations": annotations}, indent=1))


def voc(folder, source="", shift=(1, 1, 0, 0), number="{}"):
    for name, boxes in BOXES.items():
        objects = ""
        for n, *box in boxes:
            sides = zip(("xmin", "ymin", "xmax", "ymax"), np.add(box, shift), strict=True)
            corners = "".join(f"<{side}>{number.format(value)}</{side}>" for side, value in sides)
            objects += f"<object><name>{CLASSES[n]}</name><bndbox>{corners}</bndbox></object>\n"
        head = f"<filename>{name}.jpg</filename>{source}<size><width>200</width><height>100</height></size>"
        put(folder / f"{name}.xml", f"<annotation>\n{head}\n{objects}</annotation>")


def roboflow_yolo(root):
    photos(root / "train/images")
    yolo(root / "train/labels")
    put(root / "data.yaml", f"train: ../train/images\nnc: 2\nnames: {CLASSES}\n")
    put(root / "README.roboflow.txt", "Exported today\n")


def roboflow_darknet(root):
    photos(root / "train")
    yolo(root / "train")
    put(root / "train/_darknet.labels", "\n".join(CLASSES))


def roboflow_coco(root):
    photos(root / "train")
    coco(root / "train/_annotations.coco.json", extra_categories=[{"id": 0, "name": "trees"}])


def roboflow_voc(root):
    photos(root / "train")
    voc(root / "train", "<source><database>roboflow.com</database></source>", shift=1)


def cvat_yolo(root):
    photos(root / "obj_train_data")
    yolo(root / "obj_train_data")
    put(root / "obj.names", "\n".join(CLASSES) + "\n")
    put(root / "train.txt", "".join(f"data/obj_train_data/{name}.jpg\n" for name in BOXES))


def cvat_ultralytics(root):
    photos(root / "images/train")
    yolo(root / "labels/train")
    put(root / "data.yaml", "path: ./\ntrain: train.txt\nnames:\n  0: oak\n  1: Scots pine\n")


def cvat_coco(root):
    photos(root / "images/default")
    coco(root / "annotations/instances_default.json")


def cvat_voc(root):
    photos(root / "JPEGImages")
    voc(root / "Annotations", shift=0, number="{:.1f}")
    put(root / "ImageSets/Main/default.txt", "\n".join(BOXES))
    put(root / "labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\noak:128,0,0::\n")


def label_studio_yolo(root):
    photos(root / "images")
    yolo(root / "labels")
    put(root / "classes.txt", "\n".join(CLASSES) + "\n")
    put(root / "notes.json", '{"categories": [], "info": {}}')


def label_studio_coco(root):
    photos(root / "images")
    coco(root / "result.json", prefix="..\\..\\media\\upload\\1\\", first_id=0)


def label_studio_voc(root):
    photos(root / "images")
    voc(root / "Annotations", "<owner><name>Label Studio</name></owner>", shift=0)


def plain_voc(root):
    photos(root)
    voc(root)


def typed_on_windows(root):
    photos(root / "Images")
    yolo(root / "Labels", end=" \r\n\r\n")
    put(root / "classes.txt", "\ufeff" + "\r\n".join(CLASSES) + "\r\n")
    put(root / "__MACOSX/Labels/._a.txt", b"\0\5\x16\7")


EXPORTS = [
    *(roboflow_yolo, roboflow_darknet, roboflow_coco, roboflow_voc, cvat_yolo, cvat_ultralytics, cvat_coco, cvat_voc),
    *(label_studio_yolo, label_studio_coco, label_studio_voc, plain_voc, typed_on_windows),
]
