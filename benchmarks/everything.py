"""Every command and public call on a small and a large input, from files to results.

A call is timed in this process, once warm, and as a process of its own, which is what its command is held to.
Growth is that of the call, or of the whole command where there is none. Arguments name the only rows to run.
"""

import math
import re
import sys
import time
from collections.abc import Callable
from contextlib import chdir
from importlib.util import find_spec
from typing import NamedTuple

import inputs
import numpy as np
import peers
from common import table
from inputs import LARGEST, QVGA
from processes import command, race_processes, script

import stemline as sl
from stemline.cli import all_commands
from stemline.cli.options import table_of

NOT_CALLS = {"State", "StemlineError"}
MODULES = {
    "sl.": "import stemline as sl",
    "cv2.": "import cv2",
    "np.": "import numpy as np",
    "Path(": "from pathlib import Path",
}
FORMS = {"call": ".3g", "decoding": ".2g", "peer": ".3g"}
FORMS |= {"process": ".2f", "process MB": ".0f", "command": ".2f", "command MB": ".0f"}


class Input(NamedTuple):
    make: Callable
    sizes: list
    unit: str
    files: str = ""  # those that have to be decoded


class Row(NamedTuple):
    """`{0}` in `words`, `setup` and `call` is the size. Only a whole process's time includes `setup`."""

    name: str
    input: Input
    words: str = ""
    call: str = ""
    peer: Callable | None = None
    setup: str = ""


def counts(*sizes, unit=""):
    return Input(lambda *_: inputs.small_files(), sizes, unit)


PHOTO = Input(inputs.shot, [QVGA, LARGEST], "px", "left.jpg")
PAIR = PHOTO._replace(files="*.jpg")
PHOTOS = Input(inputs.photos, [10, 100], "VGA photos", "photos/*")
WALK = Input(lambda frames: inputs.stereo_video(*QVGA, frames), [30, 300], "QVGA pairs", "*.mp4")
PLOTS = Input(inputs.plots, [1, 10], "videos of 30 QVGA pairs", "*.mp4")
BOARDS = Input(inputs.boards, [6, 60], "VGA pairs", "boards/*")
TREES = Input(inputs.tree_list, [10_000, 100_000], "trees", "trees.csv")
SURVEYS = Input(inputs.surveys, [200, 2000], "trees", "first/trees.csv")
LOG = Input(inputs.count_log, [30, 300], "days", "counts.db")
TRACKS = Input(inputs.tracks, [10, 100, 1000], "boxes, 30 frames", "tracks.txt")
OBJECT = Input(inputs.moving_object, [60, 600], "VGA frames", "*.mp4")
CROPS = Input(inputs.examples, [1, 10], "pictures", "crops/*")
TRAY = Input(inputs.crowded_belt, [10, 100, 1000], "parts", "still.png")
CROWD = TRAY._replace(unit="parts in view, 30 frames", files="*.mp4")
BELT = Input(inputs.long_belt, [384, 3840], "QVGA frames", "*.mp4")

READ_PAIR = 'pair = cv2.imread("left.jpg"), cv2.imread("right.jpg")\n'
EACH_FRAME = 'for frame in sl.open_recording("walk.mp4"): '
READ_TREES = """
rows = np.loadtxt("trees.csv", delimiter=",", skiprows=1)
trees, area = sl.TreeList.from_columns({0}, xy_m=rows[:, :2], dbh_cm=rows[:, 2]), sl.Area({0}0)
"""
SURVEY = f"""
survey = sl.Survey(sl.load_rig("walk.yml"), sl.SurveySettings())
{EACH_FRAME}survey.update(frame)
survey.trees()
"""
TRACK = """
rows, tracker = np.loadtxt("tracks.txt", delimiter=","), sl.Tracker()
for boxes in np.split(np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]), 30): tracker.update(sl.Detections(boxes))
"""
FOLLOW = """
frames = iter(sl.open_recording("object.mp4"))
first, box = next(frames).left, sl.Box(60, 120, 64, 64)
%s
for frame in frames: follower.update(frame.left)
"""
TEACH = """
crops = [cv2.imread(path) for path in sorted(Path("crops").iterdir())]
part = sl.Part.teach(crops, [sl.Box(0, 0, *crop.shape[1::-1]) for crop in crops], search=sl.SearchSettings())
sl.save_part(part, "new.part")
"""
COUNT = """
counter = sl.Counter(sl.load_part("taught.part"), sl.CountSettings())
for frame in sl.open_recording("belt.mp4"): counter.update(frame)
counter.finish()
"""
VALUES = """
image = np.zeros((480, 640), np.uint8)
for n in range({0}):
    pose = sl.Pose.from_rotvec([0, 0, n]) @ sl.Pose.identity()
    sl.Frame(image, image, n, None, pose), sl.Rig.from_lens(sl.Lens(np.diag([500.0, 500, 1]), np.zeros(5)), (640, 480))
    sl.Match(n, n, n, 1, 1, "part").place(np.ones((4, 2)))
"""
OUT = " --out out --overwrite"

