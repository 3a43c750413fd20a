"""Installs as a user would, in one fresh environment, so that the kernels are compiled once: `make test-install`."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PYTHON = os.environ.get("STEMLINE_PYTHON", sys.executable)
# Root ignores permissions unless it gives up that right.
OBEDIENT = "setpriv --bounding-set=-dac_override --inh-caps=-dac_override " * (os.geteuid() == 0)
KEEP, BRING_BACK = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/installing.md").read_text("utf-8"), re.DOTALL)
USE_CONTRIB = "python -c 'import cv2; cv2.TrackerCSRT.create(), cv2.ximgproc.thinning'"


class Machine:
    """A user's environment, home and working folder, far from the checkout."""

    def __init__(self, folder):
        self.venv, self.home, self.work, self.temp = (folder / name for name in ("venv", "home", "my work", "temp"))
        for made in (self.home, self.work, self.temp):
            made.mkdir(0o700)
        subprocess.run([PYTHON, "-m", "venv", self.venv], check=True)
        self.env = {name: value for name, value in os.environ.items() if not re.match("PYTHON|NUMBA_CACHE|XDG", name)}
        self.env.setdefault("PIP_CONSTRAINT", (ROOT / "constraints.txt").as_uri())
        self.env["PATH"] = f"{self.venv / 'bin'}:{self.env['PATH']}"

    def run(self, command, code=0, cwd=None, **env):
        done = subprocess.run(
            command, shell=True, cwd=cwd or self.work, env=self.env | env, capture_output=True, text=True
        )
        assert done.returncode == code, f"{command}\n{done.stdout}\n{done.stderr}"
        return done

    def run_read_only(self, command, code=0):
        """With no right to write to the environment or the home folder."""
        self.run(f"chmod -R a-w {self.venv} {self.home}")
        try:
            self.run(f"{OBEDIENT}touch {self.home}/file {self.venv}/file", 1)
            return self.run(OBEDIENT + command, code, HOME=str(self.home), TMPDIR=str(self.temp))
        finally:
            self.run(f"chmod -R u+w {self.venv} {self.home}")

    def demo(self):
        """Gives what it said on stderr."""
        done = self.run_read_only("stemline demo --frames 40 --overwrite --json")
        scores = json.loads(done.stdout)["scores"]
        assert scores["trees_real"] == scores["trees_listed"] > 0
        assert scores["idf1"] > 0.8
        assert (self.work / "demo/survey/overlay.mp4").stat().st_size
        return done.stderr

    def follow_advice(self, command):
        """A command that lacks an extra is mended by what it says to run, which is given back."""
        advice = self.run(command, 1).stderr.partition("Run: ")[2]
        assert "pip install" in advice
        self.run(advice)
        assert "pip install" not in self.run(command, 1).stderr
        return advice


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def machine(tmp_path_factory, wheel):
    folder = tmp_path_factory.mktemp("machine")
    machine = Machine(folder)
    machine.run(f"pip install {wheel}")
    (machine.work / "empty.bag").write_text("#ROSBAG V2.0\n")
    yield machine
    shutil.rmtree(folder)


def test_the_wheel_holds_the_package_and_nothing_else(wheel):
    tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT / "src", text=True).splitlines()
    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert held == {*tracked} >= {"stemline/py.typed", "stemline/detector/stems.onnx"}


def test_the_demo_runs_from_a_read_only_wheel_and_compiles_once(machine, wheel):
    assert machine.run("stemline --version").stdout.strip() == wheel.name.split("-")[1]
    assert "Compiling" in machine.demo()
    assert "Compiling" not in machine.run_read_only("stemline survey demo/walk --out again --video").stderr
    assert not [*machine.venv.rglob("*.nbi"), *machine.home.iterdir()]


def test_a_wheels_missing_extra_is_installed_as_it_says(machine, wheel):
    assert f"{wheel}[ros]" in machine.follow_advice("stemline survey empty.bag --out none")


def test_the_demo_runs_from_a_git_url(machine):
    machine.run(f"pip uninstall -y stemline rosbags && pip install git+{ROOT.as_uri()}")
    machine.demo()
    address = ROOT.as_uri().replace("://", "://localhost")
    assert f"stemline[ros] @ git+{address}@" in machine.follow_advice("stemline survey empty.bag --out none")


def test_all_the_extras_bring_no_second_opencv(machine, wheel):
    plan = json.loads(machine.run(f"pip install -q --dry-run --report - '{wheel}[all]'").stdout)["install"]
    names = [one["metadata"]["name"] for one in plan]
    assert ("pyogrio" in names, [name for name in names if "opencv" in name]) == (True, [])


def test_the_documented_install_leaves_a_users_contrib_working(machine):
    machine.run("pip uninstall -y stemline rosbags opencv-python-headless && pip install opencv-contrib-python")
    machine.run(f"set -e\n{KEEP}", cwd=ROOT)
    machine.demo()
    machine.follow_advice("stemline survey empty.bag --out none")
    machine.run(USE_CONTRIB)
    assert re.findall(r"opencv[\w-]*", machine.run("pip list").stdout) == ["opencv-contrib-python"]


def test_an_opencv_that_lacks_libgl_or_was_overwritten_is_mended_as_told(machine):
    machine.run("pip install opencv-contrib-python && touch libGL.so.1")
    machine.follow_advice("LD_LIBRARY_PATH=. stemline detect none.png")
    machine.run(USE_CONTRIB, 1)
    machine.run(f"set -e\n{BRING_BACK}{USE_CONTRIB}")
