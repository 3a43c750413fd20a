"""The time and memory of whole processes."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import ROOT

# A child's peak starts at its parent's size, so a small process stands between.
STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:])
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
sys.exit(code)
"""
MOST_ROUNDS = 9


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    printed: str
    said: str


def command(words):
    return [Path(sys.executable).with_name("stemline"), *words.split()]


def script(code):
    return [sys.executable, "-c", code]


def run(program, folder, **variables):
    """A run that had to add to the project's compiled kernels is repeated."""
    compiled = _last_compiled()
    done = subprocess.run(
        [*script(STOPWATCH), *map(str, program)], cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, program))} failed in {folder}:\n{done.stderr}")
    printed, _, figures = done.stdout.rstrip().rpartition("\n")
    if compiled != _last_compiled():
        return run(program, folder, **variables)
    return Run(*map(float, figures.split()), printed, done.stderr)


def race_processes(programs, folder, spend_s):
    """The median run of each. They take turns until `spend_s` has gone, so slow ones are run once."""
    rounds, end = [], time.perf_counter() + spend_s
    while not rounds or (time.perf_counter() < end and len(rounds) < MOST_ROUNDS):
        rounds.append([run(program, folder) for program in programs])
    return [runs[0]._replace(seconds=np.median([one.seconds for one in runs])) for runs in zip(*rounds, strict=True)]


def _last_compiled():
    return max((path.stat().st_mtime for path in (ROOT / "src").rglob("*.nbc")), default=0)
