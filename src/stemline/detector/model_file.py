"""A model is one ONNX file, which says in its metadata how it is to be run."""

import re
from contextlib import redirect_stdout
from importlib.resources import files
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal

import onnxruntime
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from stemline.core.devices import gpu_libraries_missing, gpu_unusable
from stemline.core.errors import InputError

FORMAT_KEY, DESCRIPTION_KEY, TRAINING_KEY = "stemline_format", "stemline_model", "stemline_training"
FORMAT_VERSION = 2
LARGEST_MB = 500
CUDA = "CUDAExecutionProvider"
MEND = "Give a file that `stemline train` wrote."

Side = Annotated[int, Field(ge=32, le=4096, multiple_of=32)]
ModelSource = bytes | str | PathLike[str] | None


class Description(BaseModel):
    """The defaults describe format 1, which had none. docs/formats.md explains the fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    arch: Literal["stemline", "darknet19"] = "stemline"
    classes: tuple[str, ...] = Field(default=("stem",), min_length=1)
    short_side_px: Side = 384
    input_size: tuple[Side, Side] | None = None
    darkest_mean: float = Field(default=0, ge=0, lt=1)
    anchor: tuple[float, float] = (0, 0)
    box_margin: float = Field(default=0.5, ge=0, le=3)
    bark_tile_size: tuple[Side, Side] | None = None


def read_model(source: ModelSource) -> tuple[bytes, str]:
    """The file's bytes, and what to call it. None is the shipped model."""
    if source is None:
        return (files("stemline.detector") / "stems.onnx").read_bytes(), "The shipped model"
    if isinstance(source, bytes):
        return source, "The model"
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{path} {'is a folder' if path.exists() else 'does not exist'}. {MEND}")
    if path.stat().st_size > LARGEST_MB * 2**20:
        raise InputError(f"{path} is over {LARGEST_MB} MB, so it is not a stemline model. {MEND}")
    return path.read_bytes(), str(path)


def open_model(model: bytes, name: str, threads: int) -> tuple[onnxruntime.InferenceSession, Description]:
    if FORMAT_KEY.encode() not in model:
        raise InputError(f"{name} is not a stemline model, or is cut short. {MEND}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to others between runs
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        metadata = session.get_modelmeta().custom_metadata_map
        version = int(metadata[FORMAT_KEY])
    except Exception:  # ONNX Runtime's errors share no other base
        raise InputError(f"{name} is damaged, or is not a stemline model. {MEND}") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{name} has format {version}; this stemline reads up to {FORMAT_VERSION}. Upgrade stemline.")
    try:
        description = Description.model_validate_json(metadata.get(DESCRIPTION_KEY, "{}"))
    except ValidationError:
        raise InputError(f"{name} has a damaged description. {MEND}") from None
    has_bark = description.bark_tile_size is not None
    ends = [end.name for end in (*session.get_inputs(), *session.get_outputs())]
    if ends != (["image", "bark", "cells", "species"] if has_bark else ["image", "cells"]):
        raise InputError(f"{name} lacks the inputs and outputs of a stemline model. {MEND}")
    return session, description


def gpu_session(model: bytes) -> onnxruntime.InferenceSession:
    """For a model that `open_model` has passed. Left to itself, ONNX Runtime would fall back to the CPU."""
    if CUDA not in onnxruntime.get_available_providers():
        raise gpu_libraries_missing()
    with redirect_stdout(StringIO()):  # it prints what it cannot find, and stdout is for results
        onnxruntime.preload_dlls()
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level, options.use_deterministic_compute = 1, 4, True
    # Full precision and no timed search among algorithms: the CPU's stems, and the same ones in every run.
    provider = (CUDA, {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"})
    try:
        session = onnxruntime.InferenceSession(model, options, providers=[provider], enable_fallback=False)
    except Exception as error:
        reason = re.search(r"CUDA failure[^;]*", str(error))
        raise gpu_unusable(reason[0] if reason else error) from None
    if CUDA not in session.get_providers():
        raise gpu_unusable("ONNX Runtime could not load NVIDIA's driver and libraries")
    return session
