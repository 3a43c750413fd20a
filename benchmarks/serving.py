"""What the live page costs a run, and how far behind the camera its picture is in Chromium."""

import multiprocessing
import sys
import time
from contextlib import ExitStack, closing, suppress
from functools import partial

import numpy as np
from common import ROOT, WORK, fresh, table
from playwright.sync_api import sync_playwright
from walks import walk as walk_folder
from websockets.exceptions import ConnectionClosed

import stemline as sl
from stemline.io.sources import ignore
from stemline.jobs.counting import CountJob, CountOptions
from stemline.jobs.follow_picks import Picker
from stemline.jobs.following import follow_objects
from stemline.jobs.shots import ShotOptions, Shots
from stemline.jobs.survey import run_survey
from stemline.jobs.survey_folder import Options
from stemline.jobs.survey_request import Request, Watcher
from stemline.views.live.door import Door, listen
from stemline.views.live.page import LivePage
from stemline.views.live.server import serving
from stemline.views.live.surveyed import SurveyScenes

sys.path.append(str(ROOT / "tests"))
from browsers import CHROMIUM, TABLET
from shifts import RATE_HZ, Belt, Camera
from streams import BIT_PX, BITS, numbered
from viewers import Served, Viewer

FOLDER, BELT = WORK / "serving", Belt((640, 480))
SURVEYED_FRAMES, ROUNDS, WATCHED_S = 60, 5, 4
STILL_BOX = (40, 300, 64, 64)
# Notes the number in each picture's corner, at the screen's first refresh after it was drawn.
WATCH = f"""async () => {{
  const pen = new OffscreenCanvas({BITS * BIT_PX}, {BIT_PX}).getContext("2d", {{ willReadFrequently: true }});
  const seen = [], endMs = Date.now() + {1000 * WATCHED_S};
  for (let last = shown; Date.now() < endMs; await new Promise(requestAnimationFrame)) {{
    if (shown === last) continue;
    pen.drawImage((last = shown).bitmap, 0, 0);
    const row = pen.getImageData(0, {BIT_PX // 2}, {BITS * BIT_PX}, 1).data;
    let number = 0;
    for (let bit = 0; bit < {BITS}; bit++) number += (row[4 * {BIT_PX} * (bit + 0.5) + 1] > 127) << bit;
    seen.push([number, Date.now() / 1000]);
  }}
  return seen;
}}"""


def survey(walk, page, advance):
    show = SurveyScenes(page, False, False).show if page else None
    request = Request(options=Options(prescription=FOLDER / "rules.toml"), overwrite=True)
    recording = sl.open_recording(walk, end=SURVEYED_FRAMES)
    run_survey(recording, FOLDER / "plot", sl.SurveySettings(), request, Watcher(advance, show=show))


def count(page, advance):
    options = CountOptions(sl.CountSettings(), None, RATE_HZ, None, 10, None, None, None, 1, None, False)
    with closing(CountJob([str(FOLDER / "a.part")], str(FOLDER / "belt.mp4"), options, ignore, print, page)) as job:
        job.run(lambda: not advance(), lambda: False)


def follow(page, advance):
    shots, picker = Shots(str(FOLDER / "belt.mp4"), RATE_HZ, ShotOptions()), page and Picker(page, ignore)
    for _ in follow_objects(shots, [sl.Box(290, 190, 52, 44)], "default", "dijkstra", ignore, picker):
        advance()


def watch(urls):
    """In a process of its own. It takes every picture that it can, and decodes none: a tablet has its own cores."""
    for url in iter(urls.get, None):
        with closing(Viewer(url)) as viewer, suppress(ConnectionClosed):
            viewer.until(lambda message: message["ending"])


def frame_ms(run, urls=None):
    times_s, page = [], None
    with ExitStack() as stack:
        if urls:
            page, listener = LivePage("", "", False, full_speed=True), stack.enter_context(listen("127.0.0.1", 0))
            stack.enter_context(serving(page, door := Door("127.0.0.1", listener), listener))
            stack.callback(setattr, page, "ending", "done")
            urls.put(door.url)
            while not page.held:
                time.sleep(0.01)
        run(page, lambda: times_s.append(time.perf_counter()))
    return 1000 * np.diff(times_s).mean()


def cost(run, urls):
    frame_ms(run)
    laps = np.array([(frame_ms(run), frame_ms(run, urls)) for _ in range(ROUNDS)])
    more = 100 * (laps[:, 1] / laps[:, 0] - 1)
    return (
        *(f"{ms:.2f}" for ms in np.median(laps, axis=0)),
        f"{np.median(more):.1f}%",
        f"{min(more):.0f} to {max(more):.0f}%",
    )


class Numbered:
    """Stands in for a Camera's belt. Its pictures carry their numbers, and it notes when each was shot."""

    def __init__(self, draw):
        self._draw, self.size, self.shot_s = draw, draw(0).shape[1::-1], {}

    def image(self, _, frame):
        self.shot_s[frame] = time.time()
        return numbered(self._draw(frame), frame)


def delay(browser, draw, command):
    scene = Numbered(draw)
    with (
        closing(Camera(scene)) as camera,
        closing(Served(*command(camera.url))) as run,
        closing(browser.new_page(viewport=TABLET)) as page,
    ):
        page.goto(run.url)
        while not page.evaluate("latest.number > 15"):
            assert run.process.poll() is None, run.end() and run.told
            time.sleep(0.2)
        ages_ms = [1000 * (seen_s - scene.shot_s[number]) for number, seen_s in page.evaluate(WATCH)]
    return f"{len(ages_ms) / WATCHED_S:.0f}", *(f"{ms:.0f}" for ms in np.percentile(ages_ms, (50, 95, 100)))


def main():
    walk, part = walk_folder("dense"), BELT.teach(fresh(FOLDER) / "a.part")
    BELT.record(FOLDER / "belt.mp4", 30)
    (FOLDER / "rules.toml").write_text("basal_area_m2_ha = 20")
    spawn = multiprocessing.get_context("spawn")
    urls = spawn.Queue()
    spawn.Process(target=watch, args=(urls,), daemon=True).start()
    runs = {"survey": partial(survey, walk), "count": count, "follow": follow}
    table(
        f"A frame's time at full speed, VGA, median of {ROUNDS} (simulated; target: under 10% more)",
        ["command", "ms, no page", "ms, one viewer", "more", "range"],
        ((name, *cost(run, urls)) for name, run in runs.items()),
    )

    pairs = [np.hstack([frame.left, frame.right]) for frame in sl.open_recording(walk, end=30)]
    pairs += pairs[-2:0:-1]
    rig = ("--rig", walk / "rig.yml", "--layout", "side-by-side", "--prescription", FOLDER / "rules.toml")
    cameras = {
        "survey": (lambda n: pairs[n % len(pairs)], lambda url: ("survey", url, "--out", FOLDER / "live", *rig)),
        "count": (lambda n: BELT.image(8 * n, n), lambda url: ("count", part, url)),
        "follow": (lambda n: BELT.image(0, n), lambda url: ("follow", url, "--box", *STILL_BOX)),
    }
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        table(
            f"From the shot to Chromium's screen: VGA at {RATE_HZ} Hz, H.264 over TCP, the encoder and the browser "
            "on the same cores (simulated; target: under 200 ms)",
            ["command", "pictures/s", "median ms", "95%", "most"],
            ((name, *delay(browser, *camera)) for name, camera in cameras.items()),
        )


if __name__ == "__main__":
    main()
