"""Species: on close photos of bark, and in simulated stands that wear real bark. Needs PyTorch."""

import json
import shutil
from dataclasses import replace

import numpy as np
from common import DATA, WORK, fresh, stemline, table

import stemline as sl
from stemline.core.frame import size_of
from stemline.io.images import list_images, read_image, write_image
from stemline.io.labels import yolo
from stemline.simulate.settings import WalkSettings
from stemline.simulate.textures import mip_atlas
from stemline.simulate.walk import Walk
from stemline.training.photos import bark_texture

FOLDERS = sorted(path for path in (DATA / "stems/bark-species").iterdir() if path.is_dir())
IN_STANDS = FOLDERS[::10]
PARTS = {"train": slice(0, 5), "valid": slice(5, 7), "test": slice(7, 10)}  # of each species' ten photos


def close_photos():
    root, model = fresh(WORK / "bark"), WORK / "bark.onnx"
    for part, chosen in PARTS.items():
        for species in FOLDERS:
            folder = fresh(root / part / species.name)
            for path in list_images(species)[chosen]:
                shutil.copy(path, folder)
    stemline("train", root, "--out", model, "--overwrite")
    scores = json.loads(stemline("score", model, root / "test", "--json"))
    shares = (f"{scores[f'species_{name}']:.0%}" for name in ("right", "wrong", "unknown"))
    return ["held-out close photos (real)", len(FOLDERS), scores["images"], *shares]


def dressed_walk(settings, chosen):
    """A walk whose stems wear the chosen photos, and each stem's species."""
    walk = Walk(settings)
    scene, rng = walk.scene, np.random.default_rng(settings.seed)
    tiles = [bark_texture(read_image(path)) for species in IN_STANDS for path in list_images(species)[chosen]]
    worn, on_stem = rng.integers(len(tiles), size=len(scene.stems)), scene.cones["stem_id"] > 0
    scene.cones["texture"][on_stem] = len(scene.atlas) + worn[scene.cones["stem_id"][on_stem] - 1]
    walk.scene = replace(scene, atlas=np.concatenate([scene.atlas, mip_atlas(tiles)]))
    return walk, worn // (len(tiles) // len(IN_STANDS))


def train_on_stands():
    folder, model = fresh(WORK / "species"), WORK / "species.onnx"
    yolo.write_index(folder, [], [species.name for species in IN_STANDS])
    for seed in range(300, 340):
        part = "train" if seed % 4 else "valid"
        (folder / part).mkdir(exist_ok=True)
        walk, species = dressed_walk(
            WalkSettings(seed=seed, frames=5, rate_hz=1, speed_m_s=3, sun=seed % 5 / 4), PARTS[part]
        )
        for index, moment in enumerate(walk):
            shown = (moment.stems.visible_share > 0.5) & (moment.stems.width_px >= 10)
            boxes = sl.Detections(moment.stems.xyxy[shown], None, species[moment.stems.stem_id[shown] - 1])
            write_image(folder / part / f"{seed}-{index}.jpg", moment.frame.left)
            (folder / part / f"{seed}-{index}.txt").write_text(yolo.rows(boxes, size_of(moment.frame.left)))
    stemline("train", folder, "--out", model, "--overwrite")
    return model


def surveyed(model, part):
    verdicts = []
    for seed in (401, 402, 403):
        walk, species = dressed_walk(WalkSettings(seed=seed, frames=150, stems_per_ha=700), PARTS[part])
        survey = sl.Survey(walk.rig, model=model)
        for moment in walk:
            survey.update(moment.frame)
        truth_from_map = walk.poses[0] @ survey.trajectory()[0].inverse()
        for tree in survey.trees():
            place = truth_from_map @ np.array([tree.x_m, tree.y_m, tree.z_m])
            true = IN_STANDS[species[np.linalg.norm(walk.scene.stems.breast_point_m() - place, axis=1).argmin()]].name
            verdicts.append((tree.species == true, tree.species not in (true, "unknown"), tree.species == "unknown"))
    return [
        f"surveyed trees in {'held-out' if part == 'test' else 'trained'} bark (simulated)",
        len(IN_STANDS),
        len(verdicts),
        *(f"{share:.0%}" for share in np.mean(verdicts, axis=0)),
    ]


def main():
    model = train_on_stands()
    rows = [close_photos(), surveyed(model, "test"), surveyed(model, "train")]
    table("Species", ["test", "species", "count", "right", "wrong", "unknown"], rows)


if __name__ == "__main__":
    main()
