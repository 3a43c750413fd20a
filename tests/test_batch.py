"""Many recordings at once: against single commands, through kills, and on a real Dask cluster on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from scipy import stats
from servers import free_port, wait_until
from shifts import Belt
from survey_folders import correct, rows_of, stand, total_of, write_folder

from stemline.cli.batch_worker import _stemline
from stemline.core.errors import OutputError
from stemline.jobs.batch import machine, processes
from stemline.jobs.batch.folders import claim_folders, read_records
from stemline.jobs.batch.orders import Job, Order, Outcome
from stemline.jobs.batch.recording import Said, bring_up_to_date
from stemline.jobs.batch.summary import summarise, summary_text, write_summary
from stemline.jobs.checkpoints import SHORTEST_S
from stemline.jobs.recompute import recompute
from stemline.jobs.survey_folder import open_folder

BELT = Belt()
SURVEY = Job("survey", {}, [], [])


def touch(path, text="frames"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def claim(out, *recordings, job=SURVEY):
    out.mkdir(exist_ok=True)
    return [folder.name for folder in claim_folders(out, recordings, job, read_records(out)).values()]


def summary_of(out):
    summary = json.loads((out / "summary.json").read_text())
    return summary, {one["name"]: one for one in summary["recordings"]}


def start(*words, **more):
    return subprocess.Popen([sys.executable, "-m", *map(str, words)], text=True, **more)


def workers_under(process):
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [child] * (processes.PROGRAM in child.cmdline())
    return found


def are_gone(workers):
    with suppress(psutil.NoSuchProcess):
        return all(not one.is_running() or one.status() == psutil.STATUS_ZOMBIE for one in workers)


class Season:
    """Plots whose surveys are made up from the text in their recordings, so that no picture is needed."""

    def __init__(self, home):
        self.home, self.out, self.walks = home, home / "out", 0

    def update(self, name, overwrite=False, **options):
        files = [key for key, value in options.items() if isinstance(value, Path)]
        job = Job("survey", options | {key: str(options[key]) for key in files}, files, [], overwrite=overwrite)
        (folder,) = claim(self.out, self.home / name)
        order = Order(job, str(self.home / name), str(self.out / folder), "", "")
        return order, bring_up_to_date(order, self._survey)

    def _survey(self, words):
        out, self.walks = Path(next(word[6:] for word in words if word.startswith("--out="))), self.walks + 1
        count = int(Path(words[1]).read_text())
        made = write_folder(self.home / f"walk {self.walks}", stand(count, count), ending=self.walks)
        (made / "run.json").write_text(json.dumps(json.loads((made / "run.json").read_text()) | {"ending": "complete"}))
        shutil.copytree(made, out, dirs_exist_ok=True)
        recompute(open_folder(out))
        return Said(False, [], [], [])


@pytest.fixture
def season(tmp_path):
    touch(tmp_path / "a.mp4", "20")
    return Season(tmp_path)


@pytest.fixture(scope="module")
def belt(tmp_path_factory):
    home = tmp_path_factory.mktemp("belt")
    BELT.teach(home / "bracket.part")
    for name, parts in (("short", 3), ("=long", 6), ("shift", 60)):
        BELT.record(home / f"{name}.mp4", parts)
    return home


def test_names_never_collide_and_stay(tmp_path):
    names = ("north/plot.mp4", "south/Plot.mov", "SUMMARY.csv.mp4", "mine.mp4", "a:b.mp4", ".batch.mp4", "nul.mp4")
    paths, out = [touch(tmp_path / "in" / name) for name in names], touch(tmp_path / "out/Mine/notes.txt").parents[1]
    assert claim(out, tmp_path / "mistyped/a_b.mp4") == ["a_b"]
    first = claim(out, *paths)
    assert first == ["north-plot", "south-Plot", "in-SUMMARY.csv", "in-mine", "a_b", "batch", "_nul"]
    shutil.copytree(out / "a_b", out / "z")
    more = [touch(tmp_path / "else" / name) for name in ("north/plot.mp4", "north/plot.avi", "A_B.mp4")]
    assert claim(out, *more, *paths[::-1]) == ["north-plot-3", "north-plot-2", "else-A_B", *first[::-1]]
    with pytest.raises(OutputError, match="batch of surveys"):
        claim(out, *paths, job=Job("count", {}, [], []))


def test_the_summary_agrees_with_the_tree_lists(season):
    counts = {"a.mp4": 20, "=b.mp4": 45, "c.mp4": 31, "clearing.mp4": 0}
    for name, count in counts.items():
        touch(season.home / name, str(count))
    failed = Order(SURVEY, "/in/bad.mp4", str(season.out / "bad"), "", ""), Outcome("failed", error="-No video.")
    write_summary(season.out, summarise(SURVEY, [failed, *map(season.update, counts)]))
    summary, rows = summary_of(season.out)[0], rows_of(season.out / "summary.csv")
    plots = {
        "stems_per_ha": [count / 0.4 for count in counts.values()],
        "basal_area_m2_ha": [np.pi * ((stand(count, count)[:, 2] / 200) ** 2).sum() / 0.4 for count in counts.values()],
    }
    for name, values in plots.items():
        expected = pytest.approx([np.mean(values), stats.sem(values)], abs=1e-3)
        assert [summary["mean"][name], summary["standard_error"][name]] == expected
        assert [float(row[name]) for row in rows[-2:]] == expected
    assert (summary["format_version"], summary["n"], summary["left_out"], rows[-1]["n"]) == (1, 4, ["bad"], "4")
    assert (rows[0]["name"], rows[2]["message"]) == ("'=b", "'-No video.")
    assert summary_text(summary).endswith("Left out: bad.")
    assert summarise(SURVEY, [season.update("a.mp4")])["standard_error"]["stems_per_ha"] is None


def test_only_a_change_of_content_or_settings_walks_again(season):
    def work(**options):
        return season.update("a.mp4", **options)[1].work

    assert [work(), work()] == ["run", "skipped"]
    os.utime(season.home / "a.mp4", (1, 1))
    assert work() == "skipped"
    touch(season.home / "a.mp4", "21")
    assert [work(), work(range_m=9.0), work(range_m=9.0)] == ["run", "run", "skipped"]
    assert work(range_m=9.0, overwrite=True) == "run"
    mask, copy = touch(season.home / "mask.png"), touch(season.home / "copy.png")
    assert [work(mask=mask), work(mask=copy), work(mask=touch(mask, "other"))] == ["run", "skipped", "run"]
    touch(season.home / "a.yml")  # its calibration
    assert work(mask=mask) == "run"
    (season.out / "a/trees.csv").unlink()
    assert work(mask=mask) == "run"


def test_the_summary_follows_corrections_and_they_outlast_a_move(season):
    season.update("a.mp4")
    correct(season.out / "a", {1: {"dbh_cm": 150}}, european=True)
    corrected, diameters = (season.out / "a/trees.csv").read_bytes(), np.append(150, stand(20, 20)[1:, 2])
    (season.home / "disk").mkdir()
    (season.home / "a.mp4").rename(season.home / "disk/a.mp4")
    for options in ({}, {"imperial": True}):
        outcome = season.update("disk/a.mp4", **options)[1]
        assert outcome.work == "recomputed"
        assert outcome.figures["basal_area_m2_ha"] == pytest.approx(np.pi * ((diameters / 200) ** 2).sum() / 0.4, 1e-3)
    inside = np.hypot(*(stand(20, 20)[:, :2] - (50, 20)).T) <= 20
    assert season.update("disk/a.mp4", circle="50,20,20")[1].figures["trees"] == inside.sum() < 20
    assert (season.walks, (season.out / "a/trees.csv").read_bytes()) == (1, corrected)


def test_a_real_survey_keeps_a_corrected_list_aside(walk_folder, tmp_path, monkeypatch):
    def update(end):
        job = Job("survey", {"end": end}, [], [])
        return bring_up_to_date(Order(job, str(walk_folder), str(tmp_path / name), "", ""), _stemline)

    monkeypatch.setattr(sys, "argv", [])
    (name,) = claim(tmp_path, walk_folder)
    update("10")
    correct(tmp_path / name, {}, [{"tree_id": 999, "dbh_cm": 30}])
    corrected, outcome = (tmp_path / name / "trees.csv").read_bytes(), update("11")
    assert (outcome.work, (tmp_path / name / "trees.kept-1.csv").read_bytes()) == ("run", corrected)
    assert "trees.kept-1.csv" in outcome.notes[0]


def test_counts_with_a_bad_recording_and_a_rerun(stemline, belt, tmp_path):
    touch(tmp_path / "s.toml", f"[count]\ndirection = 'left'\nlog = 'a.db'\n[batch]\npart = '{belt}/bracket.part'")
    words = ["batch", belt / "short.mp4", belt / "=long.mp4", touch(tmp_path / "bad.mp4"), "gone.mp4", "--out", "out"]
    words += ["--settings", "s.toml", "--direction", "right"]
    code, text, errors = stemline(*words)
    summary, found = summary_of(tmp_path / "out")
    assert (code, summary["left_out"], summary["total"]["bracket"]["count"]) == (1, ["bad", "gone"], 9)
    assert [found[name]["parts"]["bracket"]["count"] for name in ("short", "=long")] == [3, 6]
    assert all(said in errors for said in ("error: bad: ", "not a video", "error: gone: ", "no use for count's log"))
    assert text.splitlines()[5].split()[:6] == ["total", "n", "=", "2", "bracket", "9"]
    hours = json.loads(stemline("totals", "out/short/counts.db", "--format", "json")[1])["totals"]
    assert sum(hour["count"] for hour in hours) == 3
    again = json.loads(stemline(*words, "--json", "--jobs", 1)[1])
    assert [one["work"] for one in again["recordings"] if one["status"] == "done"] == ["skipped"] * 2
    assert again["total"] == summary["total"]
    assert not workers_under(psutil.Process())


def test_a_process_that_crashes_stops_no_other(stemline, tmp_path, monkeypatch):
    program = """
