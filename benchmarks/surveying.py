"""`stemline survey` as a whole process on H.264, beside decoding, the Python loop and a pipeline of stock parts."""

import json

from common import ROOT, table
from inputs import HD, LARGEST, QVGA, VGA, copy_of, stereo_video
from processes import command, race_processes, run, script
from stock_network import darknet_file

import stemline as sl

VIDEOS = [(QVGA, 300), (VGA, 300), (VGA, 3000), (HD, 300), (LARGEST, 50)]
DECODING = """
import av
with av.open("walk.mp4") as container:
    container.streams.video[0].thread_type = "AUTO"
    for frame in container.decode(video=0):
        frame.to_ndarray(format="bgr24")
"""
LOOP = """
import stemline as sl
recording = sl.open_recording("walk.mp4")
survey = sl.Survey(recording.rig)
print([index for index, frame in enumerate(recording) if survey.update(frame).is_keyframe])
survey.trees()
"""
STOCK = """
import sys
sys.path.insert(0, {home!r})
from stock import stock_survey
from stemline.core.rig import Pinhole
print(len(stock_survey("walk.mp4", Pinhole(*{pinhole}), {model!r}, {keyframes})))
"""


def compare(size, frames):
    folder = copy_of(stereo_video(*size, frames))
    programs = [command("survey walk.mp4 --out out --overwrite"), script(LOOP), script(DECODING)]
    whole, loop, decoding = race_processes(programs, folder, spend_s=12)
    keyframes, pinhole = set(json.loads(loop.printed)), sl.load_rig(folder / "walk.yml").rectification(size).pinhole
    places = {"home": str(ROOT / "benchmarks"), "model": str(darknet_file())}
    stock = run(script(STOCK.format(pinhole=[*map(float, pinhole)], keyframes=keyframes, **places)), folder)
    record = json.loads((folder / "out/run.json").read_text())
    if not record["frames"] == int(stock.printed) == frames:
        raise SystemExit(f"Not every frame of {folder} was surveyed, so its time means nothing.")
    return [
        f"{size[0]}x{size[1]}",
        *(frames, len(keyframes), record["trees"], len(record["lost_frames"])),
        *(f"{one.seconds:.1f}" for one in (whole, loop, decoding, stock)),
        f"{frames / whole.seconds:.0f}",
        f"{whole.seconds / loop.seconds:.2f}",
        f"{stock.seconds / whole.seconds:.1f}",
        *(f"{one.peak_mb:.0f}" for one in (whole, stock)),
    ]


def main(videos=VIDEOS):
    header = ["each camera", "frames", "keyframes", "trees", "times lost"]
    header += ["command s", "Python loop s", "decoding s", "stock s"]
    header += ["frames/s (720p: 30)", "command / loop (1.15)", "times stock (VGA: 5)", "peak MB", "stock MB"]
    title = "`stemline survey` of side-by-side H.264, as whole processes (simulated; targets in brackets)"
    table(title, header, (compare(*video) for video in videos))


if __name__ == "__main__":
    main()
