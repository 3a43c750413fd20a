"""`teach`, `locate` and the guide, as a user meets them."""

import json
import shutil
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from boards import SQUARE_MM, Shot
from helpers import write_folder, write_video
from part_pictures import BOX, MIDDLE, SIZE, belt, cover

import stemline as sl
from stemline.io import part_examples
from stemline.io.images import read_image, read_opacity

POSES = [(60.3, 70.6, 30), (160.5, 170.2, -120), (255.8, 75.1, 175)]
BOX_TEXT = ",".join(map(str, BOX))
CROP = np.s_[90:150, 124:196]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    hook = belt([], [(*MIDDLE, 0)])
    images = {"one": belt(), "three": belt(POSES), "empty": belt([]), "crop": belt()[CROP]}
    for name, image in (images | {"mixed": belt(POSES[:2], POSES[2:])}).items():
        cv2.imwrite(str(folder / f"{name}.png"), image)
    write_video(folder / "belt.mp4", [images["empty"], images["three"], images["one"], images["empty"]])
    for name, image in (("bracket", images["one"]), ("hook", hook)):
        sl.save_part(sl.Part.teach([image], [BOX], name=name), folder / f"{name}.part")
    return folder


@pytest.fixture(autouse=True)
def copies(pictures, tmp_path):
    shutil.copytree(pictures, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def locate(stemline):
    def run(*arguments):
        code, out, error = stemline("locate", *arguments)
        assert code == 0, error
        return sorted(map(json.loads, out.splitlines()), key=lambda line: (line["image"], line["x_px"]))

    return run


def at_poses(lines, poses=POSES, within=0.3):
    found = [(line["x_px"], line["y_px"], line["angle_deg"]) for line in lines]
    return len(found) == len(poses) and np.allclose(found, poses, atol=within)


def png_with_exif_turn(image):
    """Stored on its side, with the tag that turns it a quarter clockwise."""
    plain = cv2.imencode(".png", np.ascontiguousarray(np.rot90(image)))[1].tobytes()
    chunk = b"eXIf" + b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, 6, 0, 0)
    return plain[:33] + struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) + plain[33:]


@pytest.mark.parametrize(
    "source",
    [
        ["one.png", "--box", BOX_TEXT],
        ["--box", "124,", "90,", "72,", "60", "one.png"],
        ["crop.png"],
        ["belt.mp4", "--frame", 2, "--box", BOX_TEXT],
        ["belt.mp4", "--frame", 2, "--box", BOX_TEXT, "--frame", 1, "--box", "220,45,72,60"],
        ["frames", "--frame", 1, "--box", BOX_TEXT],
        ["one.png", "three.png", "--box", BOX_TEXT, "--box", "220,45,72,60"],
    ],
)
def test_a_part_is_taught_from_an_image_a_crop_or_a_frame(stemline, locate, tmp_path, source):
    write_folder(tmp_path / "frames", [belt([]), belt()])
    code, out, _ = stemline("teach", *source, "--out", "new/Träger 1.part", "--picture", "taught.png")
    assert code == 0
    assert all(fact in out for fact in ("'Träger 1'", "72x60 px", "symmetry   none", "a score of 0."))
    assert min(read_image(tmp_path / "taught.png").shape[:2]) > 400
    lines = locate("new/Träger 1.part", "three.png", "empty.png")
    assert at_poses(lines)
    assert list(lines[0].items())[:2] == [("image", "three.png"), ("part", "Träger 1")]


def write_set(kind):
    """Two photos with a bracket, one of them with a hook too, and one with only a hook."""
    scenes = [([(*MIDDLE, 0)], []), ([(80, 100, 90), (2, 200, 0)], [(230, 120, 0)]), ([], [(100, 100, 0)])]
    root = write_folder(Path("set/images"), [belt(*scene) for scene in scenes]).parent
    shapes = [[cover([pose]) for pose in brackets] for brackets, _ in scenes]
    boxes = [[(0, *cv2.boundingRect(np.uint8(shape > 0.5))) for shape in each] for each in shapes]
    boxes = [
        own + [(1, x - 30, y - 24, 60, 48) for x, y, _ in hooks] for own, (_, hooks) in zip(boxes, scenes, strict=True)
    ]
    if kind == "masks":
        write_folder(root / "masks", [np.uint8(255 * (cover(brackets) > 0.5)) for brackets, _ in scenes])
    elif kind == "yolo":
        (root / "labels").mkdir()
        (root / "classes.txt").write_text("bracket\nhook\n")
        for number, each in enumerate(boxes):
            rows = [(label, *np.divide([x + w / 2, y + h / 2, w, h], SIZE * 2)) for label, x, y, w, h in each]
            np.savetxt(root / f"labels/{number:06}.txt", rows, "%g")
    else:
        document = {
            "images": [{"id": number, "file_name": f"{number:06}.png"} for number in range(3)],
            "categories": [{"id": 0, "name": "bracket"}, {"id": 1, "name": "hook"}],
            "annotations": [
                {"image_id": number, "category_id": label, "bbox": box}
                for number, each in enumerate(boxes)
                for label, *box in each
            ],
        }
        (root / "labels.json").write_text(json.dumps(document))
    return shutil.make_archive("set", "zip", root) if kind == "zip" else root


