import json
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from streams import MEDIAMTX, Sender, Server

import stemline as sl

WARMED = """
import sys, numba, stemline as sl
from stemline.jobs.warm_up import warm_up

def compiled():
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("stemline")]
    kernels = {f for m in modules for f in vars(m).values() if isinstance(f, numba.core.registry.CPUDispatcher)}
    return {(kernel.__name__, n) for kernel in kernels for n in range(len(kernel.signatures))}

recording = sl.open_recording(sys.argv[1], end=50)
warm_up(survey := sl.Survey(recording.rig), recording.rig, recording.size)
before = compiled()
for number, frame in enumerate(recording):
    survey.update(sl.Frame(frame.left[::-1], frame.right[::-1], frame.time_s) if 30 < number < 36 else frame)
print(len(before) > 20, compiled() - before)
"""


def test_nothing_is_left_to_compile_once_the_walk_begins(walk_folder):
    assert subprocess.check_output([sys.executable, "-c", WARMED, walk_folder], text=True) == "True set()\n"


@pytest.mark.skipif(not MEDIAMTX, reason="MediaMTX is absent")
def test_a_survey_of_a_stream_repeats_on_its_record_and_keeps_no_login(walk, frames, stemline, tmp_path):
    def there_and_back(number):
        frame = frames[abs(number % 178 - 89)]
        return [np.hstack([frame.left, frame.right])]

    sl.save_rig(walk.rig, tmp_path / "rig.yml")
    (tmp_path / "server").mkdir()
    with (
        closing(Server(tmp_path / "server", ("me", "secret"))) as server,
        closing(Sender([server.url()], there_and_back, rate_hz=15)),
    ):
        url = server.url(login="me:secret@")
        code, *said = stemline("survey", url, "--rig", "rig.yml", "--end", 25, "--record", "seen", "--out", "live")
    assert (code, stemline("survey", "seen", "--out", "again")[0]) == (0, 0)
    run = json.loads((tmp_path / "live/run.json").read_text())
    live = run["inputs"]["live"]
    assert (run["ending"], live["frames"], live["recorded_frames"], run["trees"] > 3) == ("complete", 25, 25, True)
    assert said[1].count("dropped") == (live["dropped_frames"] > 0)
    for name in ("trees.csv", "trajectory.txt", "tracks.txt"):
        assert (tmp_path / "live" / name).read_bytes() == (tmp_path / "again" / name).read_bytes()
    kept = [path for folder in ("live", "seen") for path in (tmp_path / folder).iterdir()]
    assert not any(b"secret" in content for content in [*map(str.encode, said), *(p.read_bytes() for p in kept)])
