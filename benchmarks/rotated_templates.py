"""The usual way to find a part at any angle with OpenCV: `matchTemplate` on a pyramid, turned at each level.

The top level is searched at every angle. The best few angles of each place are followed down, in a window of a few
pixels and at three angles a level, and parabolas give the last fraction of a pixel and of a degree.
"""

import math

import cv2
import numpy as np

TOP_AREA_PX = 400  # the template is halved until it has at most this
SLACK = 0.9  # of the score, for each level up
MARGIN_PX = 2
ANGLES_A_PLACE = 2


class RotatedTemplates:
    def __init__(self, template, min_score):
        self.levels, self.min_score = [template], min_score
        while self.levels[-1].size > TOP_AREA_PX:
            self.levels.append(cv2.pyrDown(self.levels[-1]))
        self.steps_deg = [math.degrees(math.atan(2 / max(level.shape))) for level in self.levels]
        self.centre = (np.array(template.shape[::-1]) - 1) / 2
        self.apart_px = 0.4 * min(template.shape)

    def locate(self, image):
        """(x, y, angle, score) of each match, the best first."""
        pyramid = [image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)]
        for _ in self.levels[1:]:
            pyramid.append(cv2.pyrDown(pyramid[-1]))
        found = self._best_of_each_place(self._search(pyramid[-1]), ANGLES_A_PLACE)
        for level in reversed(range(max(len(pyramid) - 1, 1))):
            found = [self._refine(pyramid[level], level, pose) for pose in found]
            found = self._best_of_each_place([pose for pose in found if pose[3] >= self.min_score * SLACK**level], 1)
        return found

    def _search(self, top):
        level, poses = len(self.levels) - 1, []
        middle, (height, width) = (np.array(top.shape[::-1]) - 1) / 2, top.shape
        for angle in np.linspace(-180, 180, math.ceil(360 / self.steps_deg[level]), endpoint=False):
            cos, sin = abs(math.cos(math.radians(angle))), abs(math.sin(math.radians(angle)))
            size = np.ceil([width * cos + height * sin, width * sin + height * cos]).astype(int)
            scores, image_from_window = self._scores(top, level, middle, angle, size, (size - 1) / 2)
            peaks = (scores >= self.min_score * SLACK**level) & (scores == cv2.dilate(scores, None))
            for row, column in np.argwhere(peaks):
                place = image_from_window @ (*(self.centre / 2**level + (column, row)), 1)
                if 0 <= place[0] < width and 0 <= place[1] < height:
                    poses.append((*place * 2**level, angle, scores[row, column]))
        return poses

    def _refine(self, image, level, pose):
        place, step, centre = np.array(pose[:2]) / 2**level, self.steps_deg[level], self.centre / 2**level
        size = np.array(self.levels[level].shape[::-1]) + 2 * MARGIN_PX
        angles = pose[2] + step * np.array([-1, 0, 1])
        tries = [self._scores(image, level, place, angle, size, centre + MARGIN_PX) for angle in angles]
        heights = [scores.max() for scores, _ in tries]
        best = int(np.argmax(heights))
        scores, image_from_window = tries[best]
        row, column = divmod(int(scores.argmax()), scores.shape[1])
        shift = (_summit(scores[row], column), _summit(scores[:, column], row))
        place = image_from_window @ (*(centre + shift), 1)
        return (*place * 2**level, angles[0] + step * _summit(heights, best), heights[best])

    def _scores(self, image, level, place, angle, size, anchor):
        """In a window of `size` that is turned by `angle`, and whose point `anchor` lies on the image's `place`."""
        image_from_window = cv2.getRotationMatrix2D(anchor, angle, 1)
        image_from_window[:, 2] += place - anchor
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        window = cv2.warpAffine(image, image_from_window, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return cv2.matchTemplate(window, self.levels[level], cv2.TM_CCOEFF_NORMED), image_from_window

    def _best_of_each_place(self, poses, most):
        """A place's further poses must differ in angle, as the two ends of a part that is nearly symmetric do."""
        kept = []
        for pose in sorted(poses, key=lambda pose: -pose[3]):
            near = [other for other in kept if math.dist(other[:2], pose[:2]) < self.apart_px]
            if len(near) < most and all(abs(math.remainder(other[2] - pose[2], 360)) > 30 for other in near):
                kept.append(pose)
        return kept


def _summit(heights, index):
    if not 0 < index < len(heights) - 1:
        return index
    before, at, after = heights[index - 1 : index + 2]
    return index + 0.5 * (after - before) / max(2 * at - before - after, 1e-9)
