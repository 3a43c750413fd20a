"""A folder that keeps the newest few pictures."""

import hashlib
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import cv2
import numpy as np

from stemline.core.errors import OutputError
from stemline.io.files import digest, result_file

NAME = re.compile(r"\d{8}T\d{6}Z-[a-z]+-([0-9a-f]{16})\.jpg")


class PictureFolder:
    """A name ends in a hash of the picture, so one that was renamed, changed or put there is never deleted."""

    def __init__(self, path: Path, most: int) -> None:
        if path.exists() and not path.is_dir():
            raise OutputError(f"{path} is a file, but the pictures need a folder. Choose another --pictures.")
        path.mkdir(parents=True, exist_ok=True)
        self.path, self._most = path, most
        ours = (file for file in path.iterdir() if NAME.fullmatch(file.name) and file.is_file())
        self._kept = dict.fromkeys(sorted(ours, key=lambda file: file.stat().st_mtime_ns))

    def save(self, picture: np.ndarray, kind: str, unix_s: float) -> Path:
        content = cv2.imencode(".jpg", picture)[1].tobytes()
        moment = datetime.fromtimestamp(unix_s, UTC)
        path = self.path / f"{moment:%Y%m%dT%H%M%SZ}-{kind}-{hashlib.sha256(content).hexdigest()[:16]}.jpg"
        self._kept.pop(path, None)
        while len(self._kept) >= self._most:
            oldest = next(iter(self._kept))
            del self._kept[oldest]
            with suppress(FileNotFoundError):
                if digest(oldest).startswith(oldest.stem[-16:]):
                    oldest.unlink()
        with result_file(path, overwrite=True) as scratch:
            scratch.write_bytes(content)
        self._kept[path] = None
        return path
