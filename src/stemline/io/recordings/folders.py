"""One camera's folder of images, with the times that its layout gives them."""

from collections.abc import Sequence
from pathlib import Path

from stemline.core.errors import InputError
from stemline.io.images import list_images
from stemline.io.recordings.stamps import named_times, read_listing, read_times
from stemline.io.sources import ImageFolder, Warn

TIMES_FILES = ("times.txt", "timestamps.txt")


def entries(folder: Path) -> dict[str, Path]:
    """By their names in lower case, without the hidden ones."""
    return {entry.name.lower(): entry for entry in sorted(folder.iterdir()) if not entry.name.startswith(".")}


def open_folder(folder: Path, rate_hz: float, is_camera: bool, warn: Warn) -> ImageFolder:
    """A folder named as a camera may have its times beside it."""
    inside, beside = entries(folder), entries(folder.parent) if is_camera else {}
    images = inside["data"] if "data" in inside and inside["data"].is_dir() else folder
    if images != folder and "data.csv" in inside:  # EuRoC
        return listed_folder(images, inside["data.csv"], 10**9, warn)
    if listing := tum_listing(folder):
        return listed_folder(folder, listing, 1, warn)
    if not (files := list_images(images)):
        raise InputError(
            f"{folder} holds no images, no left and right folders or videos, no bag, and no KITTI, EuRoC or TUM "
            "sequence. Check the path."
        )
    times = (near[name] for near in (inside, beside) for name in TIMES_FILES if name in near)
    return timed_folder(images, files, next(filter(Path.is_file, times), None), rate_hz)


def tum_listing(folder: Path) -> Path | None:
    """rgb.txt for rgb/, and depth.txt for depth/."""
    name = folder.name.lower()
    return entries(folder.parent).get(f"{name}.txt") if name in ("rgb", "depth") else None


def timed_folder(folder: Path, files: Sequence[Path], times_file: Path | None, rate_hz: float) -> ImageFolder:
    if times_file:
        times_s = read_times(times_file)
        if len(times_s) != len(files):
            raise InputError(
                f"{times_file} has {len(times_s)} times, but {folder} has {len(files)} images. "
                "Give one time for each image."
            )
        return ImageFolder(folder, files, times_s, True)
    if stamps_s := named_times(files):
        return ImageFolder(folder, files, stamps_s, True).only(sorted(range(len(files)), key=stamps_s.__getitem__))
    return ImageFolder(folder, files, [index / rate_hz for index in range(len(files))], False)


def listed_folder(folder: Path, listing: Path, steps_a_second: int, warn: Warn) -> ImageFolder:
    """A file is known by its stem, since people convert the images and leave the list."""
    files = {file.stem.lower(): file for file in list_images(folder)}
    rows = [(time_s, files.get(Path(name).stem.lower())) for time_s, name in read_listing(listing, steps_a_second)]
    found = [(time_s, file) for time_s, file in rows if file]
    if not found:
        raise InputError(f"None of the images that {listing} lists is in {folder}. Copy the sequence again.")
    if len(found) < len(rows):
        warn(f"{listing} lists {len(rows)} images, of which {folder} lacks {len(rows) - len(found)}.")
    if len(found) < len(files):
        warn(f"{folder} holds {len(files)} images, of which {listing} lists only {len(found)}. The rest went unused.")
    return ImageFolder(folder, [file for _, file in found], [time_s for time_s, _ in found], True)
