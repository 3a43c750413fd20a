"""Fits the network that finds a stem's edges, on rendered stereo pairs: `python -m stemline.training.edges --help`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import cv2
import numpy as np
import torch
import typer
from numpy.random import Generator
from torch import nn

from stemline.core.pose import Pose
from stemline.core.rig import Pinhole
from stemline.forest.edge_scores import CUES, HIDDEN, REACH, Weights, cues_of
from stemline.forest.edges import FEWEST_BANDS, LEAST_DISPARITY_PX, OUTLINE, THINNEST_PX
from stemline.forest.stem_filter import across_px
from stemline.forest.strips import (
    BAND_HEIGHTS_M,
    BANDS,
    HALF_WIDTH_CELLS,
    TAPER_PER_M,
    clear_bands,
    strips_of,
)
from stemline.motion.keyframe import NO_MASK
from stemline.simulate.camera import expose, render
from stemline.simulate.scene import Scene
from stemline.stereo.matching import disparity, disparity_range
from stemline.training.photos import Photos, load_photos
from stemline.training.renders import wood

SIZE = (640, 448)
STREAM = 7927  # keeps these stands apart from the detector's and from the walks of `stemline simulate`
FURTHEST_M = 14.0
GUESSES = 2  # of where each stem is
GAPS = int(1.5 * HALF_WIDTH_CELLS + 5)
BATCH = 64
HEIGHTS_M = np.linspace(0.1, 4, 30)[None]


class Example(NamedTuple):
    cues: np.ndarray  # (CUES, 2, BANDS, GAPS + 2 REACH)
    gaps: int
    edges: np.ndarray  # (2, BANDS): the true gap; NaN in a band that is not clear


def examples_of(stands: int, photos: Photos, seed: int) -> Iterator[Example]:
    for index in range(stands):
        rng = np.random.default_rng([STREAM, seed, index])
        scene, poses = wood(rng, photos)
        for pose in poses:
            yield from _examples_in(rng, scene, pose)


def _examples_in(rng: Generator, scene: Scene, pose: Pose) -> Iterator[Example]:
    focal_px, baseline_m = np.exp(rng.triangular(np.log([350, 0.06]), np.log([520, 0.12]), np.log([1500, 0.35])))
    pinhole = Pinhole(focal_px, (SIZE[0] - 1) / 2, (SIZE[1] - 1) / 2, baseline_m)
    crook_px = np.interp(np.arange(SIZE[1]), np.linspace(0, SIZE[1], 14), rng.normal(0, rng.choice([0, 0, 1.5]), 14))
    left, right = _shoot(rng, scene, pose, pinhole, crook_px)
    images = (left, right, disparity(left, right, disparity_range(pinhole, 1.25)))
    points = pose.inverse() @ scene.stems.breast_point_m()
    depths, widths_px = points[:, 2], scene.stems.dbh_m * focal_px / points[:, 2]
    near = (depths > 0.5 + scene.stems.dbh_m) & (depths < min(FURTHEST_M, focal_px * baseline_m / LEAST_DISPARITY_PX))
    for row in np.repeat(np.flatnonzero(near & (widths_px > THINNEST_PX)), GUESSES):
        stem, clear = scene.stems[np.array([row])], np.zeros(BANDS, bool)
        axis = pose.inverse() @ stem.axis_m(HEIGHTS_M)[0]
        outline = _guess(rng, points[row], axis[14] - axis[4], float(stem.dbh_m[0]) / 2)
        _, shift = clear_bands(images[2], NO_MASK, pinhole, outline, clear)
        if clear.sum() < FEWEST_BANDS:
            continue
        strips, pitch = strips_of(images, pinhole, outline, shift, clear)
        cues = cues_of(strips, _half_widths_px(outline["point"], outline["radius"], pinhole) / pitch, clear)
        x, y, _ = pinhole.project(axis)
        x, half = (
            x + np.interp(y, np.arange(SIZE[1]), crook_px),
            _half_widths_px(axis, stem.diameter_m(HEIGHTS_M)[0] / 2, pinhole),
        )
        band_points = outline["point"] + BAND_HEIGHTS_M[:, None] * outline["direction"]
        band_x, band_y, _ = pinhole.project(band_points)
        cell_px = pitch * outline["point"][2] / band_points[:, 2] * (1 - TAPER_PER_M * BAND_HEIGHTS_M)
        edges = np.array([side * (np.interp(-band_y, -y, x + side * half) - band_x) / cell_px for side in (-1, 1)])
        gaps = cues.shape[3] - 2 * REACH
        padded = np.pad(cues, [(0, 0)] * 3 + [(0, GAPS - gaps)]).astype(np.float16)
        yield Example(padded, gaps, np.where(clear & (edges > 0) & (edges < gaps - 1), edges, np.nan))


def _half_widths_px(points: np.ndarray, radii: np.ndarray, pinhole: Pinhole) -> np.ndarray:
    return across_px.py_func(points.T, radii, pinhole)  # type: ignore[attr-defined]


def _shoot(rng: Generator, scene: Scene, pose: Pose, pinhole: Pinhole, crook_px: np.ndarray) -> list[np.ndarray]:
    """Both pictures as cameras of any quality give them. Pushing each row sideways makes the stems crooked."""
    blur, smear_px = rng.choice([0.01, 0.01, rng.uniform(0.3, 1.3)]), rng.choice([1, 1, 1, 3])
    gain, noise_sd, gamma, quality = (
        rng.lognormal(0, 0.3),
        rng.uniform(0.5, 5),
        rng.uniform(0.7, 1.2),
        rng.integers(70, 99),
    )
    rows, columns = np.indices(SIZE[::-1], np.float32)
    images = []
    for side in (0, 1):
        camera = pose @ Pose(np.eye(3), np.array([side * pinhole.baseline_m, 0, 0]))
        light = render(scene, camera, pinhole.focal_px, SIZE).radiance
        places = (columns - crook_px[:, None].astype(np.float32), rows + side * float(rng.normal(0, 0.1)))
        light = cv2.remap(light, *places, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        light = cv2.blur(cv2.GaussianBlur(light, (7, 7), blur), (int(smear_px), 1))
        light = 128 * (np.maximum(light, 0) / 128) ** np.float32(gamma)
        image = expose(rng, light, gain * rng.lognormal(0, 0.04), noise_sd)
        stored = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(quality)])[1]
        images.append(np.asarray(cv2.imdecode(stored, cv2.IMREAD_GRAYSCALE)))
    return images


def _guess(rng: Generator, point: np.ndarray, along: np.ndarray, radius: float) -> np.void:
    """About as far off as a survey's map is."""
    outline, errors = np.zeros(1, OUTLINE)[0], rng.standard_t(3, 4).clip(-5, 5)
    along = along / np.linalg.norm(along) + rng.normal(0, 0.008, 3)
    outline["direction"] = along / np.linalg.norm(along)
    beside = np.array([0.1 * errors[0] * radius, 0, 0]) + rng.normal(0, 0.15) * outline["direction"]
    outline["point"] = (point + beside) * (1 + 0.01 * errors[1])
    outline["radius"] = radius * np.exp(0.11 * errors[2] - 0.03)
    return outline