import json, os, sys
for line in sys.stdin:
    order = json.loads(line)
    if order["recording"].endswith("b.mp4"):
        os.abort()
    print(json.dumps({"status": "done", "warnings": [os.environ["NUMBA_NUM_THREADS"]]}), flush=True)
"""
    monkeypatch.setenv("PYTHONPATH", str(touch(tmp_path / "fragile.py", program).parent))
    monkeypatch.setattr(processes, "PROGRAM", "fragile")
    monkeypatch.setattr(machine, "core_count", lambda: 6)
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr(machine, "usable_bytes", lambda: 2.5 * machine.WORKER_BYTES)
    code, _, errors = stemline("batch", *(touch(tmp_path / f"{name}.mp4") for name in "abcd"), "--out", "out")
    found = summary_of(tmp_path / "out")[1]
    assert (code, [one["status"] for one in found.values()]) == (1, ["done", "failed", "done", "done"])
    assert ("2 at a time" in errors, found["a"]["warnings"]) == (True, ["3"])
    assert "Aborted" in (tmp_path / "out/b/crash.txt").read_text()


def test_a_kernel_is_compiled_by_one_worker_for_all(tmp_path):
    program = """
import pathlib
from stemline.cli.batch_worker import _compile_in_turns
from stemline.core.compute import kernel
_compile_in_turns(pathlib.Path())
@kernel
def double(x):
    return 2 * x
