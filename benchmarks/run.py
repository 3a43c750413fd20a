"""The benchmarks that are named, or all of them, printed as Markdown. Run nothing else meanwhile."""

import argparse
from importlib import import_module

from common import DATA

ONLY_REAL = ["stereo", "detector", "localisation", "cars", "calibrating"]
NAMES = [
    *ONLY_REAL,
    *("scoring", "odometry", "identity", "diameters", "mapping", "rigs", "kinds", "reading", "live", "inspecting"),
    *("thinning", "placing", "following", "locating", "counting", "shift", "reporting", "serving", "scaling"),
    *("crowds", "starting", "surveying", "everything"),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"no benchmark is called {min(unknown)}. Choose from {', '.join(NAMES)}.")
    if not DATA.is_dir():
        print(f"{DATA} is absent, so only simulated scenes are run. STEMLINE_DATA names another folder.")
    for name in names:
        if DATA.is_dir() or name not in ONLY_REAL:
            import_module(name).main()
