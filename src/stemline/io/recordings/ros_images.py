"""ROS's Image and CompressedImage messages as arrays."""

import re
import struct
from typing import Any

import cv2
import numpy as np

from stemline.core.errors import InputError
from stemline.io.images import check_stated_size, decode_bytes

IMAGE_KINDS = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
DEEP_ENCODINGS = ("mono16", "16uc1", "16sc1", "32fc1", "64fc1")
# OpenCV names a mosaic by its second row, from the second column.
BAYER = {
    "rggb": cv2.COLOR_BayerBG2BGR,
    "bggr": cv2.COLOR_BayerRG2BGR,
    "gbrg": cv2.COLOR_BayerGR2BGR,
    "grbg": cv2.COLOR_BayerGB2BGR,
}
COLOURS = {
    "mono": (1, None),
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    **{f"bayer_{mosaic}": (1, code) for mosaic, code in BAYER.items()},
}
# A sample's type, the samples a pixel, and the conversion to BGR.
ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    **{f"{name}{8 * size}": (f"u{size}", *colour) for name, colour in COLOURS.items() for size in (1, 2)},
    **{f"{8 * size}uc{count}": (f"u{size}", count, None) for size in (1, 2) for count in (1, 3)},
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2BGR_YUY2)),
    "8uc4": ("u1", 4, cv2.COLOR_BGRA2BGR),
    "nv12": ("u1", 1, cv2.COLOR_YUV2BGR_NV12),
    "nv21": ("u1", 1, cv2.COLOR_YUV2BGR_NV21),
    "16sc1": ("i2", 1, None),
    "32fc1": ("f4", 1, None),
    "64fc1": ("f8", 1, None),
}
DEPTH_HEADER = struct.Struct("<iff")  # compressedDepth's: a format, and A and B of depth = A / (value - B)


def encoding_of(message: Any) -> str:
    """Of a compressed image, the one it had before. A bare PNG's is told by its header."""
    if hasattr(message, "encoding"):
        return message.encoding.lower()
    if ";" not in message.format and re.search(rb"(?s)\x89PNG.{20}\x10\x00", message.data[:40].tobytes()):
        return "16uc1"
    return message.format.partition(";")[0].strip().lower()


def unpack(message: Any, name: str) -> np.ndarray:
    """Grey or BGR, as deep as it was sent."""
    try:
        return _raw(message, name) if hasattr(message, "encoding") else _compressed(message, name)
    except (cv2.error, struct.error):
        raise InputError(f"{name} is damaged. Record or copy the bag again.") from None


def _raw(message: Any, name: str) -> np.ndarray:
    if (encoding := encoding_of(message)) not in ENCODINGS:
        raise InputError(
            f"{name} has the encoding {encoding[:40]!r}. Republish it as bgr8, mono8 or, for depth, 16UC1."
        )
    check_stated_size(name, (message.width, message.height))
    kind, channels, conversion = ENCODINGS[encoding]
    sample = np.dtype(kind).newbyteorder(">" if message.is_bigendian else "<")
    rows = message.height * 3 // 2 if encoding.startswith("nv") else message.height
    used = message.width * channels * sample.itemsize
    step = used if len(message.data) == rows * used else message.step  # some drivers state a wrong step
    if not 0 < used <= step or not 0 < rows * step <= len(message.data):
        raise InputError(f"{name} has too few bytes for its size and encoding. Mend the program that sent it.")
    image = message.data[: rows * step].reshape(rows, step)[:, :used].view(sample)
    image = image.reshape(rows, message.width, channels) if channels > 1 else image
    if conversion is None:
        return image.astype(kind, order="C")
    return cv2.cvtColor(image.astype(kind, copy=False), conversion)


def _compressed(message: Any, name: str) -> np.ndarray:
    content, stated, encoding = message.data.tobytes(), message.format.lower(), encoding_of(message)
    if codec := re.search(r"rvl|h26[45]|hevc|zstd", stated):
        raise InputError(f"{name} is compressed as {codec[0]}. Republish it raw, or as JPEG or PNG.")
    if "compresseddepth" in stated and not content.startswith(b"\x89PNG"):
        image = decode_bytes(content[DEPTH_HEADER.size :], name)
        if encoding != "32fc1":
            return image
        _, scale, offset = DEPTH_HEADER.unpack_from(content)
        with np.errstate(all="ignore"):
            return np.where(image > 0, scale / (image.astype(np.float32) - offset), 0)
    image = decode_bytes(content, name)
    if image.ndim == 2 and encoding.startswith("bayer_") and (conversion := BAYER.get(encoding[6:10])):
        return cv2.cvtColor(image, conversion)
    return cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 and "compressed rgb" in stated else image
