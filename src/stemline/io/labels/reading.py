"""Works out which format a label set has."""

import errno
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stemline.core.errors import InputError
from stemline.io.files import require
from stemline.io.labels import bark, coco, lines, masks, voc, yolo
from stemline.io.labels.sets import MOST_FILES, Folder, LabelSet

LARGEST_ZIP_GB = 20
UTF8_NAME = 0x800
READERS = (lines.read, coco.read, voc.read, yolo.read, masks.read, bark.read)


class NoLabels(InputError):
    """None of the readers knows the files."""


@contextmanager
def open_labels(path: Path, *, checked: bool = True, may_be_empty: bool = False) -> Iterator[LabelSet]:
    """`path` is a set's folder, its index file, or a zip archive, which stays unpacked while the context lasts."""
    if require(path).suffix.lower() != ".zip" or path.is_dir():
        yield _read(path, checked, may_be_empty)
        return
    with tempfile.TemporaryDirectory() as scratch:
        try:
            with zipfile.ZipFile(path) as archive:
                sizes = [entry.file_size for entry in archive.infolist()]
                if sum(sizes) > LARGEST_ZIP_GB * 2**30 or len(sizes) > MOST_FILES:
                    raise InputError(
                        f"{path} holds over {LARGEST_ZIP_GB} GB or {MOST_FILES:,} files. Use a part of it."
                    )
                archive.extractall(scratch, map(_named, archive.infolist()))
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
            if getattr(error, "errno", None) in (errno.EACCES, errno.ENOSPC):
                raise
            raise InputError(f"{path} is damaged or locked. Download it again, or unpack it yourself.") from None
        try:
            yield _read(Path(scratch), checked, may_be_empty)
        except InputError as error:
            raise InputError(str(error).replace(scratch, str(path))) from None


def _named(entry: zipfile.ZipInfo) -> zipfile.ZipInfo:
    """macOS writes names in UTF-8 without saying so, and older tools on Windows part folders by backslashes."""
    if not entry.flag_bits & UTF8_NAME:
        with suppress(UnicodeError):
            entry.filename = entry.filename.encode("cp437").decode()
    entry.filename = entry.filename.replace("\\", "/")
    return entry


def _read(path: Path, checked: bool, may_be_empty: bool) -> LabelSet:
    root, suffix = path if path.is_dir() else path.parent, path.suffix.lower()
    if root.resolve().name.lower() in ("annotations", "labels") and not Folder(root).images:
        path = path if path.is_dir() else root.resolve() / path.name
        root = root.resolve().parent  # the images lie beside it
    folder = Folder(root, checked)
    if path.is_dir() or path.name.lower() in ("stems.csv", "obj.data"):
        labels = next(filter(None, (read(folder) for read in READERS)), None)
    elif suffix == ".json":
        labels = coco.read(folder, path)
    else:
        labels = yolo.read(folder, path) if suffix in (".yaml", ".yml") else None
    if labels is None:
        raise NoLabels(
            f"{path} holds no labels that stemline knows. Name the folder of a YOLO, COCO or Pascal VOC export, or one "
            "with images/ and masks/."
        )
    if not labels.classes() and not may_be_empty:
        raise InputError(f"{path} is empty: its {len(labels.photos)} labelled images have no boxes. Label some stems.")
    if path.is_dir() and (left_out := len(set(folder.images) - {photo.path for photo in labels.photos})):
        labels.notes.append(f"{left_out} images have no labels and are left out. An empty label file means no stems.")
    return labels
