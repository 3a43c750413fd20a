"""The manual. Each page's commands and Python are run in their order, and its links and names are checked.

A new block is picked up by itself. If it reads a file that no earlier line of its page wrote, give `Inputs` a recipe.
"""

import ast
import pkgutil
import re
import shlex
import shutil
import threading
import time
from contextlib import ExitStack, closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest
import survey_folders
import typer
from boards import Shot
from brokers import MOSQUITTO, Mosquitto
from helpers import write_video
from part_pictures import belt
from studio import SQUARE_MM, Camera, Studio

import stemline as sl
from stemline import cli
from stemline.cli import demo
from stemline.core.rig import Pinhole
from stemline.forest.reach import diameter_sd_cm, measuring_range_m
from stemline.io.addresses import is_live
from stemline.jobs.line_demo import write_shift
from stemline.simulate.shift import ShiftSettings, simulate_shift

ROOT = Path(__file__).resolve().parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
BELT_PARTS, WALK_FRAMES = 2, 24

# Lines that cannot run here, by a pattern, with the test that runs their like. Those of stemline are still parsed.
ELSEWHERE = {
    r"cuda|onnxruntime-gpu": "tests/test_gpu.py",
    r"^(pip|python3 -m venv) ": "tests/install/test_install.py",
    r"^stemline train ": "tests/training",
    r"^dask |--scheduler": "tests/test_batch.py",
    r"^(useradd|install|systemctl) ": None,  # they change the machine, and limits.md says that no test runs them
}
# Added to a line that starts so, to keep it short.
SMALLER = {
    "demo": "--frames 12",
    "demo line": "",
    "simulate forest": "--frames 1",
    "simulate belt": "--width-px 240 --height-px 240",
}
# What a page's commands and Python must print, beyond succeeding.
PRINTS = {
    "README.md": [r"Tree\(tree_id=", r'"part": "flange"', rf"flange +{BELT_PARTS} "],
    "python.md": [r"Track\(track_id=", r"\[Match\(", rf"{{'flange': {BELT_PARTS}}}", "missed=0"],
    "papers.md": [r"\(240, 320\)"],
}


def text_of(name):
    return PAGES[name].read_text(encoding="utf-8")


def prose_of(name):
    return BLOCK.sub("", text_of(name))


def parser_of(words):
    """The command that `words` start with, and the words that are left for it."""
    command = typer.main.get_command(cli._build([name for name in words[:1] if name in cli.COMMANDS] or cli.COMMANDS))
    while words and words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def options_of(command):
    shown = [option for option in command.params if not getattr(option, "hidden", False)]
    return {name for option in shown for name in (*option.opts, *option.secondary_opts) if name.startswith("--")}


def commands_under(command):
    return [command, *(one for child in getattr(command, "commands", {}).values() for one in commands_under(child))]


