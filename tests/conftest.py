import fcntl
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import stemline as sl
from stemline.cli import main
from stemline.jobs.simulation import write_walk
from stemline.jobs.survey import run_survey
from stemline.simulate.settings import WalkSettings
from stemline.simulate.walk import Walk

pytest_plugins = ["browsers"]

DATA = Path(os.environ.get("STEMLINE_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--record-levels", action="store_true", help="write test_accuracy.py's figures as its new levels")


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the real data is absent")
    return DATA


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, request):
    """Gives the folder of a name, which the first worker to ask has filled for all. No test may change it."""
    home = tmp_path_factory.getbasetemp()
    home = home.parent if hasattr(request.config, "workerinput") else home

    def folder_of(name, fill):
        folder = home / f"once-{name}"
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                fill(scratch := tmp_path_factory.mktemp(name))
                scratch.rename(folder)
        return folder

    return folder_of


@pytest.fixture(scope="session")
def walk():
    """Nine metres across a 25% slope, with shrubs, sway and jumps in exposure."""
    return Walk(WalkSettings(seed=5, frames=90, stems_per_ha=800, slope=0.25, shrubs=0.5))


@pytest.fixture(scope="session")
def walk_folder(walk, made_once):
    def render(folder, shoot=walk.shoot):
        def keeping_depth(index):
            moment = shoot(index)
            np.save(folder / f"{index}.npy", moment.shot.depth_m)
            return moment

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(walk, "shoot", keeping_depth)
            write_walk(walk, folder / "walk")

    return made_once("walk", render) / "walk"


@pytest.fixture(scope="session")
def true_depth_m(walk_folder):
    """Gives the left camera's, for the number of a frame."""
    return lambda index: np.load(walk_folder.parent / f"{index}.npy")


@pytest.fixture(scope="session")
def frames(walk_folder):
    return list(sl.open_recording(walk_folder))


@pytest.fixture(scope="session")
def survey_folder(walk_folder, made_once):
    """The results of the walk, with default settings."""
    return made_once("survey", lambda out: run_survey(sl.open_recording(walk_folder), out, sl.SurveySettings()))


@pytest.fixture
def stemline(monkeypatch, capsys, tmp_path):
    """Any exception but the exit itself fails the test, as a traceback would fail the user."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["stemline", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or 0, *capsys.readouterr()

    return run
