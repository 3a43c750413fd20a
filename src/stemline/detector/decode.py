"""From the network's cells to stems: every cell on a centre line votes, and votes that agree make one stem."""

import numpy as np

from stemline.core.compute import kernel
from stemline.detector.layout import (
    CELL_HEIGHT_PX,
    CELL_WIDTH_PX,
    CENTRE,
    LOG_WIDTH,
    OFFSET,
    OFFSET_FLOOR_PX,
    SLOPE,
    TO_BASE,
    TO_TOP,
)

WEAKEST_LOGIT = -1.5
FEWEST_VOTES = 2
CONTRAST_SAMPLES = 48
SCORE, X, Y, WIDTH, LEAN, TOP, BASE = range(7)


@kernel
def _votes(cells: np.ndarray) -> np.ndarray:
    """One row for each cell that is the strongest among its neighbours in its row."""
    _, rows, columns = cells.shape
    votes = np.empty((rows * columns, 7))
    count = 0
    for row in range(rows):
        logits = cells[CENTRE, row]
        for column in range(columns):
            logit = logits[column]
            if logit < WEAKEST_LOGIT or logit < logits[min(column + 1, columns - 1)]:
                continue
            if column > 0 and logit <= logits[column - 1]:
                continue
            cell, vote, y = cells[:, row, column], votes[count], (row + 0.5) * CELL_HEIGHT_PX - 0.5
            vote[SCORE], vote[Y], vote[LEAN] = 1 / (1 + np.exp(-logit)), y, cell[SLOPE]
            vote[WIDTH] = CELL_HEIGHT_PX * np.exp(cell[LOG_WIDTH])
            vote[X] = (column + 0.5) * CELL_WIDTH_PX - 0.5 + cell[OFFSET] * max(vote[WIDTH] / 2, OFFSET_FLOOR_PX)
            vote[TOP] = y - CELL_HEIGHT_PX * np.expm1(max(cell[TO_TOP], 0))
            vote[BASE] = y + CELL_HEIGHT_PX * np.expm1(max(cell[TO_BASE], 0))
            count += 1
    return votes[:count]


@kernel
def _summarise(votes: np.ndarray, members: np.ndarray, stem: np.ndarray) -> None:
    """The members' weighted line and width. Each end is judged mostly by the votes nearest to it."""
    total = x = y = log_width = lean = 0.0
    top = top_weight = base = base_weight = 0.0
    highest, lowest = np.inf, -np.inf
    for member in members:
        vote = votes[member]
        weight = vote[SCORE] ** 2
        total += weight
        x, y = x + weight * vote[X], y + weight * vote[Y]
        log_width, lean = log_width + weight * np.log(vote[WIDTH]), lean + weight * vote[LEAN]
        if vote[SCORE] > 0.5:
            highest, lowest = min(highest, vote[Y]), max(lowest, vote[Y])
    x, y = x / total, y / total
    prior = 150.0 * total / len(members)  # the votes' own slopes count until their spread says more
    spread, tilt = prior, prior * lean / total
    for member in members:
        vote = votes[member]
        weight, below = vote[SCORE] ** 2, vote[Y] - y
        spread, tilt = spread + weight * below * below, tilt + weight * below * (vote[X] - x)
        nearness = weight / (vote[Y] - min(vote[TOP], highest) + 2 * CELL_HEIGHT_PX) ** 2
        top, top_weight = top + nearness * vote[TOP], top_weight + nearness
        nearness = weight / (max(vote[BASE], lowest) - vote[Y] + 2 * CELL_HEIGHT_PX) ** 2
        base, base_weight = base + nearness * vote[BASE], base_weight + nearness
    stem[X], stem[Y], stem[WIDTH], stem[LEAN] = x, y, np.exp(log_width / total), tilt / spread
    stem[TOP], stem[BASE] = min(top / top_weight, highest), max(base / base_weight, lowest)