class Inputs:
    """The files that the pages read, each made once, when it is first named."""

    def __init__(self, store, request):
        self.store, self._request = store, request
        self._recipes = {
            ("rig.yml", "walk.mp4", "left.jpg", "right.jpg", "photos", "season", "taped.csv"): self._walk,
            ("boards",): self._boards,
            ("cruise.csv", "points.csv", "north", "south"): self._stands,
            ("photo.png", "belt.mp4"): self._belt,
            ("clip.mp4", "board.png"): self._bench,
        }

    def path(self, name):
        """None if there is no recipe."""
        for names, make in self._recipes.items():
            if name in names:
                if not (self.store / name).exists():
                    make(self.store)
                return self.store / name
        return None

    def furnish(self, words):
        """Puts the files that `words` name into the working folder, unless the page has written them itself."""
        for before, word in zip(["", *words], words, strict=False):
            name = word.split("/")[0]
            if before != "--out" and not Path(name).exists() and (source := self.path(name)):
                (shutil.copytree if source.is_dir() else shutil.copy)(source, name)

    def _walk(self, store):
        folder = self._request.getfixturevalue("walk_folder")
        frames = list(sl.open_recording(folder, end=WALK_FRAMES))
        write_video(store / "walk.mp4", [np.hstack([frame.left, frame.right]) for frame in frames])
        for name in ("left", "right"):
            cv2.imwrite(str(store / f"{name}.jpg"), getattr(frames[-1], name))
        shutil.copy(folder / "rig.yml", store)
        shutil.copy(folder / "truth/trees.csv", store / "taped.csv")
        for name, file in (("photos", "left.jpg"), ("season", "walk.mp4")):
            (store / name).mkdir()
            shutil.copy(store / file, store / name)

    def _boards(self, store):
        """As the rig of the walk would see a board with the pages' squares of 24 mm."""
        rig = sl.load_rig(self.path("rig.yml"))
        camera = Camera(distortion=(0, 0, 0, 0))
        camera.matrix = rig.left.matrix
        studio = Studio(left=camera, right=camera)
        studio.right_from_left = sl.Pose(np.eye(3), rig.right_from_left.translation * SQUARE_MM / 24)
        (store / "boards").mkdir()
        for number, pose in enumerate(studio.poses(8, width=(0.25, 0.4))):
            for side, image in zip(("left", "right"), studio.shoot(pose), strict=True):
                cv2.imwrite(str(store / f"boards/{side}{number}.png"), image)

    def _stands(self, store):
        stems = survey_folders.stand()
        survey_folders.write_folder(store / "north", stems[stems[:, 1] > 10])
        survey_folders.write_folder(store / "south", stems[stems[:, 1] < 30])
        (store / "cruise.csv").write_text("Tree,Species,DBH (in)\n1,PSME,14.2\n2,PIPO,9.5\n")
        corners = np.array([[-20, 0], [20, 0], [0, 30]])
        points = np.hstack([corners, survey_folders.on_earth(corners)])
        np.savetxt(store / "points.csv", points, "%.8f", ",", header="x_m,y_m,longitude,latitude", comments="")

    def _belt(self, store):
        shift = simulate_shift(ShiftSettings(parts=BELT_PARTS, strangers=0, stops=False, arms=False))
        write_shift(shift, store, False, lambda: None)

    def _bench(self, store):
        cv2.imwrite(str(store / "board.png"), Shot().image())
        write_video(store / "clip.mp4", [belt([(x, 159.5, 0)]) for x in np.arange(99.5, 131, 5)])


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, request):
    return Inputs(tmp_path_factory.mktemp("inputs"), request)


class StandInCamera(ThreadingHTTPServer):
    """Sends a video's first picture as Motion JPEG on loopback. It stands still, so dropped frames change nothing."""

    def __init__(self, video):
        (frame,) = sl.open_recording(video, layout="single", end=1)
        self.jpeg = cv2.imencode(".jpg", frame.left)[1].tobytes()
        super().__init__(("127.0.0.1", 0), _Sender)
        self.url = f"http://127.0.0.1:{self.server_port}/camera"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Sender(BaseHTTPRequestHandler):
    def do_GET(self):
        heading = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(self.server.jpeg)
        with suppress(OSError):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=next\r\n\r\n")
            while True:
                self.wfile.write(heading + self.server.jpeg + b"\r\n")
                time.sleep(0.05)


def with_stand_ins(words, inputs, stack):
    """No camera, broker or address that a page names is ever reached: each is replaced by one of the test's own."""
    ours, added = [], []
    for before, word in zip(["", *words], words, strict=False):
        if before == "--mqtt":
            if not MOSQUITTO:
                pytest.skip("Mosquitto is absent")
            word = stack.enter_context(closing(Mosquitto(Path.cwd()))).url
        elif before == "--host":
            word = "127.0.0.1"
        elif not before.startswith("--") and is_live(word):
            video = inputs.path("walk.mp4" if words[0] in ("survey", "inspect") else "belt.mp4")
            word = stack.enter_context(closing(StandInCamera(video))).url
            added = ["--end", "8"] + ["--keyframe-s", "0.01"] * (words[0] == "survey")
        else:
            assert "://" not in word, f"{word} needs a stand-in"
        ours += sorted(map(str, Path().glob(word))) if "*" in word else [word]
    smaller = SMALLER.get(" ".join(words[:2]), SMALLER.get(words[0], ""))
    return ours + added + smaller.split() + ["--port", "0", "--full-speed"] * ("--serve" in words)