# fmt: off
ROWS = [
    Row("detect", PHOTO, "detect left.jpg", 'detector.detect(cv2.imread("left.jpg"))', peers.darknet_19,
        "detector = sl.StemDetector()"),
    Row("detect", PHOTOS, "detect photos", 'for path in Path("photos").iterdir(): detector.detect(cv2.imread(path))',
        setup="detector = sl.StemDetector()"),
    Row("depth, disparity", PAIR, "depth left.jpg right.jpg --max-disparity 128" + OUT,
        READ_PAIR + "sl.disparity(*pair, 128)", peers.opencv_sgbm),
    Row("measure", PAIR, "measure left.jpg right.jpg --rig rig.yml",
        READ_PAIR + 'sl.measure(*pair, sl.load_rig("rig.yml"), sl.ShotSettings())', peers.opencv_sgbm),
    Row("open_recording", WALK, "", EACH_FRAME + "pass", peers.opencv_capture),
    Row("ImageMotion", WALK, "", f"motion = sl.ImageMotion()\n{EACH_FRAME}motion.update(frame)"),
    Row("Odometry", WALK, "", f'odometry = sl.Odometry(sl.load_rig("walk.yml"))\n{EACH_FRAME}odometry.update(frame)',
        peers.stock_odometry),
    Row("survey", WALK, "survey walk.mp4" + OUT, SURVEY),
    Row("inspect", WALK, "inspect walk.mp4"),
    Row("batch", PLOTS, "batch *.mp4" + OUT),
    Row("calibrate", BOARDS, "calibrate boards --square-mm 30 --overwrite",
        'sl.save_rig(sl.calibrate("boards", square_mm=30).rig, "rig.yml")', peers.opencv_calibration),
    Row("stand", TREES, "stand trees.csv --area {0}0m2", READ_TREES + "sl.stand_table(sl.lay_out(trees, area))"),
    Row("thin", TREES, "thin trees.csv --area {0}0m2 --basal-area 20m2/ha --spacing 3m",
        READ_TREES + "sl.thin(trees, sl.Prescription(basal_area_m2_ha=20, spacing_m=3), area)"),
    Row("recompute", SURVEYS, "recompute first"),
    Row("join", SURVEYS, "join first second" + OUT),
    Row("report", SURVEYS, "report first"),
    Row("Tracker", TRACKS, "", TRACK),  # crowds.py has its peers
    Row("score", TRACKS._replace(files="*.txt"), "score tracks.txt gt.txt"),
    Row("follow", OBJECT, "follow object.mp4 --box 60,120,64,64", FOLLOW % "follower = sl.Follower(first, box)",
        peers.opencv_csrt),
    Row("OpenCVTracker", OBJECT, "", FOLLOW % "follower = sl.OpenCVTracker()\nfollower.init(first, box)"),
    Row("teach", CROPS, "teach crops --out new.part --overwrite", TEACH),
    Row("locate", TRAY, "locate taught.part still.png", 'finder.locate(cv2.imread("still.png"))',
        peers.rotated_templates, 'finder = sl.Finder([sl.load_part("taught.part")])'),
    Row("count", CROWD, "count taught.part belt.mp4", COUNT, peers.stock_counting),
    Row("count", BELT, "count taught.part belt.mp4", COUNT),
    Row("totals", LOG, "totals counts.db"),
    Row("report", LOG, "report counts.db --overwrite"),
    Row("settings", counts(1, unit="file"), "settings"),
    Row("load_settings", counts(1, unit="file"), "", 'sl.load_settings("settings.toml", sl.SurveySettings)'),
    Row("NewestFrames", counts(10_000, 100_000, unit="items"), "",
        "items = iter(range({0}))\nlist(sl.NewestFrames(lambda: next(items, None)))"),
    Row("Frame, Lens, Match, Pose, Rig", counts(200, 2000, unit="of each"), "", VALUES),
    Row("simulate forest", counts(2, 20, unit="VGA pairs"), "simulate forest --frames {0}" + OUT),
    Row("simulate belt", counts((320, 240), (1012, 760), unit="px"),
        "simulate belt --scene noise --width-px {0} --height-px {1}" + OUT),
    Row("demo", counts(4, 40, unit="VGA pairs"), "demo --frames {0}" + OUT),
    Row("train", PHOTOS, "train labels --epochs 1 --out new.onnx --overwrite"),
]
# fmt: on


