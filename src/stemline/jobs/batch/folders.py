"""Which folder is which recording's, and what each remembers of the work in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from stemline.core.errors import OutputError, StemlineError
from stemline.io.files import folded, read_versioned, result_file, write_versioned
from stemline.jobs.batch.inputs import content_of, recording_files
from stemline.jobs.batch.orders import Job, as_text

FORMAT_VERSION = 1
RECORD_FILE = "batch.json"
SUMMARY_FILES = ("summary.csv", "summary.json")
LONGEST_NAME_BYTES = 120
UNFIT = re.compile(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))', re.IGNORECASE)


@dataclass
class Finished:
    """A run that reached its recording's end. `figures` hold while the folder's files have the hashes in `read`."""

    stamp: str
    content: str
    settings: dict[str, Any]
    run_sha256: str
    warnings: list[str]
    read: list[str] = field(default_factory=list)
    figures: dict[str, Any] | None = None


@dataclass
class Record:
    """`begun` is the content and settings that the folder's checkpoint belongs to."""

    name: str
    recording: str
    kind: str
    begun: list[Any] | None = None
    finished: Finished | None = None

    @staticmethod
    def read(folder: Path) -> "Record":
        return read_versioned(folder / RECORD_FILE, FORMAT_VERSION, _RECORD.validate_python)

    def write(self, folder: Path) -> None:
        with result_file(folder / RECORD_FILE, overwrite=True) as scratch:
            write_versioned(scratch, FORMAT_VERSION, asdict(self))


_RECORD = TypeAdapter(Record)


def read_records(out: Path) -> dict[Path, Record]:
    return {file.parent: Record.read(file.parent) for file in sorted(out.glob(f"*/{RECORD_FILE}"))}


def claim_folders(out: Path, recordings: Sequence[Path], job: Job, records: dict[Path, Record]) -> dict[Path, Path]:
    """Each recording's folder: the one that it had, or else one that nothing in `out` is called."""
    if other := next((one.kind for one in records.values() if one.kind != job.kind), None):
        raise OutputError(f"{out} holds a batch of {other}s. Choose another --out.")
    # A folder that the user copied does not take the place of the first.
    owned = {one.recording: at for at, one in sorted(records.items(), key=lambda item: item[0].name == item[1].name)}
    folders = {path: owned.pop(as_text(path)) for path in recordings if as_text(path) in owned}
    new = sorted((path for path in recordings if path not in folders), key=lambda path: (not path.exists(), path))
    namesakes = Counter(folded(_name(path)) for path in new if path.exists())
    taken = {folded(name) for name in (*SUMMARY_FILES, *(entry.name for entry in out.iterdir()))}
    vanished = defaultdict[str, dict[str, str]](dict)
    for place, folder in owned.items():
        if (done := records[folder].finished) and not Path(place).exists():
            vanished[Path(place).name][done.content] = place
    untried: dict[tuple[str, str], Iterator[str]] = {}  # or thousands of namesakes would each count up from 2
    for path in new:
        if former := _moved_from(path, job, vanished[as_text(path.name)]):
            record = records[folder := owned[former]]
            record.recording = as_text(path)
        else:
            is_shared = namesakes[folded(_name(path))] > 1
            names = untried.setdefault((path.parent.name, _name(path)), _names(path, is_shared))
            folder = out / next(name for name in names if folded(name) not in taken)
            record = Record(folder.name, as_text(path), job.kind)
        if path.exists():  # a mistyped path keeps no name from the right one
            record.write(folder)
        folders[path] = folder
        taken.add(folded(folder.name))
    return {path: folders[path] for path in recordings}


def _moved_from(path: Path, job: Job, vanished: dict[str, str]) -> str | None:
    """Where this recording used to be. `vanished` are the places of its namesakes, by their content."""
    with suppress(StemlineError, OSError):  # its worker will say what is wrong with it
        return vanished.pop(content_of(recording_files(path, job)), None) if vanished else None
    return None


def _names(path: Path, is_shared: bool) -> Iterator[str]:
    if not is_shared:
        yield _name(path)
    yield (longer := f"{_fit(path.parent.name)}-{_name(path)}")
    yield from (f"{longer}-{number}" for number in count(2))


def _name(path: Path) -> str:
    return _fit(path.name if path.is_dir() else path.stem)


def _fit(name: str) -> str:
    """For a folder on any system, and never a hidden one."""
    return UNFIT.sub("_", name).encode()[:LONGEST_NAME_BYTES].decode(errors="ignore").strip(". ") or "recording"