@pytest.mark.parametrize("kind", ["yolo", "coco", "zip", "masks"])
def test_a_label_set_gives_its_whole_parts_of_one_class(stemline, locate, kind):
    source, choice = write_set(kind), ["--class", "bracket"] * (kind != "masks")
    if choice:
        assert "'bracket', 'hook'. Choose one with --class" in stemline("teach", source, "--out", "a.part")[2]
        assert "no class 'nut'" in stemline("teach", source, "--class", "nut", "--out", "a.part")[2]
    code, out, error = stemline("teach", source, *choice, "--out", "a.part")
    assert (code, "2 examples and 1 picture of what it is not" in out, "cut by" in error) == (0, True, True)
    assert at_poses(locate("a.part", "mixed.png"), POSES[:2], within=0.6)


def test_not_takes_every_file_that_a_pattern_gives(stemline, locate, tmp_path):
    write_folder(tmp_path / "crops", [belt()[CROP], np.rot90(belt()[CROP])])
    near_copies = [belt([pose], holes=[(-20, -12)]) for pose in POSES[:2]]
    bad = sorted(write_folder(tmp_path / "bad", near_copies).iterdir())
    write_video(tmp_path / "empty.mp4", [belt([])] * 50)
    code, out, _ = stemline("teach", "crops", "--not", *bad, "empty.mp4", "--out", "a.part")
    assert (code, "2 examples and 15 pictures of what it is not" in out) == (0, True)
    assert (len(locate("a.part", "three.png")), locate("a.part", "bad")) == (3, [])
    assert "1 example and 1 picture" in stemline("teach", "--not", bad[0], "crop.png", "--out", "b.part")[1]


