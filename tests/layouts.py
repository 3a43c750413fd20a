"""Writes a list of Frames and their Rig in each layout that stemline reads. Each writer gives the path to open."""

from fractions import Fraction

import av
import cv2
import numpy as np

import stemline as sl
from stemline.core.frame import as_bgr, size_of

EPOCH_S = 1_700_000_000
SMALL_RIG = sl.Rig.from_pinhole(60, 31.5, 23.5, 0.1, (64, 48))


def small(count, depth_m=None, step_s=0.1):
    """Frames that can be told apart: the left is as bright as 3 times its number, and the right 1 brighter."""
    lefts = [np.full((48, 64, 3), 3 * index, np.uint8) for index in range(count)]
    if depth_m is None:
        return [sl.Frame(left, left + 1, step_s * index) for index, left in enumerate(lefts)]
    depths_m = [np.full((48, 64), depth_m + index / 100, np.float32) for index in range(count)]
    return [sl.Frame(left, None, step_s * index, depths_m[index]) for index, left in enumerate(lefts)]


def numbers(frames):
    return [int(frame.left[0, 0, 0]) // 3 for frame in frames]


def _save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())


def _steps(depth_m, a_metre):
    steps = np.nan_to_num(depth_m, posinf=0) * a_metre
    return np.where(steps < 65535, np.rint(steps), 0).astype(np.uint16)


def _ns(time_s, start_s):
    return start_s * 10**9 + round(time_s * 1e9)


def write_folders(frames, rig, path):
    """left/ and right/; or rgb/ and depth/ in millimetres, for frames with depth."""
    for index, frame in enumerate(frames):
        images = {"left": frame.left, "right": frame.right}
        if frame.depth_m is not None:
            images = {"rgb": frame.left, "depth": _steps(frame.depth_m, 1000)}
        for name, image in images.items():
            _save(path / name / f"{index:06}.png", image)
    (path / "times.txt").write_text("".join(f"{frame.time_s:.6f}\n" for frame in frames))
    if rig:
        sl.save_rig(rig, path / "rig.yml")
    return path


def write_timed_video(path, images, times_s, codec="h264", pixels="yuv420p", prepare=None, **options):
    """`prepare` is given the container and the stream before the first frame."""
    with av.open(str(path), "w") as container:
        usual = {"crf": "10", "preset": "ultrafast"} if codec == "h264" else {}
        stream = container.add_stream(codec, 25, options=usual | options)
        (stream.width, stream.height), stream.pix_fmt = size_of(images[0]), pixels
        stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(container, stream)
        for image, time_s in zip(images, times_s, strict=True):
            frame = av.VideoFrame.from_ndarray(as_bgr(image), format="bgr24")
            frame.pts, frame.time_base = round(1000 * time_s), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_stereo_video(frames, rig, path, layout="side-by-side", **options):
    stack = np.hstack if layout == "side-by-side" else np.vstack
    if rig:
        sl.save_rig(rig, path.with_suffix(".yml"))
    images = [stack([frame.left, frame.right]) for frame in frames]
    return write_timed_video(path, images, [frame.time_s for frame in frames], **options)


def write_euroc(frames, rig, path):
    for camera, side in (("cam0", "left"), ("cam1", "right")):
        stamps = [_ns(frame.time_s, EPOCH_S) for frame in frames]
        for stamp, frame in zip(stamps, frames, strict=True):
            _save(path / "mav0" / camera / "data" / f"{stamp}.png", getattr(frame, side))
        rows = "".join(f"{stamp},{stamp}.png\r\n" for stamp in stamps)
        (path / "mav0" / camera / "data.csv").write_text(f"#timestamp [ns],filename\r\n{rows}", newline="")
    if rig:
        sl.save_rig(rig, path / "mav0" / "rig.yml")
    return path


def write_tum(frames, rig, path, depth_late_s=0.0):
    for name, late_s in (("rgb", 0), ("depth", depth_late_s)):
        stamps = [f"{EPOCH_S + frame.time_s + late_s:.6f}" for frame in frames]
        for stamp, frame in zip(stamps, frames, strict=True):
            _save(path / name / f"{stamp}.png", frame.left if name == "rgb" else _steps(frame.depth_m, 5000))
        rows = "".join(f"{stamp} {name}/{stamp}.png\n" for stamp in stamps)
        (path / f"{name}.txt").write_text(f"# timestamp filename\n{rows}")
    if rig:
        sl.save_rig(rig, path / "rig.yml")
    return path