def unmeasured(rows):
    """The commands and public names that no row uses."""
    called = set(re.findall(r"\bsl\.(\w+)", " ".join(row.setup + " " + row.call for row in rows)))
    commands = [" ".join(table_of(one)) for one in all_commands()]
    unused = [name for name in commands if not any(f"{row.words} ".startswith(f"{name} ") for row in rows)]
    return [*unused, *sorted(set(sl.__all__) - called - NOT_CALLS)]


def median_s(work, spend_s=0.3):
    times = []
    while sum(times) < spend_s:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return np.median(times)


def measure(row, size, is_first):
    """By column. The first size warms up what the others use."""
    folder, found = inputs.copy_of(row.input.make(*size)), {}
    words, setup, call = (text.format(*size) for text in (row.words, row.setup, row.call))
    words = words.replace("*.mp4", " ".join(sorted(path.name for path in folder.glob("*.mp4"))))
    setup = "\n".join([*(line for use, line in MODULES.items() if use in setup + call), setup, ""])
    with chdir(folder):
        if call:
            exec(setup + call * is_first, names := {})
            code = compile(call, row.name, "exec")
            found["call"] = median_s(lambda: exec(code, names))
        if row.input.files:
            found["decoding"] = median_s(peers.decoding(row.input.files), 0.1)
        if row.peer:
            found["peer"] = median_s(row.peer())
    programs = {"process": call and script(setup + call), "command": words and command(words)}
    programs = {name: program for name, program in programs.items() if program}
    runs = race_processes(programs.values(), folder, spend_s=3 if call and words else 0)
    for name, run in zip(programs, runs, strict=True):
        found |= {name: run.seconds, f"{name} MB": run.peak_mb}
    return found


def cells_of(row, size, found, before):
    """`before` is the size and the figures of the line above."""
    cells = {name: format(value, FORMS[name]) for name, value in found.items()}
    if row.peer:
        cells["peer"] += f", {row.peer.__name__.replace('_', ' ')}"
    ratio = f"{found['command'] / found['process']:.2f}" if row.call and row.words else ""
    timed = "call" if row.call else "command"
    growth = before and f"{found[timed] / before[1][timed]:.1f} for {math.prod(size) / math.prod(before[0]):.0f}"
    amount = f"{'x'.join(map(str, size))} {row.input.unit}"
    return [row.name, amount, *(cells.get(name, "") for name in FORMS), ratio, growth or ""]


def lines(rows, failures, most_sizes=None):
    """A row that fails costs no other its figures."""
    for row in rows:
        before = None
        for size in np.reshape(row.input.sizes, (len(row.input.sizes), -1)).tolist()[:most_sizes]:
            try:
                found = measure(row, size, before is None)
            except Exception as error:
                failures.append(error)
                break
            yield cells_of(row, size, found, before)
            before = size, found


def main(names=()):
    if missing := unmeasured(ROWS):
        raise SystemExit(f"ROWS in {__file__} has nothing for {', '.join(missing)}. Add a row for each.")
    rows = [row for row in ROWS if not names or {*names} & {*row.name.split(", ")}]
    runnable, failures = [row for row in rows if row.name != "train" or find_spec("torch")], []
    header = ["what", "input", *(name if name.endswith("MB") else f"{name} s" for name in FORMS)]
    header += ["command / process (1.15)", "times the time, for times the input (11 for 10)"]
    table("Every command and call (simulated; targets in brackets)", header, lines(runnable, failures))
    if runnable != rows:
        print("\n`train` is left out, since PyTorch is absent.")
    if failures:
        raise ExceptionGroup("These rows are missing from the table.", failures)


if __name__ == "__main__":
    main(sys.argv[1:])