@pytest.mark.parametrize("way", ["image", "box", "jpeg", "alpha"])
def test_a_mask_leaves_out_what_lies_beside_the_part(stemline, locate, way):
    image, mask = belt(), np.uint8(255 * (cover([(*MIDDLE, 0)], holes=()) > 0.5))
    for x in range(160, 192, 8):
        image[92:112, x : x + 4] = 255
    cv2.imwrite("photo.png", np.dstack([image, mask]) if way == "alpha" else image)
    name = "mask.jpg" if way == "jpeg" else "mask.png"
    cv2.imwrite(name, mask[CROP] // 255 if way == "box" else mask)
    assert stemline("teach", "photo.png", "--box", BOX_TEXT, *["--mask", name] * (way != "alpha"), "--out", "a")[0] == 0
    lines = locate("a", "three.png")
    assert at_poses(lines)
    assert min(line["score"] for line in lines) > 0.9


@pytest.mark.parametrize(("tone", "grounds"), [(15, [120]), (20, [120]), (130, [40, 220]), (225, [60, 250])])
def test_a_cut_out_is_found_on_belts_that_its_file_does_not_show(stemline, locate, tone, grounds):
    alpha = np.uint8(255 * cover([(*MIDDLE, 0)]))[96:144, 130:190]
    cv2.imwrite("cut.png", np.dstack([np.uint8(tone * (alpha > 0))] * 3 + [alpha]))
    assert stemline("teach", "cut.png", "--out", "a")[0] == 0
    for ground in grounds:
        cv2.imwrite("scene.png", belt(POSES, ground=ground, tone=tone))
        assert at_poses(locate("a", "scene.png"), within=0.5)


def test_photos_as_people_have_them_give_the_same_matches(locate, tmp_path):
    image = belt(POSES)
    opaque = np.dstack([image, np.full(image.shape[:2], 255, np.uint8)])
    write_folder(tmp_path / "all", [image[..., 0], image.astype(np.uint16) << 8, image.astype(np.uint16) << 4, opaque])
    (tmp_path / "all/TURNED ä.PNG").write_bytes(png_with_exif_turn(image))
    (tmp_path / "all/._x.png").write_text("no picture")
    assert at_poses(locate("bracket.part", "all"), POSES * 5)
    opaque[:50, :90, 3] = 0
    (tmp_path / "cut.png").write_bytes(png_with_exif_turn(opaque))
    assert np.array_equal(read_opacity(tmp_path / "cut.png"), opaque[..., 3] > 0)


def test_options_narrow_and_widen_the_search(stemline, locate):
    assert at_poses(locate("bracket.part", "three.png", "--region", 100, 0, 100, 240), POSES[1:2])
    assert at_poses(locate("bracket.part", "three.png", "--max-turn-deg", 45), POSES[:1])
    cv2.imwrite("near.png", cv2.resize(belt(POSES), None, fx=1.3, fy=1.3))
    assert locate("bracket.part", "near.png") == []
    assert stemline("teach", "crop.png", "--out", "a", "--max-scale", 1.4, "--name", "L")[0] == 0
    for lines in (locate("bracket.part", "near.png", "--max-scale", 1.4), locate("a", "near.png", "--min-scale", 0.9)):
        assert [line["scale"] for line in lines] == pytest.approx([1.3] * 3, abs=0.01)
    cv2.imwrite("covered.png", cv2.rectangle(belt(), (120, 90), (160, 106), (50, 50, 50), -1))
    assert [len(locate("bracket.part", "covered.png", *least)) for least in ([], ["--min-score", 0.97])] == [1, 0]


def test_what_is_nearly_the_part_is_left_out_with_a_note(stemline):
    cv2.imwrite("near.png", cv2.resize(belt(POSES), None, fx=1.1, fy=1.1))
    code, out, error = stemline("locate", "bracket.part", "near.png")
    assert (code, out, "3 things like 'bracket' at 1.10 times its size" in error) == (0, "", True)


def test_a_photo_without_a_box_and_a_search_without_a_match_get_a_hint(stemline):
    assert "All of one.png was taken for the part" in stemline("teach", "one.png", "--out", "a")[1]
    assert ["--min-score" in stemline("locate", "a", name)[2] for name in ("empty.png", "one.png")] == [True, False]


def test_several_kinds_get_a_line_each_a_summary_and_an_overlay(stemline, tmp_path):
    code, out, error = stemline("locate", "bracket.part", "hook.part", "mixed.png", "empty.png", "--out", "o")
    assert (code, sorted(json.loads(line)["part"] for line in out.splitlines())) == (0, ["bracket", "bracket", "hook"])
    assert "Found 2 bracket, 1 hook in 2 images." in error
    drawn = [np.ptp(read_image(tmp_path / f"o/{name}-parts.jpg"), axis=2) > 60 for name in ("mixed", "empty")]
    distances = np.linalg.norm(np.argwhere(drawn[0])[:, None, ::-1] / 2 - np.array(POSES)[:, :2], axis=2)
    assert (distances.min(axis=1).max() < 50, distances.min(axis=0).max() < 3, drawn[1].any()) == (True, True, False)
    assert "already holds results" in stemline("locate", "bracket.part", "mixed.png", "--out", "o")[2]


def test_millimetres_come_from_a_scale_or_a_chessboard(stemline, locate):
    line = locate("bracket.part", "three.png", "--mm-per-px", 0.5)[0]
    assert [line["x_mm"], line["y_mm"], line["belt_angle_deg"]] == pytest.approx([30.15, 35.3, 30], abs=0.2)
    shot = Shot(size=SIZE, tilt_deg=0)
    cv2.imwrite("board.png", shot.image())
    board = ["--chessboard", "board.png", "--square-mm", SQUARE_MM]
    line = locate("bracket.part", "three.png", *board)[1]
    assert shot.pixels([(line["x_mm"], line["y_mm"])])[0] == pytest.approx(POSES[1][:2], abs=0.3)
    assert line["belt_angle_deg"] == pytest.approx(-120 + shot.turn_deg, abs=0.3)
    cv2.imwrite("other.png", belt()[:200])
    assert (
        "other.png: The image is 320x200, but the chessboard's"
        in stemline("locate", "bracket.part", "other.png", *board)[2]
    )


def test_a_bad_image_loses_no_other_result(stemline, tmp_path):
    (tmp_path / "phone").mkdir()
    (tmp_path / "phone/1.HEIC").write_text("no picture")
    cv2.imwrite("small.png", belt()[:33, :33])
    names = ["phone", "gone.png", "small.png", "belt.mp4"]
    code, out, error = stemline("locate", "bracket.part", "one.png", *names, "three.png", "--out", "o")
    assert (code, len(out.splitlines()), len(list((tmp_path / "o").iterdir()))) == (1, 4, 2)
    *faults, summary = [line for line in error.splitlines() if not line.startswith("note")]
    assert all(name in fault for name, fault in zip(names, faults, strict=True))
    assert ("cannot fit" in faults[2], "4 others could not be searched" in summary) == (True, True)


def test_a_part_is_replaced_only_when_asked_and_only_by_a_good_one(stemline, tmp_path):
    before = (tmp_path / "hook.part").read_bytes()
    assert "--overwrite" in stemline("teach", "crop.png", "--out", "hook.part")[2]
    assert "too plain" in stemline("teach", "empty.png", "--box", BOX_TEXT, "--out", "hook.part", "--overwrite")[2]
    assert (tmp_path / "hook.part").read_bytes() == before
    assert stemline("teach", "crop.png", "--out", "hook.part", "--overwrite", "--name", "new")[0] == 0
    assert sl.load_part("hook.part").name == "new"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("teach gone.png --out a", "does not exist"),
        ("teach hook.part --out a", "not an image"),
        ("teach belt.mp4 --out a", "--box"),
        ("teach belt.mp4 --box 1,1,50,50 --out a", "belt.mp4, frame 0: The part is too plain"),
        ("teach belt.mp4 --frame 2 --out a", "--box"),
        ("teach belt.mp4 --frame 4 --box 1,1,50,50 --out a", "ends before frame 4, at frame 3"),
        ("teach belt.mp4 --frame 1 --frame 2 --box 1,1,50,50 --out a", "2 --frame and 1 --box"),
        ("teach one.png --frame 1 --box 1,1,50,50 --out a", "single image"),
        ("teach one.png --box 1,2,3 --out a", "not four numbers"),
        ("teach one.png --box 400,0,50,50 --out a", "one.png: The box"),
        ("teach one.png three.png --box 1,1,50,50 --out a", "one for each"),
        ("teach one.png --mask crop.png --out a", "The mask is 72x60"),
        ("teach crop.png --mask crop.png one.png --out a", "2 masks for 1"),
        ("teach crop.png --class nut --out a", "--name"),
        ("teach crop.png --not gone --out a", "does not exist"),
        ("teach --not empty.png mixed.png crop.png --out a", "unclear"),
        ("teach crop.png --not empty.png belt.mp4 --out a", "Frame 1 of belt.mp4 shows"),
        ("teach crop.png empty.png --out a", "Example 2, in empty.png"),
        ("teach crop.png --min-scale 2 --out a", "above max_scale"),
        ("teach crop.png --out one.png --overwrite", "one.part"),
        ("teach crop.png --out a --picture crop.png --overwrite", "taught from"),
        ("teach crop.png --out a --picture a.gif", ".png or .jpg"),
        ("teach crop.png --out a --picture one.png", "--overwrite"),
        ("teach crop.png --out a --picture one.png/a.png", "is a file"),
        ("teach crop.png --out .", "is a folder"),
        ("locate one.png hook.part", "not a part file"),
        ("locate hook.part hook.part one.png", "Two parts are called"),
        ("locate hook.part one.png three.png --min-score 70", "--min-score"),
        ("locate hook.part one.png --region 1,2", "--region"),
        ("locate hook.part one.png --region 900,0,9,9", "holds none"),
        ("locate hook.part . --out .", "would be searched"),
        ("locate hook.part one.png --mm-per-px 0", "above 0"),
        ("locate hook.part one.png --square-mm 20", "go together"),
        ("locate hook.part one.png --chessboard one.png --square-mm 20 --mm-per-px 1", "one of them"),
        ("locate hook.part one.png --chessboard empty.png --square-mm 20", "empty.png: No chessboard"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(stemline, tmp_path, command, cause):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code, out, error = stemline(*command.split())
    assert (code, out, error.count("error:")) == (1, "", 1)
    assert cause in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_too_many_crops_are_refused_and_a_large_set_is_thinned(stemline, monkeypatch):
    monkeypatch.setattr(part_examples, "MOST_PICTURES", 2)
    assert "over 2 examples" in stemline("teach", *["crop.png"] * 3, "--out", "a")[2]
    monkeypatch.setattr(part_examples, "SET_MEGAPIXELS", 0.1)
    _, out, error = stemline("teach", write_set("yolo"), "--class", "bracket", "--out", "a")
    assert ("from 1 example" in out, "more photos than" in error) == (True, True)


@pytest.mark.parametrize(("name", "count"), [("leds", 36), ("carriers", 15), ("circlips", 3)])
def test_real_scenes_give_a_line_a_part(stemline, locate, data, name, count):
    assert stemline("teach", data / "parts" / name / "part.png", "--out", "a")[0] == 0
    assert len(locate("a", *(data / "parts" / name).glob("scene.*"))) == count
