"""Stereolabs' factory file, SN<serial>.conf: one calibration for each of the camera's resolutions."""

from stemline.core.lens import FisheyeLens, Lens, camera_matrix
from stemline.core.pose import Pose
from stemline.core.rig import Rig
from stemline.io.calibrations.fields import Fields, Request, in_metres, with_modes
from stemline.io.calibrations.syntax import sections_of

# The first that the file holds is the rig where no size is asked for.
SIZES = {
    "HD": (1280, 720),
    "FHD1200": (1920, 1200),
    "FHD": (1920, 1080),
    "2K": (2208, 1242),
    "SVGA": (960, 600),
    "VGA": (672, 376),
}


def read_zed(request: Request) -> Rig:
    conf = Fields(sections_of(request.text))
    modes = [mode for mode in SIZES if f"LEFT_CAM_{mode}" in conf and conf.part(f"LEFT_CAM_{mode}").number("fx")]
    return with_modes([_rig(conf, mode, request.unit) for mode in modes])


def _rig(conf: Fields, mode: str, unit: str | None) -> Rig:
    stereo = conf.part("STEREO")
    # As Stereolabs' own calibrator writes OpenCV's R and T: a rotation vector, and T with only its x negated.
    turn = [stereo.number(stereo.first(f"{name}_{mode}", name)) for name in ("RX", "CV", "RZ")]
    aside = [stereo.number(stereo.first(f"{name}_{mode}", name), 0) for name in ("TY", "TZ")]
    pose = in_metres(Pose.from_rotvec(turn, [-stereo.number("Baseline"), *aside]), unit, "mm")
    return Rig(_lens(conf, "LEFT", mode), _lens(conf, "RIGHT", mode), pose, SIZES[mode])


def _lens(conf: Fields, side: str, mode: str) -> Lens:
    camera = conf.part(f"{side}_CAM_{mode}")
    matrix = camera_matrix(*map(camera.number, ("fx", "fy", "cx", "cy")))
    terms = conf.part(f"{side}_DISTO") if f"{side}_DISTO" in conf else camera  # newer files' finer model
    if "k4" in terms and "k5" not in terms and terms.number("k4") != 0:
        return FisheyeLens(matrix, terms.terms("k1", "k2", "k3", "k4"))
    return Lens(matrix, terms.terms("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"))
