"""Tells whether a recording, or a file that an option names, is still what it was."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from stemline.core.names import plain
from stemline.io.calibrations import find_calibration
from stemline.io.files import digest, digest_of_value
from stemline.io.recordings import camera_paths
from stemline.io.recordings.folders import TIMES_FILES, entries, tum_listing
from stemline.io.toml import file_named, read_toml
from stemline.jobs.batch.orders import OWN_FOLDER, Job


def recording_files(recording: Path, job: Job) -> list[Path]:
    """Its frames, their times and its calibration, but no notes or results that lie beside them."""
    cameras = camera_paths(recording)
    beside = entries(cameras[0].parent) if cameras[0] != recording else {}
    found = [*cameras, *map(tum_listing, cameras), *map(beside.get, TIMES_FILES)]
    if job.kind == "survey" and "rig" not in job.options:
        found += find_calibration(cameras[0], len(cameras) == 2)
    return list(files_in(filter(None, found)))


def files_in(paths: Iterable[Path], depth: int = 2) -> Iterator[Path]:
    """No layout keeps its frames deeper than a camera's data/."""
    for path in paths:
        if path.is_file():
            yield path
        elif depth and path.is_dir() and not (path / OWN_FOLDER).exists():
            yield from files_in(entries(path).values(), depth - 1)


def stamp_of(files: list[Path]) -> str:
    """Quick, and changed by every edit; but by a copy too."""
    return digest_of_value([(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files])


def content_of(files: Iterable[Path]) -> str:
    return digest_of_value([(file.name, digest(file)) for file in files])


def settings_of(job: Job) -> dict[str, Any]:
    """Files count by their content, so that they may move."""
    named = job.paths()
    for file in named.get("prescription", [])[:1]:
        rules = read_toml(file, 'boundary = "stand.wkt"').items()
        named["prescription"] += [
            file_named(one, file) for key, one in rules if plain(key) == "boundary" and isinstance(one, str)
        ]
    held = {name: digest_of_value([*map(digest, files_in(paths))]) for name, paths in named.items() if paths}
    return job.options | held | {"video": job.video}
