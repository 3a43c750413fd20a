"""Which faults `stemline inspect` finds, and whether the range that it states holds on simulated stems."""

import sys
from functools import partial

import numpy as np
from common import DATA, ROOT, WORK, fresh, table

import stemline as sl
from stemline.forest.reach import diameter_sd_cm, measuring_range_m
from stemline.jobs.inspection.recordings import inspect_recording
from stemline.simulate.settings import WalkSettings
from stemline.simulate.walk import Walk

sys.path.append(str(ROOT / "tests"))
from faults import FAULTS
from layouts import write_folders

REAL = ("euroc_v101_sparse", "euroc_v101_still", "kitti_06", "kitti_raw_0005")
RIGS = {
    "VGA, 12 cm": {},
    "VGA, 12 cm, turned 0.1°": {"knock_yaw_deg": 0.1},
    "VGA, 30 cm": {"baseline_m": 0.3},
    "720p, 12 cm": {"width_px": 1280, "height_px": 720},
}
RANGES_M = (1, 3, 5, 8, 11, 14, 18, 26)


def inspected(frames, rig):
    folder = write_folders(frames, rig, fresh(WORK / "inspect") / "recording")
    return inspect_recording(partial(sl.open_recording, folder))


def raised(report):
    return {(finding.check, finding.level) for finding in report.findings if finding.level != "note"}


def simulated(**faults):
    walk = Walk(WalkSettings(seed=211, frames=30, **faults))
    return [moment.frame for moment in walk], walk.rig


def fault_table():
    recordings = {"simulated": simulated()}
    for name in REAL if DATA.is_dir() else ():
        recording = sl.open_recording(DATA / "stereo/sequences" / name, end=30)
        recordings[name] = list(recording), recording.rig
    clean = [raised(inspected(*recording)) for recording in recordings.values()]

    def rows():
        yield ["none", *(", ".join(sorted(check for check, _ in found)) or "nothing" for found in clean)]
        for name, (change, *wanted) in FAULTS.items():
            found = [raised(inspected(change(frames), rig)) for frames, rig in recordings.values()]
            others = [
                sorted(check for check, _ in one - was - {(*wanted,)}) for one, was in zip(found, clean, strict=True)
            ]
            yield [
                name,
                *(
                    ", ".join(["found" if (*wanted,) in one else "**missed**", *more])
                    for one, more in zip(found, others, strict=True)
                ),
            ]

    table("Faults put into recordings, with any other check that they set off", ["fault", *recordings], rows())


def delay_table():
    def rows():
        for delay_ms in (0, 5, 10, -30, 50):
            report = inspected(*simulated(delay_ms=delay_ms))
            yield delay_ms, report.facts.get("right_later_ms"), ("out_of_step", "warning") in raised(report)

    table("A simulated right camera that shoots late, at 10 frames a second", ["ms", "found ms", "warned"], rows())


def shot_errors(seed, rig_settings):
    """The depth and the error of each 20 cm stem in five single shots, and the rig."""
    grid = np.mgrid[-24:24:4.5, -24:24:4.5].reshape(2, -1).T
    layout = np.column_stack([grid + np.random.default_rng(seed).uniform(-1.5, 1.5, grid.shape), [20] * len(grid)])
    knock = {"knock_yaw_deg": rig_settings.get("knock_yaw_deg", 0) * (-1) ** seed}
    walk = Walk(WalkSettings(seed=seed, frames=100, shrubs=0.1, **rig_settings | knock), layout)
    pinhole, errors = walk.rig.stated, []
    for moment in map(walk.shoot, range(0, 100, 20)):
        points_m = moment.world_from_camera.inverse() @ walk.scene.stems.breast_point_m()
        x_px, depth_m = pinhole.project(points_m)[0], points_m[:, 2]
        for stem in (stem for stem in sl.measure(moment.frame.left, moment.frame.right, walk.rig) if stem.dbh_cm):
            aside_m = np.abs(x_px - np.mean(stem.edges_px, axis=0)[0]) * depth_m / pinhole.focal_px
            near = (aside_m < 0.1) & (np.abs(depth_m / stem.distance_m - 1) < 0.4)
            errors += [(depth_m[near][0], stem.dbh_cm - 20)] if near.sum() == 1 else []
    return errors, pinhole


def range_table():
    def rows():
        for name, settings in RIGS.items():
            errors, pinholes = zip(*(shot_errors(seed, settings) for seed in range(220, 226)), strict=True)
            (depth_m, error_cm), is_checked = np.concatenate(errors).T, "knock_yaw_deg" not in settings
            bands = [np.digitize(depth_m, RANGES_M) == band for band in range(1, len(RANGES_M))]
            cells = (
                f"{np.percentile(np.abs(error_cm[band]), 68):.2f} / "
                f"{diameter_sd_cm(pinholes[0], depth_m[band].mean(), 20, is_checked):.2f} ({band.sum()})"
                if band.any()
                else "-"
                for band in bands
            )
            yield [name, f"{measuring_range_m(pinholes[0], is_checked):.1f}", *cells]

    title = "Simulated 20 cm stems in one view: the error that 68% stay within / the formula's, in cm (stems)"
    table(title, ["rig", "stated range m", *(f"to {far} m" for far in RANGES_M[1:])], rows())


def main():
    fault_table()
    delay_table()
    range_table()


if __name__ == "__main__":
    main()
