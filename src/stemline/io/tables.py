"""Tables as people save them: CSV in any dialect, or a workbook."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

from stemline.core.errors import InputError
from stemline.core.garbage import CollectorPause
from stemline.io.files import composed, folded, read_text, require_file
from stemline.io.units import SYMBOLS

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
LARGEST_TEXT_MB, LARGEST_WORKBOOK_MB = 200, 50
MOST_ROWS = 1_000_000
HEADER_WITHIN_ROWS = 50
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "-", "\u2013", "."})
SUMMARIES = frozenset({"total", "totals", "subtotal", "grand total", "sum", "mean", "average", "summe", "mittelwert"})

USUAL = re.compile(r"-?[0-9]{1,12}(?:\.[0-9]+)?")  # most cells, which need no more thought
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ ,.'])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")  # 1.234,5
TWO_FACED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234
FRACTION = re.compile(r"[-+]?\d*([.,])\d+")

Row = tuple[int, list[Any]]  # its line, and its cells: text, or a workbook's numbers


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    _write_rows(path, columns, ([as_cell(row[name]) for name in columns] for row in rows))


def write_columns(path: Path, columns: Mapping[str, np.ndarray], decimals: Mapping[str, int] | None = None) -> None:
    """`decimals` are for the columns that need other than three."""
    cells = (map(as_cell, one.tolist(), repeat((decimals or {}).get(name, 3))) for name, one in columns.items())
    _write_rows(path, columns, zip(*cells, strict=True))


def _write_rows(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(chain([header], rows))


def as_cell(value: Any, decimals: int = 3) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.{decimals}f}"
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


@lru_cache
def words(name: str) -> tuple[str, ...]:
    """What counts in a column's name: `Plot area (m²)` is plot, area, m2."""
    plain = unicodedata.normalize("NFKD", name[:200]).casefold().replace('"', " in").replace("^", "")
    return tuple(re.findall(r"[^\W_]+", "".join(letter for letter in plain if not unicodedata.combining(letter))))


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    lines: list[int]
    rows: list[list[Any]]
    delimiter: str  # empty for a workbook
    notes: list[str]

    def find(self, name: str) -> int | None:
        return next((column for column, cell in enumerate(self.header) if words(cell) == words(name)), None)

    def texts(self, column: int) -> list[str]:
        cells = (row[column] for row in self.rows)
        return [cell if type(cell) is str and cell[:1] != "'" else _text(cell) for cell in cells]

    def numbers(self, column: int, may_be_thousands: bool = False) -> np.ndarray:
        """NaN for an empty cell. The table's other numbers say whether 1,234 has decimals."""
        marks = self._decimal_marks or ("." if self.delimiter == "," else "" if may_be_thousands else ".,")
        cells = [row[column] for row in self.rows]
        if self.delimiter and "." in marks and all(map(USUAL.fullmatch, cells)):
            return np.array(cells, float)
        return np.array([self._number(row, column, marks) for row in range(len(self.rows))], float)

    def fault(self, row: int, column: int, mend: str) -> InputError:
        cell = _text(self.rows[row][column])[:40]
        shown = repr(cell) if cell else "empty"
        return InputError(f"{self.path}, line {self.lines[row]}: {self.header[column]} is {shown}. {mend}")

    def _number(self, row: int, column: int, decimal_marks: str) -> float:
        cell = self.rows[row][column]
        if isinstance(cell, float) or ("." in decimal_marks and USUAL.fullmatch(cell)):
            return float(cell)
        if cell.casefold() in BLANKS:
            return np.nan
        cell = cell.replace("\u2212", "-").replace("\xa0", " ").replace("\u202f", " ")
        if two_faced := TWO_FACED.fullmatch(cell):
            if two_faced[1] not in decimal_marks:
                raise self.fault(row, column, "Does that mark thousands or decimals? Save it with no thousands mark.")
        elif grouped := GROUPED.fullmatch(cell):
            cell = cell.replace(grouped[1], "")
        try:
            if abs(value := float(cell.replace(",", "."))) < 1e12:
                return value
        except ValueError:
            pass
        raise self.fault(row, column, "Give a plain number.")

    @cached_property
    def _decimal_marks(self) -> str:
        """As the numbers that can be read only one way have them."""
        cells = (cell for row in self.rows[:2000] for cell in row if isinstance(cell, str))
        marks = {found[1] for cell in cells if (found := FRACTION.fullmatch(cell)) and not TWO_FACED.fullmatch(cell)}
        return "".join(marks)


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell


def read_table(path: Path, is_header: Callable[[list[str]], bool], wanted: str, sheet: str | None = None) -> Table:
    """The rows under the first that `is_header`. `wanted` says what such a row has, and how to mend its lack."""
    is_workbook = path.suffix.lower() in WORKBOOKS
    require_file(path, LARGEST_WORKBOOK_MB if is_workbook else LARGEST_TEXT_MB)
    readings = _sheets(path, sheet) if is_workbook else _dialects(path)
    headed = {name: found for name, rows in readings.items() if (found := _find_header(rows, is_header))}
    if not headed:
        raise InputError(f"{path} has no header with {wanted}")
    if is_workbook and len(headed) > 1:
        raise InputError(f"{path} has a table on each of the sheets {', '.join(headed)}. Choose one with --sheet.")
    name = max(headed, key=lambda name: len(headed[name]))
    with CollectorPause():
        return _fill(Table(path, headed[name], [], [], "" if is_workbook else name, []), readings[name], is_header)


