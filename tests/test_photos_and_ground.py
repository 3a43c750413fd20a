import csv
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from mutations import survives_damage

from stemline.io.portraits import read_portraits, write_portraits
from stemline.io.sequences import read_trajectory
from stemline.io.terrain import read_terrain

STORED = Path(__file__).parent / "stored"


def trees_in(folder):
    return {row["tree_id"]: row for row in csv.DictReader((folder / "trees.csv").read_text().splitlines())}


def test_a_photo_is_of_its_tree_and_its_edges_are_the_true_silhouette(survey_folder, walk, walk_folder):
    trees, portraits = trees_in(survey_folder), read_portraits(survey_folder)
    assert portraits.keys() >= {name for name, row in trees.items() if row["dbh_cm"]} != set()
    poses, shares = read_trajectory(survey_folder / "trajectory.txt")[1], []
    for name, portrait in portraits.items():
        photo = cv2.imdecode(np.frombuffer(portrait.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
        assert photo.shape[1::-1] == portrait.size_px
        if not portrait.left_edge_px:
            continue
        frame = portrait.frame - 1
        point = poses[frame].inverse() @ np.array([float(trees[name][axis]) for axis in ("x_m", "y_m", "z_m")])
        assert np.linalg.norm(point) == pytest.approx(portrait.distance_m, abs=0.3)
        # Find the photo in its frame, at the zoom that suits it best, and ask the renderer what lies between the edges.
        x_px, y_px, _ = walk.rig.stated.project(point)
        image = cv2.imread(walk_folder / f"left/{frame:06}.jpg", cv2.IMREAD_GRAYSCALE)
        fits = []
        for zoom in walk.rig.focal_px / point[2] * 1.35 / 160 * np.geomspace(0.95, 1.4, 24):
            small = cv2.resize(photo, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)[2:-2, 2:-2]
            if small.shape[0] < 480:
                _, fit, _, corner = cv2.minMaxLoc(cv2.matchTemplate(image, small, cv2.TM_CCOEFF_NORMED))
                fits.append((fit, zoom, np.array(corner) - 2))
        _, zoom, corner = max(fits, key=lambda fit: fit[0])
        left, right = (corner + (np.array(edge[1]) + 0.5) * zoom - 0.5 for edge in portrait[2:4])
        assert np.abs(corner + np.array(portrait.breast_px) * zoom - [x_px, y_px]).max() < 0.2 * 520 / point[2]
        row = cv2.imread(walk_folder / f"truth/masks/{frame:06}.png", cv2.IMREAD_UNCHANGED)[round(left[1])]
        own = np.flatnonzero(row == np.bincount(row[round(left[0]) : round(right[0]) + 1]).argmax())
        shares.append(max(abs(own[0] - 0.5 - left[0]), abs(own[-1] + 0.5 - right[0])) < 2)
        if len(shares) == 4:
            break
    assert sum(shares) >= 3


def test_the_ground_lies_on_the_true_one(survey_folder, walk):
    first = read_trajectory(survey_folder / "trajectory.txt")[1][0]
    points = walk.poses[0] @ first.inverse() @ read_terrain(survey_folder)
    errors_m = points[:, 2] - walk.scene.terrain.on_ground(points[:, :2])[:, 2]
    assert (len(points) > 80, np.percentile(np.abs(errors_m), 90) < 0.15) == (True, True)


def test_joined_surveys_keep_their_photos_and_ground(survey_folder, walk_folder, stemline, tmp_path):
    assert stemline("survey", walk_folder, "--end", 55, "--out", "first")[0] == 0
    assert stemline("join", "first", survey_folder, "--out", "both")[0] == 0
    trees, portraits, later = (
        trees_in(tmp_path / "both"),
        read_portraits(tmp_path / "both"),
        read_portraits(survey_folder),
    )
    new = [name for name in trees.keys() - trees_in(tmp_path / "first").keys() if trees[name]["dbh_cm"]]
    assert [portraits[name].jpeg for name in new] == [later[trees[name]["second_id"]].jpeg for name in new] != []
    assert len(read_terrain(tmp_path / "both")) == pytest.approx(len(read_terrain(survey_folder)), rel=0.2)


def test_version_1_opens_and_damage_is_refused(tmp_path):
    paths = [shutil.copy(STORED / f"version-1.{name}", tmp_path / name) for name in ("photos.zip", "ground.json")]
    (portrait,) = read_portraits(tmp_path).values()
    assert portrait[1:] == ((16, 24), [(5, 12), (5.5, 2)], [(11, 12), (10.5, 2)], (8, 7), 3, 4.25)
    assert read_terrain(tmp_path).tolist() == [[0.5, 2.5, -1.5], [1.5, 2.5, -1.4]]
    write_portraits(tmp_path, [("../é", portrait)])
    assert read_portraits(tmp_path) == {"../é": portrait}
    survives_damage(paths, lambda: (read_portraits(tmp_path), read_terrain(tmp_path)))
