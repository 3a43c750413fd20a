"""Where the heavy work can run."""

from stemline.core.errors import InputError


def wants_gpu(device: str) -> bool:
    if device not in ("cpu", "cuda"):
        raise InputError(f"device must be cpu or cuda, not {device!r}. CUDA_VISIBLE_DEVICES chooses among GPUs.")
    return device == "cuda"
