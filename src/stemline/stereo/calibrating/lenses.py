"""Each camera's lens by itself, with no more terms than the views support."""

from dataclasses import replace

import numpy as np

from stemline.stereo.calibrating.bundle import Bundle, Sightings
from stemline.stereo.calibrating.projection import LENS

# A model's name, and its terms' places in a lens. The simplest comes first.
PINHOLES = {
    "k1": (4,),
    "k1 k2": (4, 5),
    "k1 k2 k3": (4, 5, 8),
    "k1 k2 p1 p2": (4, 5, 6, 7),
    "k1 k2 p1 p2 k3": (4, 5, 6, 7, 8),
}
FISHEYES = {"k1": (4,), "k1 k2": (4, 5), "k1 k2 k3": (4, 5, 6), "k1 k2 k3 k4": (4, 5, 6, 7)}
WORTH_A_TERM = 1.02  # the miss of views left out must fall by this factor
WORTH_A_FISHEYE = 1.1
WIDE_RAD = 0.8  # from the axis to the image's corner; a narrower lens is no fisheye
LEAST_STRETCH, MOST_STRETCH = 0.15, 2.5  # along the radius, against an ideal lens
LONG_FOCAL_SIDES = 1.3
FIRST_FOCAL_SIDES = {False: 0.8, True: 0.4}  # a pinhole's and a fisheye's, in the image's longer side


def fit_lenses(seen: Sightings, size: tuple[int, int], is_fisheye: bool | None) -> Bundle:
    """Without outliers. Where the kind of lens is not given, it is a pinhole unless a fisheye is clearly better."""
    bundle, miss_px = _fit(seen, size, bool(is_fisheye))
    is_narrow = np.hypot(*size) / 2 < np.tan(WIDE_RAD) * bundle.lenses[seen.cameras, :2].min()
    if is_fisheye is None and not (is_narrow and miss_px < max(size) / 2000 and is_sound(bundle, size)):
        fisheye, fisheye_px = _fit(seen, size, True)
        if is_sound(fisheye, size) and (WORTH_A_FISHEYE * fisheye_px < miss_px or not is_sound(bundle, size)):
            return fisheye
    return bundle


def model_name(bundle: Bundle) -> str:
    models = FISHEYES if bundle.is_fisheye else PINHOLES
    name = next(name for name, terms in models.items() if terms == bundle.terms)
    return f"{'fisheye' if bundle.is_fisheye else 'pinhole'} with {name}"


def is_sound(bundle: Bundle, size: tuple[int, int]) -> bool:
    """Whether each lens spreads the rays steadily out to the image's corners, or a fisheye to 90 degrees."""
    radii = np.linspace(0, np.pi / 2 if bundle.is_fisheye else 4, 200)
    places = (4, 5, 6, 7) if bundle.is_fisheye else (4, 5, 8)
    powers = radii[:, None] ** (3 + 2 * np.arange(len(places)))
    for lens in bundle.lenses[bundle.seen.cameras]:
        corner = np.hypot(*(np.maximum(lens[2:4], size - lens[2:4]) / lens[:2]))
        bent = radii + powers @ lens[list(places)]
        stretches = (np.diff(bent) / radii[1])[np.maximum.accumulate(bent[:-1]) <= abs(corner)]
        is_inside = np.all((lens[2:4] > 0) & (lens[2:4] < size) & (lens[:2] > 0))
        if not (is_inside and LEAST_STRETCH < stretches.min() <= stretches.max() < MOST_STRETCH):
            return False
    return True


def first_guess(seen: Sightings, size: tuple[int, int], is_fisheye: bool, focal_px: float | None = None) -> Bundle:
    """An ideal lens of its kind, and the boards' poses by the homographies that take their corners to its rays."""
    lens = np.zeros(LENS)
    lens[:2], lens[2:4] = focal_px or FIRST_FOCAL_SIDES[is_fisheye] * max(size), np.subtract(size, 1) / 2
    flat = (seen.points[:, 2:] - lens[2:4]) / lens[:2]
    radii = np.hypot(*flat.T) + 1e-12
    angles = radii if is_fisheye else np.arctan(radii)
    rays = np.column_stack([flat * (np.sin(angles) / radii)[:, None], np.cos(angles)])
    middles = np.add.reduceat(seen.points[:, :2], seen.starts) / seen.counts[:, None]
    places = np.column_stack([seen.points[:, :2] - middles.repeat(seen.counts, axis=0), np.ones(len(rays))])
    # Least squares of H p off each ray r, with a fixed H p at the middle: sum |H p|^2 - (r . H p)^2.
    products = (rays[:, :, None] * places[:, None]).reshape(-1, 9)
    parts = list(zip(np.split(places, seen.starts[1:]), np.split(products, seen.starts[1:]), strict=True))
    sums = np.einsum("ab,vij->vaibj", np.eye(3), [own.T @ own for own, _ in parts]).reshape(-1, 9, 9)
    sums += 1e-9 * np.eye(9) - [own.T @ own for _, own in parts]
    aims = np.zeros((len(sums), 3, 3))
    aims[..., 2] = np.add.reduceat(rays, seen.starts)
    homographies = np.linalg.solve(sums, aims.reshape(-1, 9, 1)).reshape(-1, 3, 3)
    left, lengths, right = np.linalg.svd(homographies[..., :2], full_matrices=False)
    axes = left @ right
    origins = homographies[..., 2:] / lengths.mean(axis=1)[:, None, None] - axes @ middles[..., None]
    poses = np.concatenate([axes, np.cross(axes[..., 0], axes[..., 1])[..., None], origins], axis=2)
    return Bundle(seen, np.array([lens, lens]), np.concatenate([poses, np.eye(3, 4)[None]]), is_fisheye, (4, 5))


def _fit(seen: Sightings, size: tuple[int, int], is_fisheye: bool) -> tuple[Bundle, float]:
    """And its median miss, before any corner is dropped."""
    rough = first_guess(seen, size, is_fisheye).fitted(robust=True)
    focal_px = rough.lenses[seen.cameras, :2].mean()
    if focal_px > LONG_FOCAL_SIDES * max(size):  # from so poor a guess, some boards end up tilted the wrong way
        rough = first_guess(seen, size, is_fisheye, focal_px).fitted(robust=True)
    models = []
    for terms in (FISHEYES if is_fisheye else PINHOLES).values():
        lenses, miss_px = rough.foresee(terms)
        lenses[:, [k for k in range(4, LENS) if k not in terms]] = 0
        models.append((replace(rough, lenses=lenses, terms=terms), miss_px))
    models = [model for model in models if is_sound(model[0], size)] or models
    least_px = min(miss_px for _, miss_px in models)
    chosen = next(model for model, miss_px in models if not miss_px > WORTH_A_TERM * least_px)
    best = rough if chosen.terms == rough.terms else chosen.fitted(robust=True)
    return best.without_outliers(), best.median_px
