"""The count log: an SQLite file of events, of the stretches of time that were watched, and of what is still to send."""

import json
import sqlite3
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, TypeAdapter

from stemline.core.errors import InputError, OutputError
from stemline.io.files import MALFORMED, require
from stemline.io.locks import take_lock

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"stml")
CHECKED_UP_TO_MB = 256  # reading a larger log through would keep a restart from the belt for seconds
TALLIED = "event IN ('count', 'reversal', 'unknown', 'doubt')"
SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE log (id TEXT NOT NULL);
CREATE TABLE events (
    seq INTEGER PRIMARY KEY, id TEXT NOT NULL, event TEXT NOT NULL, unix_s REAL NOT NULL,
    part TEXT, change INTEGER NOT NULL, doubtful INTEGER NOT NULL, json TEXT NOT NULL
);
CREATE INDEX tallied ON events (unix_s, event, part, change, doubtful) WHERE {TALLIED};
CREATE INDEX gaps ON events (unix_s) WHERE event = 'gap';
CREATE TABLE outbox (seq INTEGER PRIMARY KEY);
CREATE TABLE stretches (
    number INTEGER PRIMARY KEY, source TEXT NOT NULL, setup TEXT NOT NULL, fingerprint TEXT, length INTEGER,
    start_unix_s REAL NOT NULL, seen_unix_s REAL NOT NULL, end_unix_s REAL NOT NULL, frames INTEGER NOT NULL,
    finished INTEGER NOT NULL, tally TEXT NOT NULL, first_memory TEXT NOT NULL, memory TEXT NOT NULL
);
INSERT INTO log VALUES ('{{id}}');
COMMIT;
"""
JSON_COLUMNS = ("setup", "tally", "first_memory", "memory")

UnixTime = Annotated[float, Field(gt=-1e9, lt=1e11)]


@dataclass
class Stretch:
    """One recording, however often it was begun, or one run on a camera, which has no `fingerprint`."""

    source: str
    setup: dict[str, Any]  # all that decides the count, but the pictures
    fingerprint: str | None = None
    length: int | None = None  # the bytes or files that the fingerprint covers
    start_unix_s: UnixTime = 0.0
    seen_unix_s: UnixTime = 0.0  # the last picture that showed the belt
    end_unix_s: UnixTime = 0.0
    frames: int = 0
    finished: bool = False
    tally: dict[str, Any] | None = None
    first_memory: dict[str, Any] | None = None  # the Counter's, before the first frame
    memory: dict[str, Any] | None = None
    number: int | None = None


_STRETCHES = TypeAdapter(list[Stretch])


class Entry(NamedTuple):
    """An event as it is stored and sent: `json` is the whole of it."""

    seq: int
    id: str
    event: str
    unix_s: float
    part: str | None
    change: int
    doubtful: bool
    json: str


class CountLog:
    """The one writer of a log. It is also the broker's outbox, whose three methods another thread may call."""

    def __init__(self, path: Path) -> None:
        self.path, self._turn, self._delivered = path, threading.Lock(), 0
        _check_header(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack, _explained(path):
            self._db = stack.enter_context(closing(sqlite3.connect(path.resolve(), check_same_thread=False)))
            _is_new(self._db, path)  # no lock is left beside a foreign file
            stack.enter_context(closing(take_lock(_beside(path, "lock"))))
            if _is_new(self._db, path):
                self._db.executescript(SCHEMA.format(id=uuid.uuid4().hex))
            elif path.stat().st_size < CHECKED_UP_TO_MB * 2**20 and self._value("PRAGMA quick_check(1)") != "ok":
                raise _damaged(path)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")  # a commit outlasts a power cut too
            self.id: str = self._value("SELECT id FROM log")
            self.last_seq: int = self._value("SELECT coalesce(max(seq), 0) FROM events")
            self.close = stack.pop_all().close

    def stretches(self, source: str, fingerprint: str | None) -> list[Stretch]:
        """The recordings with this name or this content."""
        return self._stretches("WHERE fingerprint = ? OR (source = ? AND fingerprint NOT NULL)", fingerprint, source)

    def last_stretch(self) -> Stretch | None:
        return next(iter(self._stretches("ORDER BY number DESC LIMIT 1")), None)

    def commit(self, entries: Sequence[Entry], stretch: Stretch, to_send: bool) -> None:
        """All of it is on the disk when this returns, or none."""
        row = {name: json.dumps(value) if name in JSON_COLUMNS else value for name, value in asdict(stretch).items()}
        with self._transaction():
            self._db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", entries)
            self._db.executemany("INSERT INTO outbox VALUES (?)", [(entry.seq,) for entry in entries if to_send])
            saved = self._db.execute(f"REPLACE INTO stretches ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
        stretch.number, self.last_seq = saved.lastrowid, self.last_seq + len(entries)

    def save_deliveries(self) -> None:
        with self._transaction():
            pass

    def waiting(self, most: int) -> list[tuple[int, str]]:
        query = "SELECT seq, json FROM outbox JOIN events USING (seq) WHERE outbox.seq > ? ORDER BY outbox.seq LIMIT ?"
        with self._turn, _explained(self.path):
            return self._db.execute(query, (self._delivered, most)).fetchall()

    def delivered(self, seq: int) -> None:
        """Saved with the next commit, so that sending never holds up counting."""
        self._delivered = seq

    def backlog(self) -> int:
        with self._turn, _explained(self.path):
            return self._value("SELECT count(*) FROM outbox") - self._value(
                f"SELECT count(*) FROM outbox WHERE seq <= {self._delivered}"
            )

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._turn, _explained(self.path), self._db:
            self._db.execute("DELETE FROM outbox WHERE seq <= ?", (self._delivered,))
            yield

    def _stretches(self, which: str, *values: Any) -> list[Stretch]:
        with self._turn, _explained(self.path):
            return read_stretches(self._db, which, *values)

    def _value(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]


def read_stretches(db: sqlite3.Connection, which: str = "", *values: Any) -> list[Stretch]:
    rows = db.execute(f"SELECT * FROM stretches {which}", values)
    names = [column[0] for column in rows.description]
    cells = (zip(names, row, strict=True) for row in rows)
    held = [{name: json.loads(cell) if name in JSON_COLUMNS else cell for name, cell in row} for row in cells]
    return _STRETCHES.validate_python(held)


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One moment of a log, which may be in use. Nothing is written, so the folder may be full or another user's."""
    _check_header(require(path))
    # Without its write-ahead file a log is whole and at rest, and SQLite would make that file just to read it.
    mode = "mode=ro" if _beside(path, "wal").exists() else "immutable=1"
    with _explained(path), closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as db:
        db.execute("BEGIN")
        if _is_new(db, path):
            raise InputError(f"{path} is empty. Give the file that `stemline count --log` wrote.")
        yield db


def is_in_use(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{_beside(path, 'lock').as_uri()}?mode=ro", uri=True, timeout=0)) as lock:
            lock.execute("PRAGMA user_version")
    except sqlite3.OperationalError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def _beside(path: Path, ending: str) -> Path:
    return Path(f"{path.resolve()}-{ending}")


def _check_header(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device, but a log is a file. Name one, such as counts.db.")
    # SQLite takes a file of one byte for an empty one, and would write over it.
    if path.exists() and path.stat().st_size == 1:
        raise _foreign(path)


def _is_new(db: sqlite3.Connection, path: Path) -> bool:
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not (application or version or tables):
        return True
    if application != APPLICATION_ID:
        raise _foreign(path)
    if version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer stemline. Upgrade to use it.")
    return False


def _foreign(path: Path) -> InputError:
    return InputError(f"{path} is not a count log of stemline's, and is left as it is. Name another file.")


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is damaged. Restore it from a copy, or start another log; `.recover` in sqlite3 reads what is left."
    )


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except MALFORMED:  # SQLite checks its pages, but not what their cells hold
        raise _damaged(path) from None
    except sqlite3.Error as error:
        match getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF:
            case sqlite3.SQLITE_NOTADB:
                raise _foreign(path) from None
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_ERROR | sqlite3.SQLITE_CONSTRAINT:
                raise _damaged(path) from None
            case sqlite3.SQLITE_BUSY:
                cause = "is in use by another count or program. Stop that, or give each camera its own log"
            case sqlite3.SQLITE_FULL:
                cause = "cannot grow: the disk is full. What it holds is safe; free some space and start again"
            case sqlite3.SQLITE_IOERR:
                cause = (
                    f"cannot be used ({error}): the disk is full, over a quota or failing. Mend that and start again"
                )
            case _:
                cause = f"cannot be used ({error}). Check the permissions of the file and of its folder"
        raise OutputError(f"The log {path} {cause}.") from None
