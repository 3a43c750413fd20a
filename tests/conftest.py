import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from stemline.cli import main
from stemline.jobs.simulation import write_walk
from stemline.simulate.settings import WalkSettings
from stemline.simulate.walk import Walk

pytest_plugins = ["browsers"]

DATA = Path(os.environ.get("STEMLINE_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the real data is absent")
    return DATA


@pytest.fixture(scope="session")
def walk():
    """Nine metres across a 25% slope, with shrubs, sway and jumps in exposure."""
    return Walk(WalkSettings(seed=5, frames=90, stems_per_ha=800, slope=0.25, shrubs=0.5))


@pytest.fixture(scope="session")
def walk_folder(walk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("walk")
    write_walk(walk, folder)
    return folder


@pytest.fixture(scope="session")
def frames(walk_folder):
    import stemline as sl

    return list(sl.open_recording(walk_folder))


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
