"""What passes between a batch and its workers. All of it is plain JSON."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from stemline.core.errors import StemlineError

OWN_FOLDER = ".batch"  # for locks and signs; it holds no result
TOKEN, COMPILING = "token", "compiling"

Kind = Literal["survey", "count"]


@dataclass(frozen=True)
class Job:
    """What is done to every recording. `options` are the single command's; `files` name those that are paths."""

    kind: Kind
    options: dict[str, Any]
    files: list[str]
    parts: list[str]
    video: bool = False
    overwrite: bool = False

    def paths(self) -> dict[str, list[Path]]:
        named = {name: self.options[name] for name in self.files} | {"part": self.parts}
        return {name: [*map(Path, held if isinstance(held, list) else [held])] for name, held in named.items()}


@dataclass(frozen=True)
class Order:
    """One recording's. Paths are absolute. It stands for as long as the batch's folder holds its `token`."""

    job: Job
    recording: str
    folder: str
    token: str
    version: str

    @property
    def own_folder(self) -> Path:
        return Path(self.folder).parent / OWN_FOLDER

    def stands(self) -> bool:
        try:
            return (self.own_folder / TOKEN).read_text() == self.token  # NFS caches whether it exists, but not this
        except FileNotFoundError:
            return False


@dataclass
class Outcome:
    """`work` is what this run did, and `notes` are for this run's user only."""

    status: Literal["done", "failed", "stopped"]
    work: Literal["run", "resumed", "recomputed", "skipped", ""] = ""
    figures: dict[str, Any] | None = None
    error: str = ""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def as_text(words: object) -> str:
    """Fit for a file, though a file's name need not be Unicode."""
    return str(words).encode(errors="backslashreplace").decode()


def failure(error: StemlineError | OSError | str) -> Outcome:
    return Outcome("failed", error=as_text(error))
