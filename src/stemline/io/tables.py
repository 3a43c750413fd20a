"""CSV tables of trees."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stemline.core.errors import InputError
from stemline.io.files import read_text

SYNONYMS = {"diameter_cm": "dbh_cm"}


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_cell(row[name]) for name in columns] for row in rows)


def _cell(value: Any) -> Any:
    """Numbers get three decimals. Text that a spreadsheet would run as a formula gets an apostrophe."""
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return f"{value:.3f}" if isinstance(value, float) else value


def read_columns(path: Path, names: Sequence[str]) -> np.ndarray:
    """(rows, names) numbers, NaN for an empty cell. The header is the first line that has all the names."""
    lines = read_text(path).splitlines()
    for start, line in enumerate(lines[:50]):
        for delimiter in ",;\t":
            header = [cell.strip().lower() for cell in next(csv.reader([line[:10_000]], delimiter=delimiter), [])]
            header = [cell if SYNONYMS.get(cell) in header else SYNONYMS.get(cell, cell) for cell in header]
            if all(name in header for name in names):
                return _read_rows(path, lines, start + 1, delimiter, header, names)
    raise InputError(
        f"{path} has no header with the columns {', '.join(names)}. Name them so; the names carry the units."
    )


def _read_rows(
    path: Path, lines: list[str], start: int, delimiter: str, header: list[str], names: Sequence[str]
) -> np.ndarray:
    rows = []
    for number, cells in enumerate(csv.reader(lines[start:], delimiter=delimiter), start + 1):
        cells = [cell.strip() for cell in cells]
        if not any(cells):
            continue
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {number} has more cells than the header. Is a decimal comma unquoted?")
        by_name, row = dict(zip(header, cells, strict=False)), []
        for name in names:
            try:
                row.append(float(by_name.get(name, "").replace(",", ".") or "nan"))
            except ValueError:
                raise InputError(f"{path}, line {number}: {name} is {by_name[name]!r}. Give a plain number.") from None
        rows.append(row)
    return np.reshape(rows, (-1, len(names)))


def read_stem_map(path: Path) -> np.ndarray:
    """(N, 3) x_m, y_m and dbh_cm. Stems that do not reach breast height (dbh_cm 0) are left out."""
    stems = read_columns(path, ("x_m", "y_m", "dbh_cm"))
    faulty = ~np.isfinite(stems).all(axis=1) | (stems[:, 2] < 0) | (stems[:, 2] > 500)
    if faulty.any():
        raise InputError(f"{path}: stem {faulty.argmax() + 1} needs an x_m, a y_m, and a dbh_cm from 0 to 500.")
    if not stems[:, 2].any():
        raise InputError(f"{path} lists no stems. Give one a row under the header.")
    return stems[stems[:, 2] > 0]
