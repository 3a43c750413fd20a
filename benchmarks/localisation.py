"""The detection experiment of Luan et al. on real eyes and cars. docs/papers.md has the method."""

import csv
import re
from collections import Counter
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from common import DATA, WORK, fresh, table

from stemline.core.cores import share
from stemline.filters.features import intensity, paper_hog
from stemline.filters.reconstruction import EUCLIDEAN
from stemline.filters.solvers import asef, dbcf, gaussian_response, mccf, mosse, respond
from stemline.filters.variants import Variation, variant, with_noise
from stemline.io.images import read_image, write_image
from stemline.views.curves import draw_ranked_curves

FOLDS = 10
NOISE_SDS = (0, 10, 20, 40, 60)  # in grey levels
THRESHOLDS_PX = np.arange(41) / 2
NEAR_PX = 5
ASEF_RIDGE = 100  # one image has next to no energy at some frequencies, and ASEF divides by it
STRONG_PULL = 1e4  # about the samples' own energy at one frequency, where the paper's 0.25 is lost beside it
VARIATION = Variation(noise_sd=40, turn_deg=6, stretch=0.06)
# The set does not say who is in a picture. These are model-labelled: a letter for each sitter, in the rows' order.
SITTERS = (
    "aaaabbbbaccccddeefffgggggeeeeahhhhhhhiiiijjjkkkkkkkkaallllllllllllllllcccccjjjjjjmmmmmmggggggeaeeell"
    "lnnnnnoopqrrrrrrrradddddssssssmmmmmtttttttttddkkkbbbbahhhuuuuuufffffffaaiiiiiiiiaaammmmddddddcccllll"
    "lllkkkkkvvvvvvvvooooeeeeeeepppppjjjjjjjjjaggggaaaannnp"
)


class Scene(NamedTuple):
    image: np.ndarray
    targets_px: np.ndarray  # (N, 2)
    mirrored_targets_px: np.ndarray  # the points that are targets once the image is mirrored
    group: object  # scenes of one group share a fold


def eyes():
    """At half size, which is about that of the paper's images. The target is the sitter's right eye."""
    with (DATA / "parts/eyes/eyes.csv").open() as file:
        for (name, *numbers), sitter in zip(list(csv.reader(file))[1:], SITTERS, strict=True):
            image = read_image(DATA / "parts/eyes/images" / name)
            left, right = (np.array(numbers, float).reshape(2, 1, 2) - 0.5) / 2
            yield Scene(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), right, left, sitter)


def cars():
    for number, line in enumerate((DATA / "parts/cars/trueLocations.txt").read_text().strip().splitlines()):
        corners = np.array(re.findall(r"\((-?\d+),(-?\d+)\)", line), float)
        centres = corners[:, ::-1] + [49.5, 19.5]
        yield Scene(read_image(DATA / f"parts/cars/TestImages/test-{number}.png"), centres, centres, number)


def centred_hog(image):
    """At zero mean, so that the zeros beyond an image's edge look like nothing in particular."""
    features = paper_hog(image)
    return features - features.mean(axis=0).mean(axis=0)


# By name: the features, whether the variants are given too, and the solver.
METHODS = {
    "ASEF": (intensity, False, partial(asef, ridge=ASEF_RIDGE)),
    "MOSSE": (intensity, False, mosse),
    "MCCF": (centred_hog, False, mccf),
    "DBCF, no variants": (centred_hog, False, dbcf),
    "MCCF with variants": (centred_hog, True, mccf),
    "DBCF, Dijkstra": (centred_hog, True, dbcf),
    "DBCF, Euclidean": (centred_hog, True, partial(dbcf, neighbours=EUCLIDEAN)),
    "DBCF, Dijkstra, strong pull": (centred_hog, True, partial(dbcf, first_pull=STRONG_PULL)),
    "DBCF, Euclidean, strong pull": (centred_hog, True, partial(dbcf, neighbours=EUCLIDEAN, first_pull=STRONG_PULL)),
}
STEPS = {
    "the variants": ("MCCF with variants", "MCCF"),
    "the pull, without variants": ("DBCF, no variants", "MCCF"),
    "the pull, with variants": ("DBCF, Dijkstra", "MCCF with variants"),
    "Dijkstra for Euclid": ("DBCF, Dijkstra", "DBCF, Euclidean"),
    "a strong pull": ("DBCF, Dijkstra, strong pull", "MCCF with variants"),
    "Dijkstra for Euclid, in a strong pull": ("DBCF, Dijkstra, strong pull", "DBCF, Euclidean, strong pull"),
}
PLOTTED = ("ASEF", "MOSSE", "MCCF", "MCCF with variants", "DBCF, Dijkstra", "DBCF, Euclidean")
FEATURES = (intensity, centred_hog)


def folds_of(scenes):
    """The largest group first, each into the fold that is then the smallest."""
    sizes, fold_of_group = np.zeros(FOLDS), {}
    for group, count in Counter(scene.group for scene in scenes).most_common():
        fold_of_group[group] = sizes.argmin()
        sizes[fold_of_group[group]] += count
    return np.array([fold_of_group[scene.group] for scene in scenes])


