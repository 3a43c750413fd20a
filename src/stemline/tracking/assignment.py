"""Which track takes which detection (Eq. 11-13), at a cost that grows with the close pairs and not with all pairs."""

from typing import NamedTuple

import numpy as np

from stemline.core.compute import kernel

_NONE = -1


class PairCosts(NamedTuple):
    """Some entries of a matrix of costs, row by row. The others are no match."""

    rows: np.ndarray
    columns: np.ndarray
    costs: np.ndarray


def match(cost: np.ndarray | PairCosts, gate: float) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of the cheapest assignment, in which a row that is left without a column costs `gate`."""
    if isinstance(cost, PairCosts):
        close = cost.costs < gate
        rows, columns, costs = (part[close] for part in cost)
    else:
        rows, columns = np.divmod(np.flatnonzero(cost < gate), max(cost.shape[1], 1))
        costs = cost[rows, columns]
    chosen = _cheapest(rows, columns, costs.astype(float) - gate, int(columns.max(initial=0)) + 1)
    chosen = np.sort(chosen[chosen != _NONE])
    return rows[chosen], columns[chosen]


@kernel
def _cheapest(rows: np.ndarray, columns: np.ndarray, costs: np.ndarray, width: int) -> np.ndarray:
    """For each column, its pair in the set that shares no row or column and has the least sum of costs, all below 0.

    Each row in turn joins by the shortest augmenting path (Jonker and Volgenant). The path ends at a free column, or
    at a row that gives its column up, so the search stays among near neighbours.
    """
    holder, via = np.empty(width, np.int64), np.empty(width, np.int64)  # pairs: that has a column, and that reached it
    origin, reached = np.empty(width, np.int64), np.empty(width, np.int64)  # the column before it on the path
    first_pair, place = np.empty(len(rows), np.int64), np.empty(width, np.int64)  # of a pair's row; within `reached`
    price, distance = np.empty(width, np.float64), np.empty(width, np.float64)
    for column in range(width):
        holder[column], place[column], price[column] = _NONE, width, 0.0
    for pair in range(len(rows)):
        first_pair[pair] = first_pair[pair - 1] if pair and rows[pair] == rows[pair - 1] else pair
    for start in range(len(rows)):
        if first_pair[start] != start:
            continue
        pair, column, end, so_far, shortest, settled, count = start, _NONE, _NONE, 0.0, 0.0, 0, 0
        while True:
            row = rows[pair]
            while pair < len(rows) and rows[pair] == row:
                other, length = columns[pair], so_far + costs[pair] - price[columns[pair]]
                is_new = place[other] == width
                if is_new:
                    place[other], reached[count], count = count, other, count + 1
                if is_new or (place[other] >= settled and length < distance[other]):
                    distance[other], via[other], origin[other] = length, pair, column
                pair += 1
            column, nearest = _NONE, shortest
            for i in range(settled, count):
                if distance[reached[i]] < nearest:
                    column, nearest = reached[i], distance[reached[i]]
            if column == _NONE:
                break
            other = reached[settled]
            reached[place[column]], place[other] = other, place[column]
            reached[settled], place[column], settled = column, settled, settled + 1
            if holder[column] == _NONE:
                end, shortest = column, nearest
                break
            pair, so_far = first_pair[holder[column]], nearest - costs[holder[column]] + price[column]
            if so_far < shortest:
                end, shortest = column, so_far
        for i in range(count):
            place[reached[i]] = width
            if i < settled:
                price[reached[i]] += distance[reached[i]] - shortest
        while end != _NONE:
            holder[end], end = via[end], origin[end]
    return holder
