"""`disparity` beside OpenCV's fastest semi-global matcher, on real pairs with true disparities."""

import cv2
import numpy as np
from common import DATA, race, table

import stemline as sl


def sgbm(max_disparity):
    return cv2.StereoSGBM_create(0, max_disparity, 3, 72, 288, 1, 15, 5, 50, 2, cv2.STEREO_SGBM_MODE_SGBM_3WAY)


def bad_share(disparity, truth, max_disparity):
    """Known pixels off by over 2 px, after each hole takes the smaller of its nearest neighbours in the row."""
    filled = []
    for view in (disparity, disparity[:, ::-1]):
        last_known = np.maximum.accumulate(np.where(np.isnan(view), 0, np.arange(view.shape[1])), axis=1)
        filled.append(np.take_along_axis(view, last_known, axis=1))
    error = np.abs(np.fmin(filled[0], filled[1][:, ::-1]) - truth)[:, max_disparity:]
    return 100 * np.mean(~(error[truth[:, max_disparity:] > 0] <= 2))


def load(folder):
    left, right = (cv2.imread(str(folder / f"{side}.png"), cv2.IMREAD_GRAYSCALE) for side in ("left", "right"))
    truth = cv2.imread(str(folder / "disparity.png"), cv2.IMREAD_UNCHANGED) / 256
    return left, right, truth, next(n for n in (64, 128, 160) if n > truth.max())


def accuracy(folder):
    """Our share of bad pixels, and OpenCV's."""
    left, right, truth, limit = load(folder)
    theirs = sgbm(limit).compute(left, right) / 16
    theirs[theirs < 0] = np.nan
    return [bad_share(found, truth, limit) for found in (sl.disparity(left, right, limit), theirs)]


def compare(folder, rounds):
    left, right, _, limit = load(folder)
    peer = sgbm(limit)
    ours_s, peer_s = race([lambda: sl.disparity(left, right, limit), lambda: peer.compute(left, right)], rounds)
    return limit, *accuracy(folder), 1e3 * ours_s, 1e3 * peer_s, peer_s / ours_s


def main(rounds=15):
    results = {folder.name: compare(folder, rounds) for folder in sorted((DATA / "stereo/pairs").iterdir())}
    rows = [[name, limit, *(f"{value:.1f}" for value in rest)] for name, (limit, *rest) in results.items()]
    means = np.mean(list(results.values()), axis=0)[1:-1]
    rows.append(["**mean**", "", *(f"{value:.1f}" for value in (*means, means[3] / means[2]))])
    table("Stereo (real)", ["pair", "range", "bad %", "SGBM bad %", "ms", "SGBM ms", "speed-up"], rows)


if __name__ == "__main__":
    main()
