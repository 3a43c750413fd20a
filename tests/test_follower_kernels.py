"""No kernel is compiled or loaded in the middle of a run. Run as a program, this file is the process that tries it."""

import json
import subprocess
import sys

import numpy as np
from numba.core.dispatcher import Dispatcher
from scenes import FACE, GROUND, box_at, paste, tiles

import stemline as sl
from stemline.filters.follower import DISTANCES, METHODS, warm_up


def read_only(image):
    image = image.copy()
    image.flags.writeable = False
    return image


# How a frame may come, and a box to suit.
VARIANTS = [
    (read_only, box_at(100, 160)),
    (lambda image: image[..., 1], np.array(box_at(100, 160), np.float32)),
    (np.asfortranarray, (76, 136, 48, 48)),
    (lambda image: image.astype(np.uint16) * 4, (90, 100, 3, 120)),
    (lambda image: image[::2, ::2], (-5, -5, 300, 200)),
    (lambda image: image[144:176, 84:116], (9, 9, 2, 2)),
    (lambda image: np.tile(image, (3, 3, 1))[:, :, ::-1], box_at(100, 160)),
]


def signatures():
    modules = [module for name, module in sys.modules.items() if name.startswith("stemline.")]
    kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)}
    return {f"{one.py_func.__module__}.{one.__name__}": len(one.signatures) for one in kernels if one.signatures}


def try_everything():
    """The object is seen, goes while a near copy stays, and returns turned, after a black frame."""
    ground = paste(GROUND, 350, 240, np.vstack([FACE[:40], tiles(3)[40:]]))
    views = [paste(ground, 100, 160)] * 18 + [ground] * 3 + [ground * 0] + [paste(ground, 300, 60, angle=0.8)] * 2
    report = {}
    for method in METHODS:
        warm_up(method)
        before, states = signatures(), set()
        for number, (convert, box) in enumerate(VARIANTS):
            follower = sl.Follower(convert(views[0]), box, method, DISTANCES[number % 2])
            states |= {sl.Follower.update_all([follower], convert(view))[0].state for view in views}
        report[method] = before, signatures(), sorted(states)
    return report


def test_after_the_warm_up_no_kernel_gains_a_signature_and_each_has_one():
    report = json.loads(subprocess.check_output([sys.executable, __file__]))
    for before, after, _ in report.values():
        assert after == before and set(after.values()) == {1}
    assert report["default"][2] == ["lost", "occluded", "tracked"]


if __name__ == "__main__":
    print(json.dumps(try_everything()))
