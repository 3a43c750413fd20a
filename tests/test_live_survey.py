import json
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from streams import MEDIAMTX, Sender, Server

import stemline as sl

WARMED = """
import sys, cv2, numba, numpy as np, stemline as sl
from stemline.motion.calibration import Calibrator

def compiled():
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("stemline")]
    kernels = {f for m in modules for f in vars(m).values() if isinstance(f, numba.core.registry.CPUDispatcher)}
    return {(kernel.__name__, n) for kernel in kernels for n in range(len(kernel.signatures))}

def as_from_an_sdk(image):
    return np.frombuffer(image[..., 1].tobytes(), np.uint8).reshape(image.shape[:2])

def walk(survey, convert, count=12):
    for number, frame in enumerate(frames[:count]):
        way = -1 if 30 < number < 36 else 1
        survey.update(convert(frame.left[::way], frame.right[::way], frame.time_s))
    print(compiled() - before)

def resized(size):
    return lambda left, right, time_s: sl.Frame(cv2.resize(left, size), cv2.resize(right, size), time_s)

frames, rig = list(recording := sl.open_recording(sys.argv[1], end=50)), recording.rig
mask = np.zeros((480, 640), bool)
mask[440:] = True
survey, papers, alone = sl.Survey(rig), sl.Survey(rig, sl.SurveySettings(method="paper")), sl.Survey(None)
before = compiled()
walk(survey, sl.Frame, 50)
walk(papers, sl.Frame)
walk(alone, lambda left, _, time_s: sl.Frame(left, None, time_s))
walk(sl.Survey(rig, mask=mask), lambda left, right, time_s: sl.Frame(*map(as_from_an_sdk, (left, right)), time_s))
walk(sl.Survey(rig), resized((1280, 960)), 5)
walk(sl.Survey(rig, sl.SurveySettings(nearest_m=0.1)), resized((320, 240)))
walk(sl.Survey(rig), lambda left, _, time_s: sl.Frame(left, None, time_s, np.load(f"{sys.argv[1]}/../0.npy")), 2)
Calibrator._delay_s = 0.01
walk(sl.Survey(rig), sl.Frame)
print(len(before) > 20)
"""


def test_no_size_setting_or_kind_of_frame_leaves_anything_to_compile_once_the_walk_begins(walk_folder):
    assert subprocess.check_output([sys.executable, "-c", WARMED, walk_folder], text=True) == "set()\n" * 8 + "True\n"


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