def patches(scene, size, variation, rng):
    """Of each target, in the image and in its mirror image."""
    mirrored_px = scene.mirrored_targets_px * [-1, 1] + [scene.image.shape[1] - 1, 0]
    views = (scene.image, scene.targets_px), (cv2.flip(scene.image, 1), mirrored_px)
    return [variant(image, point, size, variation, rng) for image, points in views for point in points]


def train(scenes, size, rng):
    """A filter for each method."""
    originals = [patch for scene in scenes for patch in patches(scene, size, Variation(), rng)]
    variants = [patch for scene in scenes for patch in patches(scene, size, VARIATION, rng)]
    chosen = [part[index] for part in (originals, variants) for index in rng.permutation(len(part))]
    samples = {features: np.array([features(patch) for patch in chosen]) for features in FEATURES}
    wanted = gaussian_response(size[::-1])
    return {
        name: solver(samples[features][: None if varied else len(originals)], wanted)
        for name, (features, varied, solver) in METHODS.items()
    }


def errors_px(filters, scene, rng):
    """By method, for each level of noise: from the response's peak to the nearest target."""
    images, errors = [with_noise(scene.image, sd, rng) for sd in NOISE_SDS], {}
    for features in FEATURES:
        names = [name for name, method in METHODS.items() if method[0] is features]
        stack = np.array([filters[name] for name in names])[:, None]
        responses = respond(stack, np.array([features(image) for image in images]))
        rows, columns = np.divmod(responses.reshape(*responses.shape[:2], -1).argmax(axis=2), responses.shape[3])
        apart = np.stack([columns, rows], axis=2)[:, :, None] - scene.targets_px
        errors.update(zip(names, np.linalg.norm(apart, axis=3).min(axis=2), strict=True))
    return errors


def cross_validate(scenes, size):
    """By method, the (scenes, levels of noise) errors of filters that never saw the scene; by fold, the filters."""
    folds, errors, filters = folds_of(scenes), {}, {}

    def run(fold):
        rng = np.random.default_rng(fold)
        filters[fold] = train([scenes[index] for index in np.flatnonzero(folds != fold)], size, rng)
        errors.update({index: errors_px(filters[fold], scenes[index], rng) for index in np.flatnonzero(folds == fold)})

    share(run, range(FOLDS))
    return {name: np.array([errors[index][name] for index in range(len(scenes))]) for name in METHODS}, filters


def plot(path, errors):
    """Against the threshold at each level of noise, and then against the noise."""
    title, pictures = f"localisation rate (legend: within {NEAR_PX} px)", []
    for level, sd in enumerate(NOISE_SDS):
        rates = {name: np.mean(errors[name][:, level, None] < THRESHOLDS_PX, axis=0) for name in PLOTTED}
        curves = {name: (np.interp(NEAR_PX, THRESHOLDS_PX, rate), rate) for name, rate in rates.items()}
        pictures.append(draw_ranked_curves(THRESHOLDS_PX, curves, f"threshold, px, under noise of sd {sd}", title))
    rates = {name: np.mean(errors[name] < NEAR_PX, axis=0) for name in PLOTTED}
    curves = {name: (rate.mean(), rate) for name, rate in rates.items()}
    title = f"localisation rate within {NEAR_PX} px (legend: mean)"
    pictures.append(draw_ranked_curves(np.array(NOISE_SDS), curves, "sd of the noise, grey levels", title))
    write_image(path, np.vstack([np.hstack(pictures[start : start + 2]) for start in range(0, len(pictures), 2)]))


def contrast(first, second, scenes, errors, filters):
    """The gain over all levels of noise, its 95% interval from resampling whole groups, and how far the filters lie."""
    gains = 100 * (np.mean(errors[first] < NEAR_PX, axis=1) - np.mean(errors[second] < NEAR_PX, axis=1))
    groups = np.unique([scene.group for scene in scenes], return_inverse=True)[1]
    sums, counts = np.bincount(groups, gains), np.bincount(groups)
    drawn = np.random.default_rng(0).integers(len(sums), size=(2000, len(sums)))
    low, high = np.quantile(sums[drawn].sum(axis=1) / counts[drawn].sum(axis=1), [0.025, 0.975])
    apart = np.mean(
        [np.linalg.norm(one[first] - one[second]) / np.linalg.norm(one[second]) for one in filters.values()]
    )
    return [f"{gains.mean():+.1f} ({low:+.1f} to {high:+.1f})", f"{apart:.3%}"]


def main():
    folder = fresh(WORK / "localisation")
    for name, scenes, size in (("eyes", list(eyes()), (60, 60)), ("cars", list(cars()), (120, 60))):
        errors, filters = cross_validate(scenes, size)
        plot(folder / f"{name}.png", errors)
        table(
            f"Localisation rate within {NEAR_PX} px: {name}, {len(scenes)} real images, {FOLDS}-fold",
            ["method", *(f"noise sd {sd}" if sd else "clean" for sd in NOISE_SDS)],
            [[method, *(f"{rate:.3f}" for rate in np.mean(errors[method] < NEAR_PX, axis=0))] for method in METHODS],
        )
        table(
            f"What each step adds: {name}",
            ["step", "points of rate (95% interval)", "change in the filter"],
            [[step, *contrast(*pair, scenes, errors, filters)] for step, pair in STEPS.items()],
        )
    print(f"\nThe plots are in {folder}.")


if __name__ == "__main__":
    main()
