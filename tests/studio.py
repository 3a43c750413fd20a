"""A board held before cameras whose lenses and places are known exactly. The lenses are OpenCV's, not ours."""

from functools import cached_property

import cv2
import numpy as np

from stemline.core.pose import Pose

SQUARE_MM = 30
TEXELS = 64  # a square


def chessboard(corners=(9, 6)):
    squares = np.indices(np.add(corners, 1)[::-1]).sum(axis=0) % 2
    return np.kron(255 * squares, np.ones((TEXELS, TEXELS))).astype(np.uint8)


def charuco(corners=(9, 6), dictionary=cv2.aruco.DICT_5X5_250, marker=0.75, is_legacy=False):
    squares = tuple(count + 1 for count in corners)
    board = cv2.aruco.CharucoBoard(squares, 1, marker, cv2.aruco.getPredefinedDictionary(dictionary))
    board.setLegacyPattern(is_legacy)
    return board.generateImage((squares[0] * TEXELS, squares[1] * TEXELS))


class Camera:
    def __init__(self, focal_px=520, distortion=(-0.25, 0.08, 0, 0), size=(640, 480), is_fisheye=False, off_px=(6, -4)):
        self.size, self.is_fisheye, self.distortion = size, is_fisheye, np.array(distortion, float)
        x, y = np.divide(size, 2) + off_px
        self.matrix = np.array([[focal_px, 0, x], [0, focal_px * 1.002, y], [0, 0, 1]])

    def pixels(self, points):
        project = cv2.fisheye.projectPoints if self.is_fisheye else cv2.projectPoints
        return project(points[:, None], np.zeros(3), np.zeros(3), self.matrix, self.distortion)[0].reshape(-1, 2)

    def rays(self, pixels):
        """Of unit length, by inverting the radial part in a table."""
        angles = np.linspace(0, 1.55 if self.is_fisheye else 1.2, 3000)
        along = self.pixels(np.column_stack([np.sin(angles), 0 * angles, np.cos(angles)]))[:, 0]
        radii = np.maximum.accumulate(along - self.matrix[0, 2]) / self.matrix[0, 0]
        flat = (pixels - self.matrix[:2, 2]) / self.matrix.diagonal()[:2]
        radius = np.linalg.norm(flat, axis=-1, keepdims=True) + 1e-12
        angle = np.interp(radius, radii, angles)
        return np.concatenate([flat / radius * np.sin(angle), np.cos(angle)], axis=-1)

    @cached_property
    def _fine_rays(self):
        """Four to a pixel."""
        pixels = np.moveaxis(np.indices(self.size[::-1])[::-1], 0, -1)
        return cv2.resize(self.rays(pixels).astype(np.float32), None, fx=2, fy=2)

    def shoot(self, paper, camera_from_board, blur_px, seed):
        """The board's frame is in metres from the paper's middle."""
        texel_m, (rows, columns) = SQUARE_MM / 1000 / TEXELS, paper.shape
        board_from_texel = [
            [texel_m, 0, texel_m * (1 - columns) / 2],
            [0, texel_m, texel_m * (1 - rows) / 2],
            [0, 0, 1],
        ]
        plane = np.column_stack([camera_from_board.rotation[:, :2], camera_from_board.translation]) @ board_from_texel
        x, y, ahead = cv2.split(cv2.transform(self._fine_rays, np.linalg.inv(plane)))
        ahead = np.maximum(ahead, 1e-6)
        fine = cv2.remap(paper, x / ahead, y / ahead, cv2.INTER_LINEAR, borderValue=110)
        image = cv2.GaussianBlur(cv2.resize(fine, self.size, interpolation=cv2.INTER_AREA), (0, 0), blur_px)
        noise = np.random.default_rng(seed).integers(0, 7, image.shape, np.uint8)
        return cv2.add(image, noise)


class Studio:
    def __init__(self, pattern=None, left=None, right=None, baseline_m=0.1):
        pattern = chessboard() if pattern is None else pattern
        self.corners = np.array(pattern.shape[::-1]) // TEXELS - 1
        self.paper = cv2.GaussianBlur(np.pad(30 + pattern // 4 * 3, TEXELS // 2, constant_values=219), (0, 0), 1)
        self.left = left or Camera()
        self.right = right or Camera(
            1.01 * self.left.matrix[0, 0], self.left.distortion, self.left.size, self.left.is_fisheye, (-5, 3)
        )
        self.right_from_left = Pose.from_rotvec([0.01, 0.02, -0.015], [-baseline_m, 0.001, 0.002])

    def points(self, pose):
        """The inner corners, in the frame that `pose` leads to."""
        places = np.indices(self.corners).reshape(2, -1).T - (self.corners - 1) / 2
        return pose @ np.column_stack([places * SQUARE_MM / 1000, np.zeros(len(places))])

    def poses(self, count=14, seed=0, tilt_deg=35, width=(0.3, 0.55), spread=(0.15, 0.85), whole=True):
        """The board is `width` of the picture wide, with its middle in `spread`; if `whole`, in both pictures."""
        rng, poses, size = np.random.default_rng(seed), [], np.array(self.left.size)
        while len(poses) < count:
            ray = self.left.rays(size * rng.uniform(*spread, 2))
            distance_m = self.left.matrix[0, 0] * self.corners.max() * SQUARE_MM / 1000 / size[0] / rng.uniform(*width)
            facing = Pose.from_rotvec(np.cross([0, 0, 1], ray) * self.left.is_fisheye, distance_m * ray)
            tilt = Pose.from_rotvec([*np.radians(rng.uniform(-tilt_deg, tilt_deg, 2)), 0])
            pose = facing @ tilt @ Pose.from_rotvec([0, 0, rng.uniform(-np.pi, np.pi)])
            points = np.vstack([self.points(pose), self.points(self.right_from_left @ pose)])
            pixels = self.left.pixels(points)
            if points[:, 2].min() > 0.02 and (not whole or np.all((pixels > 20) & (pixels < size - 20))):
                poses.append(pose)
        return poses

    def shoot(self, pose, blur_px=0.7, right_pose=None):
        seed = int(1e6 * pose.distance_m)
        return [
            self.left.shoot(self.paper, pose, blur_px, seed),
            self.right.shoot(self.paper, self.right_from_left @ (right_pose or pose), blur_px, seed + 1),
        ]
