"""`--serve` as a user meets it: the command in its own process, and Chromium."""

import json
import signal
import time
from contextlib import ExitStack, closing

import pytest

pytest.importorskip("fastapi")
from browsers import DESKTOP, TABLET
from shifts import SIDE_PX, Belt, Camera, logged
from viewers import Served, Viewer

import stemline as sl

BELT = Belt()
MARKUP = "<img src=x onerror=alert(1)> é"
PATIENCE_MS = 180_000  # the first run compiles


@pytest.fixture
def served(tmp_path):
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(closing(Served(*arguments, cwd=tmp_path)))


def says(page, selector, text):
    page.locator(selector, has_text=text).first.wait_for(timeout=PATIENCE_MS)


def on_screen(page, x, y):
    """From the page's layout alone: the picture fills its canvas as far as its shape allows."""
    canvas, (width, height) = page.locator("#picture").bounding_box(), BELT.size
    scale = min(canvas["width"] / width, canvas["height"] / height)
    return {
        "x": canvas["x"] + canvas["width"] / 2 + scale * (x - width / 2),
        "y": canvas["y"] + canvas["height"] / 2 + scale * (y - height / 2),
    }


def swipe(page, start, end):
    session = page.context.new_cdp_session(page)
    for kind, points in (("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])):
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [on_screen(page, *at) for at in points]})


def fits(page):
    return page.evaluate(
        "document.documentElement.scrollWidth <= innerWidth && document.body.scrollHeight <= innerHeight"
    )


def of(kind, events):
    return [event for event in events if event["event"] == kind]


def test_a_survey_shows_its_marks_and_comes_out_as_without_the_page(served, browse, stemline, walk_folder, tmp_path):
    (tmp_path / "rules.toml").write_text("basal_area_m2_ha = 5")
    options = [walk_folder, "--end", "40", "--prescription", "rules.toml"]
    run = served("survey", *options, "--out", "shown", "--json")
    page = browse(run.url, TABLET)
    says(page, "#alarm", "The run has ended")
    code, (printed,) = run.end()
    assert code == 0 and json.loads(printed)["run"]["frames"] == 40
    assert stemline("survey", *options, "--out", "plain")[0] == 0
    for name in ("trees.csv", "trajectory.txt", "tracks.txt", "stand.csv", "survey.settings.toml"):
        assert (tmp_path / "shown" / name).read_bytes() == (tmp_path / "plain" / name).read_bytes()
    trees, cut, leave = map(int, page.locator("#figures b").all_inner_texts())
    assert trees == pytest.approx(json.loads(printed)["run"]["trees"], abs=1) and cut > 0
    marks = (tmp_path / "shown" / "marks.json").read_text()
    assert (cut, leave) == (marks.count('"cut"'), marks.count('"leave"'))
    assert "Target 5.0" in page.inner_text("#gauge") and page.is_visible("#map") and fits(page)


