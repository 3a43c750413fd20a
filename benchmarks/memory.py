"""Peak memory of the whole command, on one lap of a loop and on ten. Each lap shows the same frames again."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from common import table
from walks import walk


def laps_of(folder, laps, home):
    for side in ("left", "right"):
        (home / side).mkdir()
        for index, image in enumerate(sorted((folder / side).iterdir()) * laps):
            (home / side / f"{index}.jpg").symlink_to(image)
    return index + 1


def measure(laps):
    with tempfile.TemporaryDirectory() as home:
        frames, peak = laps_of(walk("loop"), laps, Path(home)), 0
        arguments = ["survey", home, "--rig", walk("loop") / "rig.yml", "--out", Path(home) / "out"]
        start = time.perf_counter()
        process = psutil.Popen([sys.executable, "-m", "stemline", *arguments], stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        if process.returncode:
            raise SystemExit("The survey failed.")
        trees = len((Path(home) / "out/trees.csv").read_text().splitlines()) - 1
    return frames, trees, f"{peak / 1e6:.0f}", f"{seconds:.1f}", f"{frames / seconds:.0f}"


def main():
    measure(1)  # any compiling happens here
    header = ["frames", "trees", "peak MB", "s", "frames/s"]
    table("`stemline survey`, with start-up, JPEG decoding and outputs (simulated)", header, map(measure, (1, 10)))


if __name__ == "__main__":
    main()
