"""Where a count takes up its log: at a new stretch of time, or in a recording that was begun before."""

import hashlib
from typing import Any

from stemline.core.errors import InputError
from stemline.io.count_log import CountLog, Stretch
from stemline.io.live import LiveRecording
from stemline.io.sources import ImageFolder, Source

SAMPLES, SAMPLE_BYTES = 32, 2**18


def find_stretch(log: CountLog | None, source: Source | LiveRecording, setup: dict[str, Any]) -> Stretch:
    """A recording is known by its content, under any name; and under its old name also when it has grown."""
    if isinstance(source, LiveRecording):
        stretch = Stretch(source.paths[0], setup)
    else:
        # SQLite holds only valid text, and a file's name need not be.
        stretch = Stretch(str(source.path.resolve()).encode(errors="replace").decode(), setup)
    if not log:
        return stretch
    if not isinstance(source, LiveRecording):
        length = len(source.files) if isinstance(source, ImageFolder) else source.path.stat().st_size
        stretch.length, stretch.fingerprint = length, _fingerprint(source, length)
        for known in log.stretches(stretch.source, stretch.fingerprint):
            if known.length and known.length <= length and known.fingerprint == _fingerprint(source, known.length):
                if changed := [name for name in setup if setup[name] != known.setup.get(name)]:
                    raise InputError(
                        f"{log.path} already holds a count of {source.path}, made with other {' and '.join(changed)}. "
                        "Give the same ones to go on with it, or another log to count afresh."
                    )
                known.finished &= known.length == length
                known.length, known.fingerprint = length, stretch.fingerprint
                return known
    last = log.last_stretch()
    if last and all(last.setup.get(name) == setup[name] for name in ("settings", "size")):
        stretch.first_memory = last.memory if last.setup["parts"].keys() == setup["parts"].keys() else None
    return stretch


def _fingerprint(source: Source, length: int) -> str:
    """From samples spread over the first `length` bytes of a video, or files of a folder."""
    summary = hashlib.sha256(str(length).encode())
    if isinstance(source, ImageFolder):
        for index in _spread(length - 1):
            summary.update(source.files[index].read_bytes())
    else:
        with source.path.open("rb") as file:
            for start in _spread(max(length - SAMPLE_BYTES, 0)):
                file.seek(start)
                summary.update(file.read(min(SAMPLE_BYTES, length)))
    return summary.hexdigest()


def _spread(last: int) -> list[int]:
    return sorted({last * step // SAMPLES for step in range(SAMPLES + 1)})
