"""Keeps two processes from one piece of work."""

import sqlite3
from pathlib import Path


def take_lock(path: Path) -> sqlite3.Connection:
    """An open transaction on an empty file: a lock that works everywhere, and that ends with its process."""
    lock = sqlite3.connect(path, timeout=1)
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        lock.close()
        raise
    return lock
