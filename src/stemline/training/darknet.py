"""The paper's detector: the network of Table 1, the loss of Eq. 1, and the training of section 2.1.2."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torchvision.ops import box_convert, box_iou

from stemline.detector.darknet import STAGES
from stemline.detector.layout import STRIDE_PX
from stemline.training.fit import Course

COORDINATE_SCALE, OBJECT_SCALE, NO_OBJECT_SCALE = 5.0, 1.0, 0.25
EPOCHS, BATCH, CYCLES = 200, 64, 5
RATES = ((10, 1e-4), (20, 1e-3), (180, 1e-2), (190, 1e-3), (200, 1e-4))  # until which epoch
STEEPEST = 0.15  # of the loss in one output; without a limit the paper's rates diverge
AT_ONCE = 16  # images; a whole batch would take 10 GB


class Darknet19(nn.Module):
    """(B, H, W, 3) uint8 BGR in; (B, 5, H / 32, W / 32) of c, x, y, w and h out."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels = 3
        for stage in STAGES:
            layers += [nn.MaxPool2d(2)] if layers else []
            for turn, filters in enumerate(stage):
                size = 1 if turn % 2 else 3
                layers += [nn.Conv2d(channels, filters, size, padding=size // 2, bias=False)]
                layers += [nn.BatchNorm2d(filters), nn.LeakyReLU(0.1, inplace=True)]
                channels = filters
        self.layers = nn.Sequential(*layers, nn.Conv2d(channels, 5, 1))
        nn.init.zeros_(self.layers[-1].weight)  # every box starts as the anchor
        nn.init.constant_(self.layers[-3].weight, 0.3)  # and moves gently, since its size is an exponential

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images.permute(0, 3, 1, 2).float() * (1 / 255))


def mean_box(boxes: Sequence[np.ndarray]) -> tuple[float, float]:
    """The one anchor. Boxes are rows of centre x, centre y, width and height, in shares of their image."""
    width, height = np.concatenate(boxes)[:, 2:].mean(axis=0).tolist()
    return width, height


def grid_targets(boxes: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """(5, m, n): whether a box's centre is in the cell, then the box in cells. Of two in one cell, the larger stays."""
    targets = np.zeros((5, rows, columns), np.float32)
    for box in boxes[np.argsort(boxes[:, 2] * boxes[:, 3])] * [columns, rows, columns, rows]:
        targets[:, min(int(box[1]), rows - 1), min(int(box[0]), columns - 1)] = [1, *box]
    return targets


def grid_loss(cells: Tensor, targets: Tensor, anchor: tuple[float, float]) -> Tensor:
    """Eq. 1, as a mean over the images."""
    image, row, column = targets[:, 0].nonzero(as_tuple=True)
    said, true = cells[image, :, row, column], targets[image, 1:, row, column]
    centres = said[:, 1:3].sigmoid() + torch.stack([column, row], dim=1)
    sides = said.new_tensor([cells.shape[3] * anchor[0], cells.shape[2] * anchor[1]]) * said[:, 3:].exp()
    boxes = torch.cat([centres, sides], dim=1)
    overlap = box_iou(*(box_convert(part, "cxcywh", "xyxy") for part in (boxes.detach(), true))).diagonal()
    return (
        COORDINATE_SCALE * (true - boxes).square().sum()
        + OBJECT_SCALE * (overlap - said[:, 0].sigmoid()).square().sum()
        + NO_OBJECT_SCALE * (cells[:, 0].sigmoid().square() * (1 - targets[:, 0])).sum()
    ) / len(cells)


def augment(rng: Generator, image: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Colour, brightness and contrast by U(0.5, 1.5), and a mirror, each with a chance of one half."""
    colour, brightness, contrast = np.where(rng.random(3) < 0.5, rng.uniform(0.5, 1.5, 3), 1).tolist()
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)[..., None].astype(np.float32)
    pixels = brightness * (grey.mean() + contrast * (grey + colour * (image - grey) - grey.mean()))
    image = np.rint(pixels.clip(0, 255)).astype(np.uint8)
    return (image[:, ::-1], boxes * [-1, 1, 1, 1] + [1, 0, 0, 0]) if rng.random() < 0.5 else (image, boxes)


def learning_rate(share_done: float) -> float:
    """The paper's schedule, stretched to any number of epochs."""
    return next(rate for until, rate in RATES if share_done < until / EPOCHS)


def darknet_course(
    network: Darknet19,
    images: Sequence[np.ndarray],
    boxes: Sequence[np.ndarray],
    anchor: tuple[float, float],
    epochs: int,
    seed: int,
) -> Course:
    """`images` have the network's size. An epoch goes through the same five augmented copies of each."""
    copies = CYCLES * len(images)
    steps_an_epoch = math.ceil(copies / BATCH)
    rows, columns = (side // STRIDE_PX for side in images[0].shape[:2])

    def batch(step: int) -> tuple[np.ndarray, np.ndarray]:
        epoch, part = divmod(step, steps_an_epoch)
        chosen = np.resize(
            np.random.default_rng([seed, 0, epoch]).permutation(copies), (steps_an_epoch, min(BATCH, copies))
        )
        samples = [
            augment(np.random.default_rng([seed, 1, copy]), images[copy // CYCLES], boxes[copy // CYCLES])
            for copy in chosen[part]
        ]
        return np.stack([image for image, _ in samples]), np.stack([grid_targets(b, rows, columns) for _, b in samples])

    def loss(cells: Tensor, targets: Tensor) -> Tensor:
        cells.register_hook(lambda slope: slope.clamp(-STEEPEST / len(slope), STEEPEST / len(slope)))
        return grid_loss(cells, targets, anchor)

    return Course(
        network,
        torch.optim.SGD(network.parameters(), momentum=0.9, weight_decay=5e-4),
        epochs * steps_an_epoch,
        batch,
        loss,
        lambda step: learning_rate(step // steps_an_epoch / epochs),
        averaged_share=0,
        at_once=AT_ONCE,
        longest_gradient=math.inf,
    )