class BagWriter:
    """A ROS 1 bag if the path ends in .bag, and else a ROS 2 folder. Times count from `start_s`."""

    def __init__(self, path, storage="SQLITE3", compression=None, start_s=EPOCH_S):
        from rosbags import rosbag1, rosbag2, typesys

        self.is_ros1, self.start_s, self.connections = path.suffix == ".bag", start_s, {}
        self.store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if self.is_ros1 else typesys.Stores.ROS2_HUMBLE)
        if self.is_ros1:
            definition = "geometry_msgs/TransformStamped[] transforms"
            self.store.register(typesys.get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))
            self.writer = rosbag1.Writer(path)
            if compression:
                self.writer.set_compression(self.writer.CompressionFormat[compression])
        else:
            self.writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
            if compression:
                self.writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)

    def __enter__(self):
        self.writer.open()
        return self

    def __exit__(self, *_):
        self.writer.close()

    def make(self, kind, *values, **named):
        return self.store.types[kind.replace("/", "/msg/")](*values, **named)

    def header(self, time_s, frame_id):
        stamp = self.make("builtin_interfaces/Time", *divmod(_ns(time_s, self.start_s), 10**9))
        return self.make("std_msgs/Header", *[0] * self.is_ros1, stamp, frame_id)

    def write(self, topic, recorded_s, message):
        kind = message.__msgtype__
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        content = (self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr)(message, kind)
        self.writer.write(self.connections[topic], _ns(recorded_s, EPOCH_S), content)

    def image(self, topic, time_s, image, encoding=None, frame_id="camera", recorded_s=None, padding=0):
        encoding = encoding or {"u1": "mono8", "u2": "16UC1", "f4": "32FC1"}[image.dtype.str[1:]]
        encoding = "bgr8" if encoding == "mono8" and image.ndim == 3 else encoding
        rows = np.pad(np.ascontiguousarray(image).reshape(len(image), -1).view(np.uint8), ((0, 0), (0, padding)))
        fields = (*image.shape[:2], encoding, image.dtype.byteorder == ">", rows.shape[1], rows.ravel())
        message = self.make("sensor_msgs/Image", self.header(time_s, frame_id), *fields)
        self.write(topic, time_s if recorded_s is None else recorded_s, message)

    def compressed(self, topic, time_s, content, stated="jpeg", frame_id="camera"):
        data = np.frombuffer(content, np.uint8)
        self.write(topic, time_s, self.make("sensor_msgs/CompressedImage", self.header(time_s, frame_id), stated, data))

    def info(self, topic, size, k, d=(0,) * 5, r=None, p=None, frame_id="camera"):
        r, p = np.eye(3) if r is None else r, np.c_[k, np.zeros(3)] if p is None else p
        matrices = [np.array(values, float).ravel() for values in (d, k, r, p)]
        roi = self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        fields = (self.header(0, frame_id), size[1], size[0], "plumb_bob", *matrices, 0, 0, roi)
        self.write(topic, 0, self.make("sensor_msgs/CameraInfo", *fields))

    def static(self, parent, child, translation, quaternion=(0, 0, 0, 1)):
        parts = self.make("geometry_msgs/Vector3", *translation), self.make("geometry_msgs/Quaternion", *quaternion)
        transform = self.make("geometry_msgs/Transform", *parts)
        link = self.make("geometry_msgs/TransformStamped", self.header(0, parent), child, transform)
        self.write("/tf_static", 0, self.make("tf2_msgs/TFMessage", [link]))

    def stereo_infos(self, rig, size, topics=("/stereo/left/camera_info", "/stereo/right/camera_info")):
        """As ROS's stereo calibrator fills them in."""
        lenses, pose = (rig.left, rig.right), rig.right_from_left
        numbers = [values for lens in lenses for values in (lens.matrix, lens.distortion)]
        found = cv2.stereoRectify(*numbers, size, pose.rotation, pose.translation.reshape(3, 1), alpha=0)
        if rig.is_rectified:
            found = [np.eye(3)] * 2 + [rig.left.matrix @ np.c_[np.eye(3), t] for t in (np.zeros(3), pose.translation)]
        for side, (topic, lens) in enumerate(zip(topics, lenses, strict=True)):
            self.info(topic, size, lens.matrix, lens.distortion, found[side], found[2 + side])


def write_bag(frames, rig, path, jpeg=False, **options):
    """Stereo, or colour and depth. The options are BagWriter's."""
    has_depth, size = frames[0].depth_m is not None, size_of(frames[0].left)
    with BagWriter(path, **options) as bag:
        if rig and has_depth:
            bag.info("/camera/color/camera_info", size, rig.left.matrix, rig.left.distortion)
        elif rig:
            bag.stereo_infos(rig, size)
        for frame in frames:
            images = {"/stereo/left/image_raw": frame.left, "/stereo/right/image_raw": frame.right}
            if has_depth:
                depth = _steps(frame.depth_m, 1000)
                images = {"/camera/color/image_raw": frame.left, "/camera/aligned_depth_to_color/image_raw": depth}
            for topic, image in images.items():
                if jpeg and image.dtype == np.uint8:
                    bag.compressed(f"{topic}/compressed", frame.time_s, cv2.imencode(".jpg", image)[1].tobytes())
                else:
                    bag.image(topic, frame.time_s, image)
    return path
