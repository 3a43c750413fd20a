"""Runs the stem network."""

import hashlib
from importlib.resources import files
from typing import Protocol

import numpy as np
import onnxruntime

from stemline.core.boxes import Detections
from stemline.core.compute import core_count
from stemline.core.errors import InputError
from stemline.core.frame import check_image, size_of
from stemline.detector.decode import contrasts, decode
from stemline.detector.layout import network_input

FAINTEST_CONTRAST = 2.0  # grey levels; the network can take a blank frame for a dark stem that fills it


class Detector(Protocol):
    """Anything that finds things in a uint8 BGR or grey image."""

    def detect(self, image: np.ndarray) -> Detections: ...


class StemDetector:
    """Finds stems in a colour or grey image of any shape. `model` is an ONNX file's bytes; the default is shipped."""

    def __init__(self, min_confidence: float = 0.5, *, threads: int | None = None, model: bytes | None = None) -> None:
        if not 0 <= min_confidence <= 1:
            raise InputError(f"min_confidence must be from 0 to 1, not {min_confidence}.")
        self.min_confidence = min_confidence
        model = model or (files("stemline.detector") / "stems.onnx").read_bytes()
        self.model_sha256 = hashlib.sha256(model).hexdigest()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or core_count()
        options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to others between runs
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def detect(self, image: np.ndarray) -> Detections:
        """Most confident first."""
        check_image(image)
        pixels = network_input(image)
        stems = decode(self._session.run(None, {"image": pixels[None]})[0][0])
        stems = stems[(stems[:, 0] >= self.min_confidence) & (contrasts(stems, pixels) >= FAINTEST_CONTRAST)]
        stems = stems[np.argsort(-stems[:, 0], kind="stable")]
        scale = np.divide(size_of(image), size_of(pixels))
        axes = (stems[:, 2:].reshape(-1, 2, 2) + 0.5) * scale - [0.5, 0]
        return Detections.from_stems(axes, stems[:, 1] * scale[0], stems[:, 0], size_of(image))
