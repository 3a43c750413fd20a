"""Which boxes meet which, without trying every pair."""

import numpy as np

from stemline.core.compute import kernel


def meeting_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the xyxy boxes of `first` and of `second` that overlap or touch, in the order of the former."""
    boxes = np.concatenate([first, second], dtype=float)
    order = boxes[:, 0].argsort()
    sweep = boxes.take(order, axis=0), order, len(first)
    pairs = np.empty(4 * len(boxes), np.int64)
    if (count := _sweep(*sweep, pairs)) > len(pairs):
        _sweep(*sweep, pairs := np.empty(count, np.int64))
    rows, columns = np.divmod(np.sort(pairs[:count]), max(len(boxes), 1))
    return rows, columns - len(first)


@kernel
def _sweep(boxes: np.ndarray, numbers: np.ndarray, firsts: int, pairs: np.ndarray) -> int:
    """Of boxes sorted by their left sides, count the pairs that meet and whose numbers are i < `firsts` <= j.

    As many as fit are noted in `pairs`, as i len(boxes) + j.
    """
    count = 0
    for a in range(len(boxes)):
        top, right, bottom, i = boxes[a, 1], boxes[a, 2], boxes[a, 3], numbers[a]
        for b in range(a + 1, len(boxes)):
            if boxes[b, 0] > right:
                break
            j = numbers[b]
            if (boxes[b, 1] <= bottom) & (boxes[b, 3] >= top) & ((i < firsts) != (j < firsts)):
                if count < len(pairs):
                    pairs[count] = i * len(boxes) + j if i < j else j * len(boxes) + i
                count += 1
    return count