def _find_header(rows: Iterator[Row], is_header: Callable[[list[str]], bool]) -> list[str] | None:
    """Leaves `rows` at the row after it."""
    try:
        for _, cells in islice(rows, HEADER_WITHIN_ROWS):
            if is_header(header := list(map(_text, cells))):
                return header
    except InputError:  # not this dialect
        pass
    return None


def _fill(table: Table, rows: Iterator[Row], is_header: Callable[[list[str]], bool]) -> Table:
    path, header, width, delimiter = table.path, table.header, len(table.header), table.delimiter
    for line, cells in rows:
        first = cells[0] if cells and cells[0] != "" else next((cell for cell in cells if cell != ""), None)
        if first is None:
            continue
        if not table.rows and is_header(names := list(map(_text, cells))):  # the row above was a title, such as "DBH"
            header[:], width = names, len(names)
            continue
        if len(cells) != width:
            if any(cell != "" for cell in cells[width:]) or (delimiter == "," and len(cells) > width):
                raise InputError(f"{path}, line {line} has more cells than the header. Is a decimal comma unquoted?")
            cells = cells[:width] + [""] * (width - len(cells))
        if not table.rows and all("".join(words(_text(cell))) in SYMBOLS for cell in cells if cell != ""):
            header[:] = [f"{name} {unit}".strip() for name, unit in zip(header, cells, strict=True)]
        elif _text(first).casefold().rstrip(":") in SUMMARIES:
            table.notes.append(f"Line {line} of {path.name}, {first!r}, is taken for a summary and left out.")
        else:
            table.lines.append(line)
            table.rows.append(cells)
        if len(table.rows) > MOST_ROWS:
            raise InputError(f"{path} has over {MOST_ROWS:,} rows. Split it.")
    return table


def _dialects(path: Path) -> dict[str, Iterator[Row]]:
    """With one column the first delimiter is taken, which keeps decimal commas whole."""
    text = composed(read_text(path))
    if "\0" in text:
        raise InputError(f"{path} is not text. Save the table as CSV, or as a workbook whose name ends in .xlsx.")
    return {delimiter: _text_rows(path, text, delimiter) for delimiter in ";\t,"}


def _text_rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader, line = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            if reader.line_num > line and any(_holds_rows(cell, delimiter, len(cells)) for cell in cells):
                raise csv.Error
            yield line, list(map(str.strip, cells))
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"{path}, line {line}: a quotation mark is opened and never closed. Remove it.") from None


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    """A note may run over several lines, but an open quotation mark swallows the rows below it."""
    return any(line.count(delimiter) >= width - 1 for line in cell.splitlines()[1:])


def _sheets(path: Path, sheet: str | None) -> dict[str, Iterator[Row]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [name for name in book.sheet_names if sheet is None or folded(name) == folded(sheet)]
            if not names:
                raise InputError(f"{path} has no sheet {sheet!r}. It has {', '.join(book.sheet_names)}.")
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
            grids = {name: one.to_python(skip_empty_area=False, preserve_errors=True) for name, one in sheets.items()}
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}). Save it again, or as CSV.") from None
    return {name: enumerate((list(map(_workbook_cell, row)) for row in grid), 1) for name, grid in grids.items()}


def _workbook_cell(cell: Any) -> Any:
    """Truth values, dates and errors such as #REF! become text."""
    return float(cell) if type(cell) in (int, float) else composed(str(getattr(cell, "value", cell))).strip()


def read_columns(path: Path, names: Sequence[str]) -> np.ndarray:
    """(rows, names) numbers, NaN for an empty cell."""

    def columns(header: list[str]) -> list[int]:
        cells = ["_".join(words(cell)) for cell in header]
        cells = cells if "dbh_cm" in cells else [cell.replace("diameter_cm", "dbh_cm") for cell in cells]
        return [cells.index(name) for name in names if name in cells]

    wanted = f"the columns {', '.join(names)}. Name them so; the names carry the units."
    table = read_table(path, lambda header: len(columns(header)) == len(names), wanted)
    return np.column_stack([table.numbers(column) for column in columns(table.header)])


def read_stem_map(path: Path) -> np.ndarray:
    """(N, 3) x_m, y_m and dbh_cm. Stems that do not reach breast height (dbh_cm 0) are left out."""
    stems = read_columns(path, ("x_m", "y_m", "dbh_cm"))
    faulty = ~np.isfinite(stems).all(axis=1) | (stems[:, 2] < 0) | (stems[:, 2] > 500)
    if faulty.any():
        raise InputError(f"{path}: stem {faulty.argmax() + 1} needs an x_m, a y_m, and a dbh_cm from 0 to 500.")
    if not stems[:, 2].any():
        raise InputError(f"{path} lists no stems. Give one a row under the header.")
    return stems[stems[:, 2] > 0]
