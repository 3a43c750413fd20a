"""What the benchmarks share."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("STEMLINE_DATA", ROOT.parent / "shared" / "data"))
WORK = ROOT / "build" / "bench"


def race(contenders, rounds):
    """Median seconds of each function, taking turns so that all meet the same machine."""
    for run in contenders:
        run()
    times = np.empty((rounds, len(contenders)))
    for lap in times:
        for index, run in enumerate(contenders):
            start = time.perf_counter()
            run()
            lap[index] = time.perf_counter() - start
    return np.median(times, axis=0)


def table(title, header, rows):
    print(f"\n### {title}\n\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def stemline(*arguments):
    """Run the installed command, and give what it printed."""
    command = [Path(sys.executable).with_name("stemline"), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def fresh(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder
