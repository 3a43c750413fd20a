"""Surveys with a RealSense camera until Ctrl-C. Any maker's SDK needs the same two things: a rig, and `grab`."""

from contextlib import suppress

import numpy as np
import pyrealsense2 as rs

import stemline as sl

camera, align = rs.pipeline(), rs.align(rs.stream.color)
lens = camera.start().get_stream(rs.stream.color).as_video_stream_profile().get_intrinsics()
survey = sl.Survey(sl.Rig.from_lens(sl.Lens(np.array([[lens.fx, 0, lens.ppx], [0, lens.fy, lens.ppy], [0, 0, 1]]))))


def grab():
    shot = align.process(camera.wait_for_frames())
    rgb, depth = np.asarray(shot.get_color_frame().get_data()), shot.get_depth_frame()
    depth_m = np.asarray(depth.get_data()) * depth.get_units()
    return sl.Frame(rgb[..., ::-1].copy(), None, shot.get_timestamp() / 1000, depth_m)  # the SDK reuses its memory


with suppress(KeyboardInterrupt):
    for frame in sl.NewestFrames(grab):
        survey.update(frame)
for tree in survey.trees():
    print(tree.tree_id, tree.dbh_cm)