@pytest.fixture
def run_page(stemline, inputs, monkeypatch, capsys):
    """Gives each line or block of a page that was run, with what it printed."""
    monkeypatch.setattr(demo, "BELT_PARTS", BELT_PARTS)

    def run_line(line):
        program, *words = shlex.split(line, comments=True)
        if any(re.search(pattern, line) for pattern in ELSEWHERE):
            if program == "stemline":
                command, rest = parser_of(words)
                command.make_context(words[0], rest)
            return ""
        assert program == "stemline", f"Nothing runs this line: {line}"
        inputs.furnish(words)
        with ExitStack() as stack:
            code, out, error = stemline(*with_stand_ins(words, inputs, stack))
        assert code == 0, f"{line}\n{error}"
        return out

    def run_python(code, names):
        texts = [node.value for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant)]
        inputs.furnish([text for text in texts if isinstance(text, str)])
        assert "://" not in code, "Python gets no stand-in for a camera"
        exec(code, names)
        out = capsys.readouterr().out
        assert "[]" not in out.splitlines(), f"This finds nothing:\n{code}"
        return out

    def run(name):
        printed, names = [], {}
        for language, body in BLOCK.findall(text_of(name)):
            if language == "sh":
                printed += [(line, run_line(line)) for line in body.replace("\\\n", "").splitlines()]
            elif language == "python":
                printed.append((body, run_python(body, names)))
            elif language == "toml":  # its first line is a comment with its name
                Path(body.split()[1]).write_text(body, encoding="utf-8")
        return printed, names

    return run


@pytest.mark.parametrize("name", [name for name in PAGES if name != "line-guide.md"])
def test_the_page_runs(run_page, name):
    printed, names = run_page(name)
    for pattern in PRINTS.get(name, []):
        assert re.search(pattern, "".join(out for _, out in printed)), pattern
    if name == "python.md":
        assert names["state"] == "tracked" and names["box"] == pytest.approx((94, 130, 72, 60), abs=1.5)
        assert len(names["ours"]) and names["picture"].shape == (480, 640, 3)


def test_the_line_guide_runs_and_its_count_is_true(run_page, stemline):
    printed, _ = run_page("line-guide.md")
    demos, located, counts, totals = (
        [out for line, out in printed if line.startswith(f"stemline {name} ")]
        for name in ("demo", "locate", "count", "totals")
    )
    typed, told = (re.search(r"--box ([\d,]+)", text)[1].split(",") for text in (text_of("line-guide.md"), demos[0]))
    assert np.array(typed, int) == pytest.approx(np.array(told, int), abs=2)
    assert [out.count('"event": "count"') for out in counts[:2]] == [BELT_PARTS, BELT_PARTS]
    assert [("x_px" in out, "x_mm" in out) for out in located] == [(True, False), (True, True), (True, True)]
    assert re.search(rf"flange +{BELT_PARTS} ", totals[0])
    assert Path("demo/line/events.jsonl").read_text().count('"event": "count"') == BELT_PARTS
    assert all(Path("demo/line", name).exists() for name in ("overlay.mp4", "taught.png"))
    assert "--overwrite" in stemline("demo", "line")[2]
    assert "--frames" in stemline("demo", "line", "--frames", 9)[2]


@pytest.mark.parametrize("name", PAGES)
def test_no_command_hides_from_the_test(name):
    assert {language for language, _ in BLOCK.findall(text_of(name))} <= {"sh", "python", "toml", "json", "text"}
    assert not re.findall(r"^(?: {4}|\s*```).*", prose_of(name), re.MULTILINE)