class EdgeNetwork(nn.Module):
    """What `edge_scores` computes."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Conv1d(CUES, HIDDEN, 2 * REACH + 1), nn.Conv1d(HIDDEN, 2, 1)

    def forward(self, cues: torch.Tensor, gaps: torch.Tensor) -> torch.Tensor:
        edge, bark = self.second(self.first(cues.movedim(1, 3).flatten(0, 2)).relu()).unbind(1)
        scores = (edge + bark.cumsum(-1)).reshape(len(cues), 2, BANDS, -1)
        return scores.masked_fill(torch.arange(scores.shape[-1]) >= gaps[:, None, None, None], -1e4).log_softmax(-1)

    def weights(self) -> Weights:
        parts = (self.first.weight, self.first.bias, self.second.weight[..., 0], self.second.bias)
        return Weights(*(part.detach().numpy().copy() for part in parts))


def fit_edges(examples: list[Example], steps: int, seed: int) -> EdgeNetwork:
    """The target shares each true edge between the two gaps beside it, so that the mean of the scores is unbiased."""
    torch.manual_seed(seed)
    cues, gaps, edges = (torch.from_numpy(np.array(column)) for column in zip(*examples, strict=True))
    network = EdgeNetwork()
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=steps, pct_start=0.05)
    for _ in range(steps):
        rows = torch.randint(len(cues), (BATCH,))
        target = (1 - (torch.arange(GAPS) - edges[rows, ..., None].float()).abs()).clamp(min=0).nan_to_num()
        loss = -(network(cues[rows].float(), gaps[rows]) * target).sum() / target.sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network


def train(
    out: Annotated[Path, typer.Option(help="The .npz file to write.")],
    data: Annotated[Path | None, typer.Option(help="The folder of real photos, for bark and floors.")] = None,
    stands: int = 300,
    steps: int = 6000,
    seed: int = 0,
) -> None:
    """Render stands, cut the strips of their stems, and fit the network to the true edges."""
    examples = list(examples_of(stands, load_photos(data, None) if data else Photos(), seed))
    np.savez(out, **fit_edges(examples, steps, seed).weights()._asdict())


if __name__ == "__main__":
    typer.run(train)
