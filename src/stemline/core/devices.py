"""Where the heavy work can run."""

from textwrap import shorten

from stemline.core.errors import InputError, MissingExtra


def wants_gpu(device: str) -> bool:
    if device not in ("cpu", "cuda"):
        raise InputError(f"device must be cpu or cuda, not {device!r}. CUDA_VISIBLE_DEVICES chooses among GPUs.")
    return device == "cuda"


def gpu_libraries_missing() -> MissingExtra:
    # The two builds of ONNX Runtime share their files, so the one installed last wins.
    return MissingExtra(
        'The device cuda needs libraries that are not installed. In the stemline folder, run: pip install ".[cuda]" '
        "&& pip install --force-reinstall --no-deps onnxruntime-gpu"
    )


def gpu_unusable(cause: object) -> InputError:
    return InputError(
        f"The device cuda cannot be used: {shorten(str(cause), 300).rstrip('. :')}. Check that nvidia-smi shows a GPU "
        "with free memory and a driver of 580 or later, or give the device cpu."
    )