@kernel
def _gather(votes: np.ndarray, free: np.ndarray, stem: np.ndarray, firm: bool, best_in_row: np.ndarray) -> int:
    """Put first in `best_in_row` the free vote of each row that best suits the stem, and say how many there are."""
    count, last_y, last_misfit = 0, -1.0, 0.0
    for index in range(len(votes)):
        vote = votes[index]
        below = vote[Y] - stem[Y]
        tolerance = 0.4 * stem[WIDTH] + 1.5 + (0.015 if firm else 0.04) * abs(below)
        misfit = abs(vote[X] - stem[X] - stem[LEAN] * below) / tolerance
        if misfit > 1 or not free[index]:
            continue
        unlike = abs(np.log((vote[WIDTH] + 2) / (stem[WIDTH] + 2)))
        apart = max(vote[TOP], stem[TOP]) - min(vote[BASE], stem[BASE])
        if unlike > 0.45 or apart > (3 * CELL_HEIGHT_PX if unlike < 0.2 else 0):
            continue
        if vote[Y] != last_y:
            count += 1
        elif misfit + unlike >= last_misfit:
            continue
        best_in_row[count - 1], last_y, last_misfit = index, vote[Y], misfit + unlike
    return count


@kernel
def decode(cells: np.ndarray) -> np.ndarray:
    """(N, 6) rows of confidence, width, base x, base y, top x and top y, in pixels of the network's input."""
    rows = cells.shape[1]
    votes = _votes(cells)
    free, members = np.ones(len(votes), np.bool_), np.empty(rows, np.int64)
    stems, count = np.empty((len(votes), 6)), 0
    while True:
        seed, strongest = -1, 0.0
        for index in range(len(votes)):
            if free[index] and votes[index, SCORE] > strongest:
                seed, strongest = index, votes[index, SCORE]
        if strongest < 0.3:
            return stems[:count]
        stem, size = votes[seed].copy(), 0
        for attempt in range(3):
            size = _gather(votes, free, stem, attempt > 0, members)
            if size:
                _summarise(votes, members[:size], stem)
        free[seed] = False
        if size < FEWEST_VOTES:
            continue
        top, base = max(stem[TOP], -0.5), min(stem[BASE], rows * CELL_HEIGHT_PX - 0.5)
        support = squares = 0.0
        for member in members[:size]:
            free[member] = False
            support, squares = support + votes[member, SCORE], squares + votes[member, SCORE] ** 2
        for index in range(len(votes)):  # what else lies on this stem's bark is no second stem
            vote = votes[index]
            inside = abs(vote[X] - stem[X] - stem[LEAN] * (vote[Y] - stem[Y])) < 0.4 * stem[WIDTH] + 1
            if inside and top <= vote[Y] <= base and vote[WIDTH] < 2 * stem[WIDTH]:
                free[index] = False
        # Strong votes along a good part of its length: a stem that is half hidden is still a stem.
        coverage = min(size / (0.5 * (base - top) / CELL_HEIGHT_PX + 1.5), 1.0)
        stems[count, 0], stems[count, 1] = squares / support * np.sqrt(coverage), stem[WIDTH]
        stems[count, 2], stems[count, 3] = stem[X] + stem[LEAN] * (base - stem[Y]), base
        stems[count, 4], stems[count, 5] = stem[X] + stem[LEAN] * (top - stem[Y]), top
        count += 1


@kernel
def contrasts(stems: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The range of brightness across each stem and its sides, averaged along it so that noise cancels."""
    height, width, _ = pixels.shape
    ranges = np.empty(len(stems))
    for index, (_, across, base_x, base_y, top_x, top_y) in enumerate(stems):
        darkest, brightest = np.inf, -np.inf
        for side in range(-4, 5):
            total = 0.0
            for sample in range(CONTRAST_SAMPLES):
                along = (sample + 0.5) / CONTRAST_SAMPLES
                x = min(max(int(base_x + along * (top_x - base_x) + 0.25 * side * across + 0.5), 0), width - 1)
                y = min(max(int(base_y + along * (top_y - base_y) + 0.5), 0), height - 1)
                total += float(pixels[y, x, 0]) + float(pixels[y, x, 1]) + float(pixels[y, x, 2])
            darkest, brightest = min(darkest, total), max(brightest, total)
        ranges[index] = (brightest - darkest) / (3 * CONTRAST_SAMPLES)
    return ranges
