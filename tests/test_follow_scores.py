import csv
import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from helpers import write_folder, write_video
from test_follow_command import scene

from stemline.core.errors import InputError
from stemline.io.numbers import read_numbers
from stemline.io.otb import read_boxes, read_targets
from stemline.scoring.following import combine, score_sequence

NOWHERE = [np.nan] * 4
BOX = [10, 10, 20, 20]
FIRST = [(21 + 2 * n, 11, 30, 24) for n in range(12)]  # the truth of `scene`, from 1
SECOND = [(101, 71 - n, 28, 28) for n in range(12)]


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.fixture
def otb(tmp_path):
    """A video with one target, frames with two and an empty third, and what else lies about in such folders."""
    folder = tmp_path / "otb"
    write_rows(folder / "One/groundtruth_rect.txt", FIRST)
    write_video(folder / "One/video.mp4", scene(12))
    write_video(folder / "One/overlay.mp4", scene(3))
    write_folder(folder / "Two/img", scene(12))
    for number, rows in enumerate((FIRST, SECOND, []), 1):
        write_rows(folder / f"Two/groundtruth_rect.{number}.txt", rows)
    for stray in ("One.zip", "Two/img/Thumbs.db", "__MACOSX/One/._groundtruth_rect.txt", "notes/attrs.txt"):
        write_rows(folder / stray, ["stray"])
    return folder


def figures(stemline, *arguments):
    code, printed, message = stemline("score", *arguments, "--json")
    assert code == 0, message
    return json.loads(printed)["methods"]


@pytest.mark.parametrize(
    ("seed", "precision", "auc", "mean_precision"),
    [
        (0, 1.0, 0.613095238, 0.884803922),
        (1, 0.942857143, 0.46462585, 0.794117647),
        (2, 0.59, 0.267619048, 0.622745098),
        (3, 0.346153846, 0.207692308, 0.499698341),
    ],
)
def test_scores_equal_those_of_got10k(seed, precision, auc, mean_precision):
    """As got10k 0.1.3's ExperimentOTB gave them. Whole pixels, at even seeds, put frames right on the thresholds."""
    rng, count = np.random.default_rng(seed), 40 + 30 * seed
    truth = rng.integers((1, 1, 5, 5), (300, 200, 60, 90), (count, 4)).astype(float)
    found = truth + rng.normal(0, (4 + 5 * seed,) * 2 + (1, 1), (count, 4)).round(seed % 2)
    score = score_sequence(found, truth)
    assert (score.precision, score.auc, score.precision_curve.mean()) == pytest.approx((precision, auc, mean_precision))


def test_the_toolkits_conventions():
    assert score_sequence([[0.1, 0.7, 0.2, 0.1]] * 2, [[0.1, 0.7, 0.2, 0.1]] * 2).auc == pytest.approx(20 / 21)
    assert score_sequence([NOWHERE, [22, 26, 20, 20], [22, 26.1, 20, 20]], [BOX] * 3).precision == 2 / 3
    assert score_sequence([BOX, [0, 0, 0, 0], [90, 90, 5, 5], NOWHERE], [BOX] * 4).precision == 0.5
    short, long = score_sequence([BOX], [BOX]), score_sequence([BOX] + [[90, 90, 5, 5]] * 9, [BOX] * 10)
    assert combine([short, long]).precision == pytest.approx(0.55)
    with pytest.raises(InputError, match="shows the object"):
        score_sequence([BOX], [NOWHERE])


@pytest.mark.parametrize(("delay", "found"), [(0, 1), (5, 1), (6, 0)])
def test_absence_and_return(delay, found):
    """It leaves, peeps in, leaves, and comes back, to be in full view from frame 9. Then it leaves for good."""
    visible = np.array([1, 1, 0, 0, 0.3, 0, 0, 0.2, 0.8] + [0.9] * 8 + [0])
    truth = np.where(visible[:, None] > 0, BOX, np.nan)
    states = ["tracked"] * 3 + ["occluded"] + ["lost"] * (5 + delay) + ["tracked"] * (9 - delay)
    score = score_sequence([BOX] * 18, truth, states, visible)
    assert (score.precision, score[2:]) == (1, (18, 5, 3, 1, found))
    assert score_sequence([BOX] * 18, truth, states)[5:] == (2, delay == 0)
    assert score_sequence([[17, 10, 20, 20]] * 18, truth, states, visible).returns_found == 0
    assert score_sequence(truth, truth)[3:] == (5, 5, 2, 2), "without states, an empty box says lost"


