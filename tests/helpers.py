"""Files and cameras that several tests make."""

import av
import cv2
import numpy as np

import stemline as sl
from stemline.core.rig import Lens


def write_video(path, images, rate=10, options=None):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("h264", rate, options={"crf": "14", "preset": "ultrafast"})
        stream.height, stream.width = images[0].shape[:2]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
        container.mux(stream.encode())
    return path


def write_folder(folder, images, pattern="{:06}.png"):
    folder.mkdir(parents=True)
    for index, image in enumerate(images):
        (folder / pattern.format(index)).write_bytes(cv2.imencode(".png", image)[1].tobytes())
    return folder


class CrookedRig:
    """Shows ideal frames as two real cameras would: longer lenses, distorted, and each turned a little."""

    def __init__(self, ideal):
        self.ideal = ideal
        self.turns = [sl.Pose.from_rotvec(v) for v in ([0.01, 0.015, 0.012], [-0.008, -0.01, -0.005])]  # from ideal
        self.lenses = [
            Lens(np.array([[600, 0, 325], [0, 603, 236], [0, 0, 1.0]]), np.array([-0.15, 0.03, 0, 0, 0])),
            Lens(np.array([[596, 0, 314], [0, 598, 244], [0, 0, 1.0]]), np.array([-0.13, 0.02, 0.001, 0, 0])),
        ]
        pose = self.turns[1] @ ideal.right_from_left @ self.turns[0].inverse()
        self.rig = sl.Rig(*self.lenses, pose, ideal.size, ideal.stated)
        pixels = np.indices(ideal.size[::-1])[::-1].reshape(2, -1).T.astype(float)
        self.maps = []
        for lens, turn in zip(self.lenses, self.turns, strict=True):
            flat = cv2.undistortPoints(
                pixels[:, None], lens.matrix, lens.distortion, R=turn.rotation.T, P=ideal.left.matrix
            )
            self.maps.append(flat.reshape(*ideal.size[::-1], 2).astype(np.float32))

    def shoot(self, image, side=0, interpolation=cv2.INTER_LINEAR):
        return cv2.remap(image, self.maps[side], None, interpolation)

    def frame(self, frame):
        return sl.Frame(self.shoot(frame.left), self.shoot(frame.right, 1), frame.time_s)