print(flush=True), input()
print(double(2), len(double.stats.cache_misses))
"""
    touch(tmp_path / "doubling.py", program)
    both = [start("doubling", cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(2)]
    for process in both:
        process.stdout.readline()
    for process in both:
        print(file=process.stdin, flush=True)
    assert sorted(process.communicate()[0] for process in both) == ["4 0\n", "4 1\n"]


@pytest.mark.parametrize(("limit", "cores"), [("250000 100000", 3), ("max 100000", 8), ("1600000 100000", 8)])
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, limit, cores):
    monkeypatch.setattr(machine, "CGROUP", touch(tmp_path / "cpu.max", limit).parent)
    monkeypatch.setattr(machine, "core_count", lambda: 8)
    assert machine.usable_cores() == cores


def test_ctrl_c_leaves_no_worker_and_a_rerun_goes_on(stemline, belt, tmp_path):
    words = ["batch", belt / "shift.mp4", belt / "short.mp4", "--part", belt / "bracket.part", "--out", tmp_path / "o"]
    with start("stemline", *words, "--jobs", 1, stderr=subprocess.PIPE) as running:
        wait_until((tmp_path / "o/shift/.checkpoint/counts.db-wal").exists, 120)
        workers = workers_under(running)
        workers[0].suspend()
        code, _, refusal = stemline(*words)
        running.send_signal(signal.SIGINT)
        wait_until(lambda: not (tmp_path / "o/.batch/token").exists())
        workers[0].resume()
        assert (running.wait(60), "Traceback" in running.stderr.read(), are_gone(workers)) == (130, False, True)
    assert (code, "Another batch is using it" in refusal) == (1, True)
    assert summary_of(tmp_path / "o")[0]["left_out"] == ["shift", "short"]
    assert stemline(*words)[0] == 0
    summary, found = summary_of(tmp_path / "o")
    assert (found["shift"]["work"], summary["total"]["bracket"]["count"]) == ("resumed", 63)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["rtsp://me:secret@127.0.0.1:9/a"], "is a live camera"),
        (["--gate", 1, 2, 3, 4], "--gate is for counts"),
        (["--part", "a.mp4", "--swap"], "--swap is for surveys"),
        (["--part", "a.mp4"], "a.mp4"),
        (["--rig", "none.yml"], "none.yml does not exist"),
        (["--min-confidence", 7], "min_confidence"),
        (["--scheduler", "tcp://127.0.0.1:9", "--jobs", 2], "Leave --jobs out"),
        (["--out", "."], "already holds results"),
    ],
)
def test_what_would_fail_them_all_is_refused_at_once(stemline, tmp_path, words, cause):
    before = {touch(tmp_path / name) for name in ("a.mp4", "summary.csv")}
    code, out, error = stemline("batch", "a.mp4", "--out", "out", *words)
    assert (code, out, error.count("\n"), "secret" in error, {*tmp_path.iterdir()}) == (1, "", 1, False, before)
    assert cause in error


class TestOnDask:
    @pytest.fixture
    def dask(self, tmp_path):
        """Starts `dask scheduler` or `dask worker` on loopback, in a folder that is not the batch's."""
        pytest.importorskip("distributed")
        (home := tmp_path / "elsewhere").mkdir()
        port, started = free_port(), []

        def run(kind, **variables):
            own = ["--port", port] if kind == "scheduler" else [run.address, "--nthreads", 2, "--no-nanny"]
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            variables = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(home)} | variables
            started.append(start("dask", kind, *own, *local, cwd=home, env=variables, stderr=subprocess.PIPE))
            return started[-1]

        def ready(process):
            assert any("Scheduler at" in line or "Registered to" in line for line in process.stderr)

        run.address, run.ready = f"tcp://127.0.0.1:{port}", ready
        yield run
        for process in started:
            process.kill()
            process.communicate()

    def test_trees_are_those_of_a_single_survey_though_a_worker_is_killed(self, dask, stemline, walk_folder, tmp_path):
        cluster = [dask(kind) for kind in ("scheduler", "worker", "worker")]
        assert stemline("survey", walk_folder, "--out", "single")[0] == 0
        for process in cluster:
            dask.ready(process)
        (tmp_path / "plot").symlink_to(walk_folder)
        with start("stemline", "batch", "plot", "--out", "out", "--scheduler", dask.address) as running:
            wait_until((tmp_path / "out/plot/.checkpoint/job.json").exists, 120)
            ((busy, its_own),) = [(one, found) for one in cluster[1:] if (found := workers_under(one))]
            its_own[0].suspend()  # so that a checkpoint falls due, however fast this machine is
            time.sleep(SHORTEST_S + 0.1)
            its_own[0].resume()
            wait_until((tmp_path / "out/plot/.checkpoint/state.npz").exists, 120)
            busy.kill()
            assert running.wait(180) == 0
        found = summary_of(tmp_path / "out")[1]["plot"]
        assert (found["work"], are_gone(its_own)) == ("resumed", True)
        assert (tmp_path / "out/plot/trees.csv").read_bytes() == (tmp_path / "single/trees.csv").read_bytes()
        assert found["stems_per_ha"] == total_of(tmp_path / "single")["stems_per_ha"] > 0

    def test_a_cluster_that_cannot_do_the_work_says_why(self, dask, stemline, tmp_path, monkeypatch):
        def refusal(address):
            code, out, error = stemline("batch", touch(tmp_path / "a.mp4"), "--out", "out", "--scheduler", address)
            assert (code, out, error.count("\n")) == (1, "", 1)
            return error

        scheduler = dask("scheduler")
        monkeypatch.setattr("stemline.jobs.batch.cluster.ANSWER_S", 0.5)
        with socket.create_server(("127.0.0.1", 0)) as silent:
            for port in (silent.getsockname()[1], free_port()):
                assert "No Dask scheduler answers" in refusal(f"127.0.0.1:{port}")
        dask.ready(scheduler)
        monkeypatch.setattr("stemline.jobs.batch.cluster.ANSWER_S", 2)
        assert "has no workers" in refusal(dask.address)
        older = touch(tmp_path / "older/stemline-0.1.dist-info/METADATA", "Name: stemline\nVersion: 0.1\n").parents[1]
        dask.ready(dask("worker", PYTHONPATH=str(older)))
        assert "has stemline 0.1, but" in refusal(dask.address)
        monkeypatch.setattr("stemline.jobs.batch.cluster.version", str.upper)  # now all agree
        monkeypatch.setattr("stemline.jobs.batch.cluster.TOKEN", "on no worker's disk")
        assert f"cannot see {tmp_path / 'out'}" in refusal(dask.address)
