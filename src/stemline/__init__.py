"""Find, follow, measure and count tree stems and parts with an ordinary camera."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stemline.cli.settings_file import load_settings
    from stemline.core.boxes import Box, Detections
    from stemline.core.errors import StemlineError
    from stemline.core.frame import Frame
    from stemline.core.lens import Lens
    from stemline.core.pose import Pose
    from stemline.core.rig import Rig
    from stemline.core.state import State
    from stemline.detector.network import StemDetector
    from stemline.filters.follower import Follower
    from stemline.filters.opencv import OpenCVTracker
    from stemline.forest.prescription import Prescription
    from stemline.forest.settings import ShotSettings, SurveySettings
    from stemline.forest.shots import measure
    from stemline.forest.stand import Area, lay_out
    from stemline.forest.stand_table import stand_table
    from stemline.forest.survey import Survey
    from stemline.forest.thinning import thin
    from stemline.forest.tree_list import TreeList
    from stemline.io.calibrations import load_rig, save_rig
    from stemline.io.newest import NewestFrames
    from stemline.io.parts import load_part, save_part
    from stemline.io.recordings import open_recording
    from stemline.jobs.calibrating import calibrate
    from stemline.line.counter import Counter
    from stemline.line.events import CountSettings
    from stemline.line.finder import Finder
    from stemline.line.match import Match, SearchSettings
    from stemline.line.part import Part
    from stemline.motion.image_motion import ImageMotion
    from stemline.motion.odometry import Odometry
    from stemline.stereo.matching import disparity
    from stemline.tracking.tracker import Tracker

__all__ = [
    "Area",
    "Box",
    "CountSettings",
    "Counter",
    "Detections",
    "Finder",
    "Follower",
    "Frame",
    "ImageMotion",
    "Lens",
    "Match",
    "NewestFrames",
    "Odometry",
    "OpenCVTracker",
    "Part",
    "Pose",
    "Prescription",
    "Rig",
    "SearchSettings",
    "ShotSettings",
    "State",
    "StemDetector",
    "StemlineError",
    "Survey",
    "SurveySettings",
    "Tracker",
    "TreeList",
    "calibrate",
    "disparity",
    "lay_out",
    "load_part",
    "load_rig",
    "load_settings",
    "measure",
    "open_recording",
    "save_part",
    "save_rig",
    "stand_table",
    "thin",
]

# Loaded on first use, so that `stemline --help` does not wait for Numba, OpenCV and ONNX Runtime.
_HOMES = {
    "Area": "forest.stand",
    "Box": "core.boxes",
    "CountSettings": "line.events",
    "Counter": "line.counter",
    "Detections": "core.boxes",
    "Finder": "line.finder",
    "Follower": "filters.follower",
    "Frame": "core.frame",
    "ImageMotion": "motion.image_motion",
    "Lens": "core.lens",
    "Match": "line.match",
    "NewestFrames": "io.newest",
    "Odometry": "motion.odometry",
    "OpenCVTracker": "filters.opencv",
    "Part": "line.part",
    "Pose": "core.pose",
    "Prescription": "forest.prescription",
    "Rig": "core.rig",
    "SearchSettings": "line.match",
    "ShotSettings": "forest.settings",
    "State": "core.state",
    "StemDetector": "detector.network",
    "StemlineError": "core.errors",
    "Survey": "forest.survey",
    "SurveySettings": "forest.settings",
    "Tracker": "tracking.tracker",
    "TreeList": "forest.tree_list",
    "calibrate": "jobs.calibrating",
    "disparity": "stereo.matching",
    "lay_out": "forest.stand",
    "load_part": "io.parts",
    "load_rig": "io.calibrations",
    "load_settings": "cli.settings_file",
    "measure": "forest.shots",
    "open_recording": "io.recordings",
    "save_part": "io.parts",
    "save_rig": "io.calibrations",
    "stand_table": "forest.stand_table",
    "thin": "forest.thinning",
}


if not TYPE_CHECKING:  # or a checker would pass any misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'stemline' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"stemline.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
