"""SQLite files that are written once, whole."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path


@contextmanager
def new_database(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """With no journal and no wait for the disk: it is a scratch file until it is complete."""
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN; {schema}")
        yield database


def insert(database: sqlite3.Connection, table: str, rows: Iterable[Sequence[object]]) -> None:
    """Each row fills every column. NaN becomes NULL."""
    columns = database.execute(f"SELECT * FROM {table}").description
    database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)