@pytest.mark.parametrize(
    "text",
    [
        "11,21.5,30,40\n0,0,0,0\n",
        "\ufeff11\t21.5\t30\t40\t\r\nNaN\tNaN\tNaN\tNaN\r\n\r\n",
        " 11  21.5, 30 ,40\rnan nan nan nan",
        "# x;y;w;h\n11;21,5;30;40\n-1;-1;-1;-1\n",
        '"1.1e+01","21.5","30","40"\n5,5,0,9\n',
    ],
)
def test_boxes_as_people_save_them(tmp_path, text):
    (tmp_path / "boxes.txt").write_bytes(text.encode())
    np.testing.assert_array_equal(read_boxes(tmp_path / "boxes.txt"), [[10, 20.5, 30, 40], NOWHERE])


@pytest.mark.parametrize("line", [2, 3, 6, 11])
@pytest.mark.parametrize("fault", ["1,2,x,4", "1,2,inf,4"])
def test_the_first_faulty_line_is_named(tmp_path, line, fault):
    lines = ["", *["1,2,3,4"] * 10, "1,2,3"]
    lines[line - 1] = fault
    (tmp_path / "boxes.txt").write_text("\n".join(lines))
    with pytest.raises(InputError, match=f"line {line}:"):
        read_numbers(tmp_path / "boxes.txt", gaps=True)


