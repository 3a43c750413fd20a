"""stems.csv: one straight stem a row."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

from stemline.core.errors import InputError
from stemline.io.files import numbered_lines
from stemline.io.labels.sets import Folder, Label, LabelSet, bounded

KIND = "stems.csv"
COLUMNS = ("base_x", "base_y", "top_x", "top_y", "width_px")


def read_lines(path: Path, flag: str = "ignore") -> dict[str, np.ndarray]:
    """For each image's name, rows of COLUMNS, the optional column `flag`, and the line's number."""
    lines = numbered_lines(path)
    delimiter = ";" if lines and ";" in lines[0][1] else ","
    try:
        header, *rows = [next(csv.reader([line], delimiter=delimiter)) for _, line in lines] or [[]]
    except csv.Error as error:
        raise InputError(f"{path} cannot be read ({error}). Save it again as CSV.") from None
    header = [cell.strip().lower() for cell in header]
    if not {"image", *COLUMNS} <= set(header):
        raise InputError(f"{path} must begin with the columns image, {', '.join(COLUMNS)}.")
    stems = defaultdict(list)
    for (number, _), row in zip(lines[1:], rows, strict=True):
        cells = {name: cell.strip() for name, cell in zip(header, row, strict=False)}
        try:
            values = [cells[name] for name in COLUMNS] + [cells.get(flag) or "0"]
            stems[cells["image"]].append([*(bounded(value.replace(",", ".")) for value in values), number])
        except (KeyError, ValueError):
            raise InputError(f"{path}, line {number}: give a number for each of {', '.join(COLUMNS)}.") from None
    return {name: np.array(rows) for name, rows in stems.items()}


def read(folder: Folder) -> LabelSet | None:
    photos = []
    for path in (path for path in folder.files if path.name.lower() == KIND):
        for name, rows in read_lines(path).items():
            photos.append(folder.photo(name, path, f"{path}, line {rows[0, 6]:.0f}"))
            for *line, ignored, number in rows.tolist():
                photos[-1].add(Label.of_line("stem", line, photos[-1].size, ignored > 0), f"{path}, line {number:.0f}")
    return LabelSet(KIND, photos) if photos else None
