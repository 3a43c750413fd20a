"""Start-up beside the import of the libraries, and first runs, which compile."""

from common import WORK, fresh, table
from inputs import QVGA, VGA, boards, copy_of, crowded_belt, moving_object, shot, small_files, stereo_video
from processes import command, race_processes, run, script

IMPORTS = "import numpy, cv2, numba, onnxruntime"
TARGETS = {"--help": "under 1", "survey --help": "under 1", "detect left.jpg": "under 3"}
# The commands of one line share a cache.
FIRST_RUNS = [
    (stereo_video, (*QVGA, 30), ["survey walk.mp4 --out out --overwrite"]),
    (small_files, (), ["demo --overwrite"]),
    (moving_object, (60,), ["follow object.mp4 --box 60,120,64,64"]),
    (crowded_belt, (10,), ["teach part.png --out new.part --overwrite", "count new.part belt.mp4"]),
    (boards, (6,), ["calibrate boards --square-mm 30 --overwrite"]),
]


def start_ups():
    imports, *runs = race_processes([script(IMPORTS), *map(command, TARGETS)], shot(*VGA), spend_s=15)
    yield f'`python -c "{IMPORTS}"`', f"{imports.seconds:.2f}", f"{imports.peak_mb:.0f}", "", ""
    for (words, target), one in zip(TARGETS.items(), runs, strict=True):
        share = one.seconds / imports.seconds
        yield f"`stemline {words}`", f"{one.seconds:.2f}", f"{one.peak_mb:.0f}", f"{share:.2f}", target


def first_runs(lines):
    for inputs, size, commands in lines:
        folder, cache = copy_of(inputs(*size)), str(fresh(WORK / "kernels"))
        for words in commands:
            first, second = (run(command(words), folder, NUMBA_CACHE_DIR=cache) for _ in range(2))
            figures = f"{first.seconds:.1f}", f"{first.peak_mb:.0f}", f"{second.seconds:.1f}"
            yield f"`{words.split()[0]}`", *figures, "yes" if "Compiling" in first.said else "no"


def main():
    table("Start-up, once compiled", ["process", "s", "peak MB", "times the imports", "target"], start_ups())
    header = ["command", "first run s", "peak MB", "second run s", "says that it compiles"]
    table("First runs on small inputs, with no compiled kernels (target: 40 s)", header, first_runs(FIRST_RUNS))


if __name__ == "__main__":
    main()
