"""A command loads none of the large libraries that it has no use for."""

import json
import subprocess
import sys

from survey_folders import stand, write_folder

PROBE = """
import contextlib, json, sys
from stemline.cli import main

for line in sys.argv[1:]:
    sys.argv = ["stemline", *line.split()]
    with contextlib.redirect_stdout(sys.stderr):
        try:
            main()
        except SystemExit as ending:
            assert not ending.code, line
    print(json.dumps([*sys.modules]))
"""
NEVER = {"numba", "onnxruntime", "plotly", "pyogrio", "pyproj", "python_calamine"}
# They run in one process, so each may load what those before it did.
UNWANTED = {
    "settings": {"numpy", "scipy", "cv2", "av"},
    "stand a": {"scipy", "cv2", "av"},
    "thin a --spacing 3m --out marks": {"scipy", "av"},
    "calibrate --print-board board.pdf": {"scipy", "av"},
    "recompute a": {"scipy", "av"},
    "report a": {"scipy", "av"},
    "inspect a": {"scipy"},
    "join a b --out both": set(),
}


def test_the_commands_that_need_no_kernel_and_no_network(tmp_path):
    for name in "ab":
        write_folder(tmp_path / name, stand())
    printed = subprocess.check_output([sys.executable, "-c", PROBE, *UNWANTED], cwd=tmp_path, text=True)
    for (line, unwanted), modules in zip(UNWANTED.items(), printed.splitlines(), strict=True):
        assert not (NEVER | unwanted) & {*json.loads(modules)}, line