def test_a_part_is_taught_and_the_gate_moved_by_touch_on_a_camera(served, browse, tmp_path):
    with closing(Camera(BELT, BELT.crossing_px(1) - 60)) as camera:
        run = served("count", f"{MARKUP}.part", camera.url, "--log", "log.db")
        page = browse(run.url, TABLET, has_touch=True)
        says(page, "#prompt", MARKUP)
        swipe(page, (5, 5), (9, 70))
        page.tap("#confirm")
        says(page, "#prompt", "too small")
        box = [100 - SIDE_PX // 2, BELT.lane_px(1) - SIDE_PX // 2, SIDE_PX, SIDE_PX]
        swipe(page, box[:2], (box[0] + SIDE_PX, box[1] + SIDE_PX))
        page.tap("#confirm")
        says(page, "#rows", "Nothing unknown")
        camera.goal_px = BELT.crossing_px(1) + 30
        says(page, "#figures .large b", "1")
        swipe(page, (160, 80), (250, 95))
        page.tap("#confirm")
        says(page, "#prompt", "The gate is now")
        camera.goal_px = BELT.crossing_px(3) + 125
        says(page, "#figures .large b", "3")
        assert page.inner_text("#figures .large h2") == MARKUP and not page.locator("img").count() and fits(page)
        camera.is_cut = True
        says(page, "#alarm", "The camera is silent")
        assert run.end(signal.SIGTERM)[0] == 0
    says(page, "#alarm", "The run has ended")
    events = logged(tmp_path / "log.db")
    assert [event["box"] for event in of("taught", events)] == [box]
    assert of("gate", events)[0]["gate"] == pytest.approx([250, 0, 250, 159], abs=1)
    assert [event["x_px"] > 245 for event in of("count", events)] == [False, True, True] and not of("reversal", events)
    assert sl.load_part(tmp_path / f"{MARKUP}.part").size_px == (SIDE_PX, SIDE_PX)


def test_a_box_dragged_by_mouse_is_of_the_frame_that_was_seen(served, browse, tmp_path):
    clip = BELT.record(tmp_path / "belt.mp4", 12, step_px=2)
    run = served("follow", clip)
    page = browse(run.url, DESKTOP)

    def drag(part, frame, meanwhile=lambda: None):
        x, y = 160 + 2 * frame - BELT.crossing_px(part), BELT.lane_px(part)
        page.mouse.move(**on_screen(page, x - 26, y - 22))
        page.mouse.down()
        meanwhile()
        page.mouse.move(**on_screen(page, x + 26, y + 22), steps=2)
        page.mouse.up()

    says(page, "#state", "Waiting")
    drag(0, 0)
    says(page, "#rows", "1 tracked")
    page.click("#hold")
    held = page.evaluate("shown.scene.shapes[0].box[0]")
    frame = round((held + 26 - 115) / 2)
    drag(part := (2 * frame + 40) // 100, frame, lambda: time.sleep(1))
    says(page, "#rows", "2 tracked")
    says(page, "#alarm", "Tracking lost")
    page.locator("#rows button").first.click()
    says(page, "#prompt", "no longer followed")
    run.process.send_signal(signal.SIGSTOP)
    says(page, "#alarm", "No connection")
    run.process.send_signal(signal.SIGCONT)
    rows = [json.loads(line) for line in run.end(signal.SIGINT)[1]]
    assert [rows[0][name] for name in ("frame", "x", "y", "width", "height")] == [0, 89, 28, 52, 44]
    second = next(row for row in rows if row["id"] == 2)
    assert second["frame"] > frame + 5 and f"in frame {frame}." in run.told and "Object 1 was dropped" in run.told
    assert second["x"] + second["width"] / 2 == pytest.approx(160 + 2 * second["frame"] - BELT.crossing_px(part), abs=3)


def test_a_recording_whose_gate_was_moved_is_taken_up_exactly_after_a_kill(served, stemline, tmp_path):
    part, clip = BELT.teach(tmp_path / "bracket.part"), BELT.record(tmp_path / "belt.mp4", 30)
    run = served("count", part, clip, "--log", "log.db")
    with closing(Viewer(run.url)) as viewer:
        viewer.until(lambda message: "scene" in message and message["scene"]["figures"][0]["value"])
        assert "along the belt" in viewer.ask("gate", points=[20, 80, 300, 80])["text"]
        assert viewer.ask("gate", points=[60, 0, 60, 160])["granted"]
        while not any(event["x_px"] < 80 for event in of("count", logged(tmp_path / "log.db"))):
            viewer.next()
        run.end(signal.SIGKILL)
    assert stemline("count", part, clip, "--log", "log.db")[0] == 0
    events = logged(tmp_path / "log.db")
    assert len(of("start", events)) == 2 and len(of("gate", events)) == 1 and not of("doubt", events)
    assert [5 * round(event["y_px"] / 5) for event in of("count", events)] == [BELT.lane_px(n) for n in range(31)]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("typo.png belt.mp4", "no name for a part"),
        ("new.part belt.mp4 --log new.part", "named for two results"),
        ("notes.txt belt.mp4", "not a part file"),
        ("belt.mp4", "a new name is taught"),
    ],
)
def test_a_part_is_never_taught_over_another_file(stemline, tmp_path, words, cause):
    BELT.record(tmp_path / "belt.mp4", 1)
    (tmp_path / "notes.txt").write_text("mine")
    code, _, err = stemline("count", *words.split(), "--serve", "--port", "0")
    assert code and cause in " ".join(err.replace("│", "").split())
    assert (tmp_path / "notes.txt").read_text() == "mine" and len(list(tmp_path.iterdir())) == 2


def test_the_page_changes_no_row_and_no_event(stemline, tmp_path):
    part, clip = BELT.teach(tmp_path / "bracket.part"), BELT.record(tmp_path / "belt.mp4", 4)
    serve = ("--serve", "--port", "0", "--full-speed")
    follow = ("follow", clip, "--box", "89,28,52,44")
    assert stemline(*follow, *serve)[:2] == stemline(*follow)[:2]
    shown, plain = (
        [event | {"id": 0} for event in map(json.loads, stemline("count", part, clip, *more)[1].splitlines())][:-1]
        for more in (("--started-at", "2027-03-01", *serve), ("--started-at", "2027-03-01"))
    )
    assert shown == plain and len(of("count", shown)) == 4
