"""Writes a simulated walk as a recording, with its truth beside it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from stemline.core.errors import OutputError
from stemline.io.calibrations import save_rig
from stemline.io.files import results_folder, write_versioned
from stemline.io.images import write_image
from stemline.io.sequences import TRACK_ROW, write_tracks, write_trajectory
from stemline.io.tables import write_table
from stemline.simulate.camera import StemsInView
from stemline.simulate.walk import Walk

FORMAT_VERSION = 1
RESULTS = ("left", "right", "times.txt", "rig.yml", "truth", "simulation.json")
CLEAR_RANGE_M = (1.0, 10.0)
CLEAR_FRAMES = 10
SCORED_SHARE = 0.5
TREE_COLUMNS = ("tree_id", "x_m", "y_m", "z_m", "dbh_cm", "ground_z_m", "lean_deg", "clear_frames", "stood_clear")


def write_walk(walk: Walk, out: Path, overwrite: bool = False, on_frame: Callable[[], object] = lambda: None) -> None:
    if not (out / "simulation.json").exists() and any((out / name).exists() for name in RESULTS):
        raise OutputError(
            f"{out} holds a recording that was not simulated, and is never replaced. Choose another --out."
        )
    stems = walk.scene.stems
    clear_frames = np.zeros(len(stems), int)
    with results_folder(out, RESULTS, overwrite) as folder:
        for name in ("left", "right", "truth/masks"):
            (folder / name).mkdir(parents=True)
        with (folder / "truth/tracks.txt").open("w", encoding="utf-8") as tracks:
            for index, moment in enumerate(walk):
                assert moment.frame.right is not None
                write_image(folder / f"left/{index:06}.jpg", moment.frame.left)
                write_image(folder / f"right/{index:06}.jpg", moment.frame.right)
                write_image(folder / f"truth/masks/{index:06}.png", moment.shot.stem_id.astype(np.uint16))
                write_tracks(tracks, true_rows(index, moment.stems))
                clear_frames[moment.stems.stem_id[_is_near(moment.stems) & moment.stems.breast_visible] - 1] += 1
                on_frame()
        columns = (
            np.arange(1, len(stems) + 1),
            *stems.breast_point_m().T,
            100 * stems.dbh_m,
            stems.foot_m[:, 2],
            np.degrees(np.arctan(np.linalg.norm(stems.lean, axis=1))),
            clear_frames,
            (clear_frames >= CLEAR_FRAMES).astype(int),
        )
        rows = (dict(zip(TREE_COLUMNS, row, strict=True)) for row in zip(*columns, strict=True))
        write_table(folder / "truth/trees.csv", TREE_COLUMNS, rows)
        write_trajectory(folder / "truth/trajectory.txt", walk.times_s, walk.poses)
        np.savetxt(folder / "times.txt", walk.times_s, fmt="%.6f")
        save_rig(walk.rig, folder / "rig.yml")
        write_versioned(folder / "simulation.json", FORMAT_VERSION, {"settings": walk.settings.model_dump()})


def true_rows(frame: int, stems: StemsInView) -> np.ndarray:
    """Every stem in view. Only those that are near and at least half visible are scored."""
    rows = np.zeros(len(stems.stem_id), TRACK_ROW)
    rows["frame"], rows["track_id"] = frame, stems.stem_id
    rows["xywh"] = np.hstack([stems.xyxy[:, :2], stems.xyxy[:, 2:] - stems.xyxy[:, :2]])
    rows["confidence"] = _is_near(stems) & (stems.visible_share >= SCORED_SHARE)
    return rows


def _is_near(stems: StemsInView) -> np.ndarray:
    return (stems.depth_m >= CLEAR_RANGE_M[0]) & (stems.depth_m <= CLEAR_RANGE_M[1])
