"""Where the heavy work can run."""

from textwrap import shorten

from stemline.core.errors import InputError, MissingExtra
from stemline.core.extras import install_command, reinstall_command


def wants_gpu(device: str) -> bool:
    if device not in ("cpu", "cuda"):
        raise InputError(f"device must be cpu or cuda, not {device!r}. CUDA_VISIBLE_DEVICES chooses among GPUs.")
    return device == "cuda"


def gpu_libraries_missing() -> MissingExtra:
    commands = f"{install_command('cuda')} && {reinstall_command('onnxruntime-gpu')}"
    return MissingExtra(f"The device cuda needs libraries that are not installed. Run: {commands}")


def gpu_unusable(cause: object) -> InputError:
    return InputError(
        f"The device cuda cannot be used: {shorten(str(cause), 300).rstrip('. :')}. Check that nvidia-smi shows a GPU "
        "with free memory and a driver of 580 or later, or give the device cpu."
    )