def test_what_runs_elsewhere_is_still_in_the_pages_and_has_its_test():
    scripts = "".join(body for name in PAGES for language, body in BLOCK.findall(text_of(name)) if language == "sh")
    for pattern, test in ELSEWHERE.items():
        assert re.search(pattern, scripts, re.MULTILINE) and (test is None or (ROOT / test).exists()), pattern


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    broken = []
    for link in re.findall(r"\]\((?!https://)([^)]*)\)", prose_of(name)):
        file, _, anchor = link.partition("#")
        target = PAGES[name].parent / (file or name)
        if not target.exists() or (anchor and anchor not in anchors_of(target.name)):
            broken.append(link)
    assert not broken


def anchors_of(name):
    headings = re.findall(r"^#+ (.*)", prose_of(name), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    assert {*re.findall(r"\(docs/([\w-]+\.md)", text_of("README.md").partition("## Docs")[2])} == {*PAGES} - {
        "README.md"
    }
    everything = "".join(map(text_of, PAGES))
    assert not [file for file in (ROOT / "docs").iterdir() if f"{file.name})" not in everything]


def test_the_source_names_only_pages_that_exist():
    files = [file for folder in ("src", "benchmarks", "examples", "tests") for file in (ROOT / folder).rglob("*.py")]
    text = "".join(file.read_text(encoding="utf-8") for file in [*files, *ROOT.glob("examples/*.service")])
    assert {*re.findall(r"docs/([\w-]+\.md)", text)} <= {*PAGES}


def test_every_command_and_option_is_in_the_reference():
    sections = dict(re.findall(r"^## (.*)\n((?:(?!^## ).*\n)*)", text_of("commands.md"), re.MULTILINE))
    top, _ = parser_of([])
    assert {*top.commands} <= {*sections}
    for name, command in [("Shared options", top), *top.commands.items()]:
        places = ["Shared options", name, *(["survey", "count"] if name == "batch" else [])]
        named = {*re.findall(r"--[\w-]+", "".join(sections[place] for place in places))}
        offered = [command] if command is top else commands_under(command)
        assert not {option for one in offered for option in options_of(one)} - named, name


def test_every_option_that_the_prose_names_exists():
    real = {"--help", "--no-video"}.union(*map(options_of, commands_under(parser_of([])[0])))
    spans = [span for name in PAGES for span in re.findall(r"`([^`]+)`", prose_of(name))]
    ours = [span for span in spans if span.split()[0] in ("stemline", *cli.COMMANDS) or span.startswith("--")]
    assert not {*re.findall(r"--[\w-]+", " ".join(ours))} - real


def test_every_public_name_is_in_the_reference():
    assert {*re.findall(r"\bsl\.(\w+)", text_of("python.md"))} == {*sl.__all__}


def test_the_papers_equations_lead_to_code():
    rows = [line.split("|") for line in text_of("papers.md").splitlines() if line.count("|") == 5]
    names = [name for row in rows for name in re.findall(r"`(\w+\.[\w.]+)`", row[3])]
    assert len(names) > 30
    for name in names:
        package, module, *inside = name.split(".")
        if package == "training":  # importing it takes PyTorch
            found = ast.parse((ROOT / f"src/stemline/training/{module}.py").read_text(encoding="utf-8")).body
            assert inside[0] in [getattr(node, "name", None) for node in found], name
        else:
            pkgutil.resolve_name(f"stemline.{package}.{module}:{'.'.join(inside)}")


def test_the_field_guides_accuracy_is_the_error_models():
    rows = re.findall(r"^\| (survey|single shot) at \w+ \|(.*)\|$", text_of("field-guide.md"), re.MULTILINE)
    assert rows
    for use, cells in rows:
        focal_px, baseline_cm, *deviations_cm, range_m = map(float, cells.split("|"))
        pinhole, is_checked = Pinhole(focal_px, 0, 0, baseline_cm / 100), use == "survey"
        assert deviations_cm == [round(diameter_sd_cm(pinhole, at_m, 20, is_checked), 1) for at_m in (3, 5, 8, 12)]
        assert range_m == pytest.approx(measuring_range_m(pinhole, is_checked), abs=0.6)
