"""How much each earlier sub-filter counts in the reconstruction of the newest (Eq. 8-10 of Luan et al.)."""

import numpy as np

from stemline.core.compute import kernel

NEIGHBOURS = 5  # M: the paper gives none, and this is what its authors' code has
EUCLIDEAN = 0  # as a count of neighbours: no graph, so that every distance is the direct one


@kernel
def reconstruction_weights(squared_distances: np.ndarray, neighbours: int, newest: int) -> np.ndarray:
    """w_i = (1 / D_i) / sum_j (1 / D_j), where D_i is the distance from sub-filter `newest` to sub-filter i.

    `squared_distances` is symmetric, with a row for each sub-filter; its diagonal and any further columns are not read.
    `newest` itself gets 0, as does whatever the graph cannot reach, so a lone sub-filter gives [0]. Sub-filters at
    D = 0 share all the weight, which is the limit.
    """
    distances = path_lengths(squared_distances, neighbours, newest)
    if neighbours == EUCLIDEAN:
        for i in range(len(distances)):
            distances[i] = squared_distances[newest, i]
    distances[newest] = np.inf
    least, total = np.inf, 0.0
    for i in range(len(distances)):
        least = min(least, distances[i])
    weights = np.zeros(len(distances))
    for i in range(len(distances)):
        distance = distances[i]
        if distance < np.inf:
            weights[i] = least / distance if least > 0 else 1.0 * (distance <= 0)
            total += weights[i]
    if total > 0:
        for i in range(len(weights)):
            weights[i] /= total
    return weights


@kernel
def path_lengths(lengths: np.ndarray, neighbours: int, source: int) -> np.ndarray:
    """Shortest paths from `source` (Eq. 4), in the graph that joins each point to its `neighbours` nearest.

    This is `scipy.sparse.csgraph.dijkstra`, which kernels cannot call and which takes over 100 us a call.
    """
    count = len(lengths)
    joined, taken = np.zeros((count, count)), np.zeros((count + 1, count))
    paths, settled = np.zeros(count), taken[count]
    for i in range(count):
        paths[i], taken[i, i] = 0.0 if i == source else np.inf, 1
        for _ in range(min(neighbours, count - 1)):
            j = _take_least(lengths[i], taken[i])
            joined[i, j] = joined[j, i] = 1
    for _ in range(count):
        i = _take_least(paths, settled)
        for j in range(count):
            if joined[i, j]:
                paths[j] = min(paths[j], paths[i] + lengths[i, j])
    return paths


@kernel
def _take_least(values: np.ndarray, taken: np.ndarray) -> int:
    """Mark and give the index of the least value not yet taken: the first, among equals."""
    best = -1
    for i in range(len(taken)):
        if not taken[i] and (best < 0 or values[i] < values[best]):
            best = i
    taken[best] = 1
    return best
