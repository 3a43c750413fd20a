"""Arrays as kernels want them."""

import numpy as np


def read_only(array: np.ndarray) -> np.ndarray:
    """Contiguous too. For a user's image, since a kernel is compiled anew for each of those that differs."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
