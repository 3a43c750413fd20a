"""The other two followers that Luan et al. compare with, OCT and CF2. CF2 needs PyTorch.

docs/papers.md says where they differ from the originals.
"""

import math
from functools import cache

import cv2
import numpy as np
from common import DATA, table
from scipy import fft

from stemline.filters.follower import METHODS
from stemline.filters.kernelised import LABEL_SD, KcfFollower
from stemline.filters.labels import label_spectrum
from stemline.filters.method import FLAT
from stemline.filters.solvers import RIDGE
from stemline.filters.windowed import WindowedFollower, hann_window
from stemline.io.otb import read_targets
from stemline.jobs.follow_scores import describe
from stemline.jobs.follow_trials import run_methods


class Oct(KcfFollower):
    """Output constraint transfer (Zhang et al.): peaks are taken as Gaussian, and a low one starts a wider search."""

    PULL = 4 * RIDGE * 1000  # 4 lambda s
    FIRST_PEAKS, OUTLIER_SDS = 5, 1.6
    RINGS, SPOKES = 5, 16

    def _start(self):
        super()._start()
        self._peaks = []

    def _find(self, image):
        place, peak, state = super()._find(image)
        peaks = self._peaks
        is_outlier = len(peaks) >= self.FIRST_PEAKS and peak < np.mean(peaks) - self.OUTLIER_SDS * np.std(peaks, ddof=1)
        peaks.append(peak)
        if is_outlier:
            for start in self._search_places(peak):
                if self._look(image, start) and (found := self._peak(self._respond(), start))[1] > peak:
                    place, peak = found
        return place, peak, state

    def _search_places(self, peak):
        x, y, width, height, _ = self._place
        reach_px = 0.8 * math.sqrt(0.025 / max(peak, 0.01) * height**2 + 0.25 * width**2)
        for ring in range(1, self.RINGS + 1):
            for spoke in range(self.SPOKES):
                step = reach_px * ring / self.RINGS * np.exp(2j * np.pi * (spoke + ring % 2 / 2) / self.SPOKES)
                yield self._place._replace(x=x + step.real, y=y + step.imag)

    def _next_alpha(self, own_kernel):
        """The constraint, carried over to the filter, is a pull toward the last one."""
        return (self._label + self.PULL * self._alpha) / (own_kernel + RIDGE + self.PULL)


class Cf2(WindowedFollower):
    """Hierarchical convolutional features (Ma et al.): the summed responses of linear filters on three layers."""

    NETWORK, INPUT_PX, CELLS = "resnet18.tv_in1k", 112, 28
    LAYER_WEIGHTS = (0.25, 0.5, 1.0)  # at strides 4, 8 and 16
    LEARNING_RATE = 0.01

    def __init__(self, image, box):
        is_large = box.width * box.height > 0.05 * image.shape[0] * image.shape[1]
        window_boxes = (2.8, 1.4) if box.height > 2 * box.width else (2.0, 2.0) if is_large else (2.8, 2.8)
        shape = (self.CELLS, self.CELLS)
        self._taper = hann_window(shape)[..., None]
        self._label = label_spectrum(shape, (LABEL_SD * self.CELLS) ** 2 / math.prod(window_boxes))
        super().__init__(image, box, window_boxes)

    def _look(self, image, place):
        size = (self.INPUT_PX, self.INPUT_PX)
        patch = self._cut(image, place, size, size)
        layers = network(self.NETWORK)(patch, self.CELLS)
        self._samples = [fft.rfft2(layer * self._taper, axes=(0, 1)) for layer in layers]
        return cv2.meanStdDev(patch)[1].max() >= FLAT

    def _start(self):
        self._models, self._alphas = self._samples, [self._alpha_of(sample) for sample in self._samples]

    def _respond(self):
        layers = zip(self._samples, self._models, self._alphas, strict=True)
        responses = np.array([fft.irfft2(alpha * np.vecdot(model, sample)) for sample, model, alpha in layers])
        return np.average(responses / responses.max(axis=(1, 2), keepdims=True), 0, self.LAYER_WEIGHTS)

    def _learn(self):
        for sample, model, alpha in zip(self._samples, self._models, self._alphas, strict=True):
            alpha += self.LEARNING_RATE * (self._alpha_of(sample) - alpha)
            model += self.LEARNING_RATE * (sample - model)

    def _alpha_of(self, sample):
        return self._label / (np.vecdot(sample, sample).real / (self.CELLS**2 * sample.shape[2]) + RIDGE)


@cache
def network(name):
    """A function from a BGR patch to three layers, each enlarged to (side, side, channels)."""
    import timm
    import torch

    torch.set_num_threads(1)  # each core has a video of its own
    model = timm.create_model(name, pretrained=True, features_only=True, out_indices=(1, 2, 3))
    model = model.eval().to(memory_format=torch.channels_last)
    mean, sd = (np.float32(model.pretrained_cfg[key]) * 255 for key in ("mean", "std"))

    @torch.inference_mode()
    def layers_of(patch, side):
        layers = model(torch.from_numpy((patch[None, ..., ::-1] - mean) / sd).permute(0, 3, 1, 2))
        enlarged = (torch.nn.functional.interpolate(layer, side, mode="bilinear") for layer in layers)
        return [layer[0].permute(1, 2, 0).numpy() for layer in enlarged]

    return layers_of


def main(folder=DATA / "follow"):
    METHODS.update(oct=lambda image, box, _: Oct(image, box), cf2=lambda image, box, _: Cf2(image, box))
    targets = read_targets(folder)
    figures = {}
    for method in ("oct", "cf2"):  # apart, or the network would empty the caches before each of OCT's frames
        figures |= describe(run_methods(targets, [method], "dijkstra", print, lambda: True))
    table(
        f"The paper's baselines on {len(targets)} real videos",
        ["method", "precision", "AUC", "frames/s"],
        [
            [name, f"{one['precision']:.3f}", f"{one['auc']:.3f}", f"{one['frames_per_s']:.0f}"]
            for name, one in figures.items()
        ],
    )


if __name__ == "__main__":
    main()
