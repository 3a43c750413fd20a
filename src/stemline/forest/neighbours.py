"""Points that arrive one by one, and are asked for by place."""

import math
from collections import defaultdict
from collections.abc import Iterator


class Neighbours:
    """A grid of cells as wide as the reach, so a question costs the same however many points there are."""

    def __init__(self, reach_m: float) -> None:
        self._reach_m = reach_m - 1e-9  # two trees exactly that far apart are not neighbours
        self._cell_m = max(reach_m, 0.01)
        self._cells: defaultdict[tuple[int, int], list[tuple[int, float, float]]] = defaultdict(list)

    def add(self, name: int, x_m: float, y_m: float) -> None:
        if self._reach_m > 0 and math.isfinite(x_m + y_m):
            self._cells[int(x_m // self._cell_m), int(y_m // self._cell_m)].append((name, x_m, y_m))

    def near(self, x_m: float, y_m: float) -> Iterator[int]:
        if not math.isfinite(x_m + y_m):
            return
        column, row = int(x_m // self._cell_m), int(y_m // self._cell_m)
        for across in (column, column - 1, column + 1):
            for along in (row, row - 1, row + 1):
                for name, x, y in self._cells.get((across, along), ()):
                    if math.hypot(x - x_m, y - y_m) < self._reach_m:
                        yield name
