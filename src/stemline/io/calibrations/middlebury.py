"""Middlebury's calib.txt, which ETH3D uses too."""

from stemline.core.rig import Rig
from stemline.io.calibrations.fields import Fields, Request, along_x, in_metres
from stemline.io.calibrations.syntax import sections_of


def read_middlebury(request: Request) -> Rig:
    lines = Fields(sections_of(request.text)[""])
    left, right = lines.matrix("cam0"), lines.matrix("cam1")
    baseline_m = in_metres(along_x(lines.number("baseline")), request.unit, "mm").distance_m
    doffs_px = lines.number("doffs", right[0, 2] - left[0, 2])
    return Rig.from_pinhole(left[0, 0], left[0, 2], left[1, 2], baseline_m, lines.size("width", "height"), doffs_px)
