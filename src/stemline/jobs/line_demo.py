"""The files of `stemline demo line`: a simulated shift as a user would have it, and its count against the truth."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from stemline.io.files import result_file, results_folder
from stemline.io.images import write_image
from stemline.io.video_writer import VideoWriter
from stemline.jobs.count_reporter import Tell
from stemline.jobs.counting import CountJob, CountOptions
from stemline.line.events import CountSettings, Event
from stemline.scoring.counts import CountScore
from stemline.simulate.belt import BeltVideo
from stemline.simulate.belt_scenes import RATE_HZ
from stemline.simulate.shift import Shift

PHOTO, VIDEO, PART, TAUGHT = "photo.png", "belt.mp4", "demo.part", "taught.png"
EVENTS, OVERLAY, DOUBTFUL = "events.jsonl", "overlay.mp4", "doubtful"
RESULTS = (PHOTO, "empty.png", "stills", VIDEO, PART, TAUGHT, EVENTS, OVERLAY, DOUBTFUL)


def write_shift(shift: Shift, folder: Path, overwrite: bool, on_frame: Callable[[], object]) -> None:
    video = shift.video
    stills = {len(video) * quarter // 4 for quarter in (1, 2, 3)}
    with results_folder(folder, RESULTS, overwrite) as scratch:
        write_image(scratch / PHOTO, shift.examples[0].image)
        empty = BeltVideo(replace(video.line, riders=(), movers=()), np.zeros(1), video.size)
        write_image(scratch / "empty.png", empty.image(0))
        (scratch / "stills").mkdir()
        with closing(VideoWriter(scratch / VIDEO, video.size)) as writer:
            for index, time_s in enumerate(video.times_s.tolist()):
                writer.write(image := video.image(index), time_s)
                if index in stills:
                    write_image(scratch / f"stills/{index}.jpg", image)
                on_frame()


def count_shift(shift: Shift, folder: Path, tell: Tell, on_frame: Callable[[], object]) -> CountScore:
    """As `stemline count` does, from the files alone."""
    options = CountOptions(
        settings=CountSettings(),
        plane=None,
        rate_hz=RATE_HZ,
        started_unix_s=None,
        status_s=10,
        log=None,
        broker=None,
        pictures=folder / DOUBTFUL,
        most_pictures=100,
        video=folder / OVERLAY,
        overwrite=False,
    )

    def goes_on() -> bool:
        on_frame()
        return True

    with (
        result_file(folder / EVENTS, overwrite=False) as scratch,
        scratch.open("w", encoding="utf-8") as file,
        closing(CountJob([str(folder / PART)], str(folder / VIDEO), options, file.write, tell)) as job,
    ):
        job.run(goes_on, lambda: False)
    lines = map(json.loads, (folder / EVENTS).read_text(encoding="utf-8").splitlines())
    events = [Event(**{name: line[name] for name in Event._fields if name in line}) for line in lines]
    return shift.score(events)