@pytest.mark.parametrize(
    ("name", "frames", "rows", "first", "last", "first_row"),
    [
        ("David", 770, 471, 300, 770, 1),
        ("david", 471, 471, 1, 471, 1),
        ("Diving", 231, 215, 1, 215, 1),
        ("Football1", 81, 74, 1, 74, 1),
        ("Freeman3", 474, 460, 1, 460, 1),
        ("Freeman4", 297, 283, 1, 283, 1),
        ("Tiger1", 354, 354, 6, 354, 6),
        ("Tiger1", 354, 349, 6, 354, 1),
        ("Tiger1", 30, 30, 1, 30, 1),
    ],
)
def test_otb_100s_ranges(tmp_path, name, frames, rows, first, last, first_row):
    images = [np.full((32, 32, 3), (n // 256, n % 256, 0), np.uint8) for n in range(1, frames + 1)]
    write_folder(tmp_path / name / "img", images)
    write_rows(tmp_path / name / "groundtruth_rect.txt", [(n, 1, 5, 5) for n in range(1, rows + 1)])
    (target,) = read_targets(tmp_path)
    shown = [image[0, 0] @ [256, 1, 0] for image in target.images(target.open(), pytest.fail)]
    assert shown == list(range(first, last + 1))
    assert target.boxes[:, 0].tolist() == list(range(first_row - 1, rows))


def test_a_folder_is_followed_plotted_and_tabled(stemline, otb, tmp_path):
    (found,) = figures(stemline, otb, "--out", "plots").values()
    assert list(found["sequences"]) == ["One", "Two.1", "Two.2"]
    assert (found["frames"], found["precision"], found["absence_noticed"]) == (36, 1, None)
    assert found["auc"] == pytest.approx(np.mean([one["auc"] for one in found["sequences"].values()]))
    assert found["auc"] > 0.8
    assert found["frames_per_s"] > 0
    rows = list(csv.DictReader((tmp_path / "plots/sequences.csv").read_text().splitlines()))
    assert [float(row["auc"]) for row in rows] == [round(one["auc"], 3) for one in found["sequences"].values()]
    for name in ("precision.png", "success.png"):
        assert (cv2.imread(str(tmp_path / "plots" / name)) == (178, 114, 0)).all(axis=2).sum() > 500
    assert stemline("score", otb / "One")[1].splitlines()[-1].split()[:3] == ["overall", "12", "1.000"]
    assert "--overwrite" in stemline("score", otb, "--out", "plots")[2]


def test_saved_results_score_as_the_run_does(stemline, otb, tmp_path):
    boxes = ("--box", "20,10,30,24", "--box", "100,70,28,28")
    stemline("follow", otb / "One", *boxes[:2], "--out", "results/ours/one.jsonl")
    stemline("follow", otb / "Two", *boxes, "--out", "results/ours/Two.csv")
    for name, rows in (("One", FIRST), ("Two-1", FIRST), ("two_2", SECOND)):
        write_rows(tmp_path / f"results/exact/{name}.txt", rows)
    run, saved = figures(stemline, otb)["default"], figures(stemline, "results", otb)
    assert saved["ours"]["auc"] == pytest.approx(run["auc"], abs=0.005)
    assert saved["exact"]["auc"] == pytest.approx(20 / 21)
    assert figures(stemline, "results/ours", otb) == {"ours": saved["ours"]}
    alone = write_rows(tmp_path / "anno.txt", FIRST)
    for truth in (otb, otb / "One", otb / "One/groundtruth_rect.txt", alone):
        one = figures(stemline, "results/ours/one.jsonl", truth)["one"]
        assert one["auc"] == saved["ours"]["sequences"]["One"]["auc"]
    sheet = tmp_path / "results/ours/Two.csv"
    sheet.write_text("\ufeff" + sheet.read_text().replace(",", ";").replace(".", ","), newline="\r\n")
    assert figures(stemline, "results", otb) == saved
    (tmp_path / "results/exact/One.txt").unlink()
    assert "2 of 3" in stemline("score", "results/ours/one.jsonl", otb)[2]
    assert "exact has no result for One" in stemline("score", "results", otb)[2]


def test_absence_is_scored_from_the_files(stemline, tmp_path):
    """The object first appears in frame 1, is gone in frames 3 and 4, and is wholly back in frame 6."""
    write_rows(tmp_path / "s/groundtruth_rect.txt", [[0] * 4, BOX, BOX, [0] * 4, NOWHERE, BOX, BOX])
    write_rows(tmp_path / "s/visible.txt", [[share] for share in (0, 1, 1, 0, 0, 0.5, 1)])
    states = ["tracked", "tracked", "tracked", "lost", "tracked", "lost"]
    rows = [(frame, 1, 9, 9, 20, 20, state) for frame, state in enumerate(states, 1)]
    write_rows(tmp_path / "r.csv", [("frame", "id", "x", "y", "width", "height", "state"), *rows])
    found = figures(stemline, "r.csv", "s")["r"]
    assert list(found.values())[:7] == pytest.approx([6, 1, 20 / 21, 2, 0.5, 1, 0])


@pytest.mark.parametrize("container", ["mp4", "mkv"])
@pytest.mark.parametrize(("rows", "mend"), [(11, "Add the missing rows"), (13, "Restore the missing frames")])
def test_truth_and_frames_must_be_as_many(stemline, tmp_path, container, rows, mend):
    write_rows(tmp_path / "s/groundtruth_rect.txt", FIRST[:1] * rows)
    write_video(tmp_path / f"s/clip.{container}", scene(12))
    code, printed, message = stemline("score", "s", "--out", "plots")
    assert (code, printed, (tmp_path / "plots").exists()) == (1, "", False)
    assert all(part in message for part in (f"covers {rows} frames", "has 12", mend))


def test_results_that_do_not_fit_are_refused(stemline, otb, tmp_path):
    stemline("follow", otb / "One", "--box", "24,10,30,24", "--start", 2, "--out", "late.jsonl")
    lines = (tmp_path / "late.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "cut.jsonl").write_text("".join(lines)[:-20])
    (tmp_path / "gap.jsonl").write_text("".join(lines[:3] + lines[4:]))
    write_rows(tmp_path / "short.txt", FIRST[:-1])
    write_rows(tmp_path / "polygons.txt", [range(8)] * 12)
    for arguments, said in {
        ("late.jsonl", "otb/One"): "covers frames 2 to 11",
        ("late.jsonl", "otb/Two"): "has truth for 2",
        ("late.jsonl", "otb"): "named after a sequence",
        ("otb/One", "late.jsonl"): "the result first",
        ("late.jsonl", "otb/notes"): "no groundtruth_rect.txt",
        ("late.jsonl", "otb/One", "--method", "kcf"): "--method",
        ("late.jsonl",): "give the truth after it",
        ("cut.jsonl", "otb/One"): "line 10",
        ("gap.jsonl", "otb/One"): "after frame 4",
        ("short.txt", "otb/One"): "has 11 rows",
        ("polygons.txt", "otb/One"): "8 numbers a line",
    }.items():
        code, printed, message = stemline("score", *arguments)
        assert (code, printed) == (1, "")
        assert said in message


def test_the_real_sequences_open(data):
    targets = read_targets(data / "follow")
    assert len(targets) == 30
    assert all(target.open().count == len(target.boxes) for target in targets)


def test_scoring_from_files_loads_no_kernel_and_no_decoder():
    modules = "stemline.cli.score, stemline.jobs.follow_scores, stemline.jobs.score_kinds, stemline.jobs.scores"
    probe = f"import sys, {modules}, stemline.scoring.tracks; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert not {"numba", "av", "onnxruntime", "shapely"} & {*loaded}
