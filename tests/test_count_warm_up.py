"""Once a count is warmed up, nothing that it meets compiles or loads a kernel.

The tests' own process has used them all already, so this file also runs as a script.
"""

import subprocess
import sys

import cv2
import numpy as np
from flat_belts import RATE_HZ, Belt, Thing, draw_arm, drive, row, taught
from numba.core.dispatcher import Dispatcher

import stemline as sl
from stemline.core.frame import as_grey
from stemline.jobs.count_warm_up import warm_up
from stemline.line.family import Family


def signatures():
    modules = [module for name, module in sys.modules.items() if name.startswith("stemline.")]
    kernels = [one for module in modules for one in vars(module).values() if isinstance(one, Dispatcher)]
    return {f"{one.__name__}{signature}" for one in kernels for signature in one.signatures}


def locked(image):
    image.flags.writeable = False
    return image


VIEWS = [
    locked,
    as_grey,
    lambda image: locked(as_grey(image)),
    lambda image: image[::-1, ::-1],
    np.asfortranarray,
    lambda image: cv2.copyMakeBorder(image, 0, 301, 0, 503, cv2.BORDER_REPLICATE),
    lambda image: image[68:132],
]


def count_in_every_way(parts):
    def trouble(image, index):
        draw_arm(image, 230, 30 * (index - 6))
        image *= index != 15

    things, events = [*row(2), Thing(130, 135, kind="kite"), Thing(60, 100, kind="lump")], set()
    for view in VIEWS:
        belt, counter = Belt(things, drive((12, 12), (2, 0), (5, -12)), "seamed", trouble, view), sl.Counter(parts)
        events |= {e.event for n in range(20) for e in counter.update(belt.image(n), n / RATE_HZ).events}
        counter.finish()
    assert {"count", "unknown"} <= events


def main(family_file):
    empty, family = Belt([], [0], "plain").image(0), sl.load_part(family_file)
    warm_up([family], sl.CountSettings(), empty)
    ready = signatures()
    count_in_every_way([taught("tab"), taught("kite")])
    count_in_every_way([family, taught("kite")])
    sl.Part.teach([locked(as_grey(Belt([Thing(160)], [0]).image(0)))], [sl.Box(131, 79, 58, 42)])
    assert signatures() == ready, signatures() - ready
    print(*ready, sep="\n")


def test_no_kernel_is_made_after_the_warm_up_and_each_has_one_signature(tmp_path):
    images = [Belt([Thing(159.5, 99.5, angle_deg)], [0]).image(0)[60:140, 110:210] for angle_deg in (-3, 0, 3)]
    family = Family.learn([(image, sl.Box(21, 19, 58, 42)) for image in images], [])
    sl.save_part(sl.Part("tabs", family.picture, sl.SearchSettings(), family.min_score, family=family), tmp_path / "a")
    run = subprocess.run([sys.executable, __file__, tmp_path / "a"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    names = [line.split("(")[0] for line in run.stdout.splitlines()]
    assert len(names) == len(set(names)) > 20, run.stdout


if __name__ == "__main__":
    main(sys.argv[1])
