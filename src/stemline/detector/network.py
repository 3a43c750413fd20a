"""Runs a model."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from stemline.core.boxes import Detections, stem_boxes
from stemline.core.cores import core_count
from stemline.core.devices import wants_gpu
from stemline.core.errors import InputError
from stemline.core.frame import check_image, size_of
from stemline.detector import layout
from stemline.detector.bark import THINNEST_PX, TILE_HEIGHTS, bark_tiles
from stemline.detector.darknet import decode_grid
from stemline.detector.decode import contrasts, decode
from stemline.detector.model_file import ModelSource, gpu_session, open_model, read_model
from stemline.detector.species import species_name

FAINTEST_CONTRAST = 2.0  # grey levels; the network can take a blank frame for a dark stem that fills it
ALONG = np.linspace(0, 1, 24)[:, None]
MOST_BUILT = 0.5
NOTHING = np.zeros((1, 32, 32, 3), np.uint8)  # ONNX Runtime runs both of a file's networks, wanted or not


class Detector(Protocol):
    """Anything that finds things in a uint8 BGR or grey image."""

    def detect(self, image: np.ndarray) -> Detections: ...


class Findings(NamedTuple):
    """`artificial` is a coarse map of the image: True where it shows a person or something built."""

    stems: Detections
    artificial: np.ndarray | None = None

    def built_shares(self, axis_px: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """How much of each axis, in an image of `size`, lies on what is artificial."""
        if self.artificial is None:
            return np.zeros(len(axis_px))
        grid = np.array(size_of(self.artificial))
        points = (axis_px[:, :1] + ALONG * (axis_px[:, 1:] - axis_px[:, :1])) * (grid / size)
        cells = np.minimum(np.maximum(points, 0), grid - 1).astype(int)
        return self.artificial[cells[..., 1], cells[..., 0]].mean(axis=1)


class StemDetector:
    """Finds stems in a colour or grey image of any shape.

    `model` is a file from `stemline train`, or its bytes; the default is shipped. `input_size` sets the network's
    (width, height), to trade accuracy for speed. `device` is cpu or cuda.
    """

    def __init__(
        self,
        min_confidence: float = 0.5,
        *,
        threads: int | None = None,
        model: ModelSource = None,
        input_size: tuple[int, int] | None = None,
        device: str = "cpu",
    ) -> None:
        if not 0 <= min_confidence <= 1:
            raise InputError(f"min_confidence must be from 0 to 1, not {min_confidence}.")
        if input_size and not all(0 < side <= 4096 and side % layout.STRIDE_PX == 0 for side in input_size):
            raise InputError(f"The sides of input_size must be multiples of 32 up to 4096, not {input_size}.")
        self.min_confidence = min_confidence
        model, name = read_model(model)
        self.model_sha256 = hashlib.sha256(model).hexdigest()
        self._session, self.description = open_model(model, name, threads or core_count())
        if wants_gpu(device):
            self._session = gpu_session(model)
        self._input_size = input_size or self.description.input_size
        self.species = self.description.classes if self.description.bark_tile_size else ()

    def detect(self, image: np.ndarray) -> Detections:
        """Most confident first. If the model has `species`, `class_id` counts in them."""
        return self.examine(image).stems

    def examine(self, image: np.ndarray) -> Findings:
        check_image(image)
        size = size_of(image)
        pixels = layout.scaled(image, self._input_size or layout.input_size(size, self.description.short_side_px))
        cells = self._run("cells", image=layout.brightened(pixels, self.description.darkest_mean)[None])[0]
        if self.description.arch == "darknet19":
            stems, artificial = decode_grid(cells, self.description.anchor, size, self.min_confidence), None
            stems.width_px /= 0.5 + self.description.box_margin
        else:
            stems = self._lines(cells, pixels, size)
            artificial = cells[layout.ARTIFICIAL] > 0 if len(cells) > layout.ARTIFICIAL else None
            stems = stems[Findings(stems, artificial).built_shares(stems.axis_px, size) < MOST_BUILT]
        return Findings(self.name_species(image, stems), artificial)

    def name_species(self, image: np.ndarray, stems: Detections) -> Detections:
        """`stems` with the likeliest species of each. A stem too thin to show its bark gets `class_confidence` 0."""
        if not self.description.bark_tile_size:
            return stems
        stems, wide = stems[:], np.flatnonzero(stems.width_px >= THINNEST_PX)
        stems.class_id[:], stems.class_confidence[:] = 0, 0
        if len(wide):
            size = self.description.bark_tile_size
            tiles = np.array([bark_tiles(image, stems.axis_px[row], stems.width_px[row], size) for row in wide])
            logits = self._run("species", bark=tiles.reshape(-1, *tiles.shape[2:]))
            logits = logits.reshape(len(wide), len(TILE_HEIGHTS), -1).mean(axis=1)
            chances = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
            stems.class_id[wide], stems.class_confidence[wide] = chances.argmax(axis=1), chances.max(axis=1)
        return stems

    def species_of(self, stems: Detections) -> list[str]:
        """Each stem's name, or none at all if the model knows no species."""
        votes = zip(stems.class_id, stems.class_confidence, strict=True)
        return [species_name(self.species, *vote) for vote in votes] if self.species else []

    def _run(self, output: str, **inputs: np.ndarray) -> np.ndarray:
        return self._session.run([output], ({"image": NOTHING, "bark": NOTHING} if self.species else {}) | inputs)[0]

    def _lines(self, cells: np.ndarray, pixels: np.ndarray, size: tuple[int, int]) -> Detections:
        stems = decode(cells)
        stems = stems[(stems[:, 0] >= self.min_confidence) & (contrasts(stems, pixels) >= FAINTEST_CONTRAST)]
        stems = stems[np.argsort(-stems[:, 0], kind="stable")]
        scale = np.divide(size, size_of(pixels))
        axes, widths = (stems[:, 2:].reshape(-1, 2, 2) + 0.5) * scale - [0.5, 0], stems[:, 1] * scale[0]
        boxes = stem_boxes(axes, widths * (0.5 + self.description.box_margin), size)
        return Detections(boxes, stems[:, 0], None, axes, widths)[(boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 1]


def examiner(detector: Detector) -> Callable[[np.ndarray], Findings]:
    """Any `detect` but our own is called as it is, a subclass's too."""
    if isinstance(detector, StemDetector) and type(detector).detect is StemDetector.detect:
        return detector.examine
    return lambda image: Findings(detector.detect(image))


def species_known_to(detector: Detector) -> tuple[str, ...]:
    return tuple(getattr(detector, "species", ()))
