"""Real pixels for training: masked stems, backgrounds, and surfaces to dress rendered stands in."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from stemline.core.boxes import Detections
from stemline.core.errors import InputError
from stemline.core.frame import as_bgr, size_of
from stemline.detector.network import Detector
from stemline.io.labels.lines import read_lines
from stemline.io.labels.shapes import trace
from stemline.io.recordings import open_recording
from stemline.simulate.textures import SIDE
from stemline.training.outlines import apart_from, paint, with_stems
from stemline.training.targets import BACKGROUND, BUILT, OUTLINE_POINTS, UNLABELLED, Labelled

LABELS = Path(__file__).with_name("labels")
WIDEST_UNLISTED_PX = 24
SURE = 0.5
STEMLESS_VIDEOS = (
    *("Bolt", "Couple", "Crossing", "Dog", "Dog1", "FaceOcc2", "Football1", "Freeman1", "Girl", "Lemming"),
    *("Liquor_278", "Man", "Sylvester", "Toy", "VOT_ball1"),
)
STEMLESS_PHOTOS = (
    "stereo/sequences/euroc_v101_sparse/mav0/cam0/data/*",
    "stereo/sequences/tum_fr1_rpy/rgb/*",
)


@dataclass(frozen=True)
class Photos:
    """With none, the network learns from made-up surfaces alone."""

    masked: list[Labelled] = field(default_factory=list)
    forests: list[np.ndarray] = field(default_factory=list)
    barks: list[np.ndarray] = field(default_factory=list)
    floors: list[np.ndarray] = field(default_factory=list)
    leaves: list[np.ndarray] = field(default_factory=list)
    stemless: list[np.ndarray] = field(default_factory=list)  # rooms, streets and people
    whole: list[Labelled] = field(default_factory=list)  # forests, with labels for the background too
    streets: list[Labelled] = field(default_factory=list)  # with labels for poles, walls and further stems


def load_photos(folder: Path, teacher: Detector | None = None) -> Photos:
    """Read the sets that docs/detector.md lists. Test sets beside them are never opened.

    `teacher` labels the thin stems of the forest photos. Without one, those photos are only backgrounds.
    """

    def read(pattern: str, flags: int = cv2.IMREAD_COLOR) -> list[np.ndarray]:
        paths = sorted(folder.glob(pattern))
        if not paths:
            raise InputError(f"No photos match {folder / pattern}. docs/detector.md lists what the folder must hold.")
        return [np.asarray(cv2.imread(str(path), flags)) for path in paths]

    def named(pattern: str) -> dict[str, np.ndarray]:
        return dict(zip((path.name for path in sorted(folder.glob(pattern))), read(pattern), strict=True))

    pairs = zip(named("stems/street/images/*").items(), read("stems/street/masks/*", cv2.IMREAD_GRAYSCALE), strict=True)
    masked = {name: label_from_mask(image, mask > 0) for (name, image), mask in pairs}
    woods = dict(item for row, item in enumerate(named("stems/forest-photos/images/*").items()) if is_trained_on(row))
    forests, lines = list(woods.values()), read_lines(LABELS / "forest-photos.csv")
    barks = [bark_texture(image) for image in read("stems/bark-species/*/*.jpg")]
    floors = [_mirrored(image[-image.shape[0] // 5 :, image.shape[1] // 3 : -image.shape[1] // 3]) for image in forests]
    return Photos(
        [photo for photo in masked.values() if len(photo.outlines)],
        forests,
        barks + 10 * [_tile(image) for image in read("stems/textures/bark_*")],
        [_tile(image) for image in floors + 10 * read("stems/textures/floor_*")],
        [cv2.resize(image, (SIDE, SIDE)) for image in read("stems/textures/leaves_*", cv2.IMREAD_UNCHANGED)],
        [frame for name in STEMLESS_VIDEOS for frame in _frames(folder / "follow" / name / "video.mp4")]
        + [image for pattern in STEMLESS_PHOTOS for image in read(pattern)[::3]],
        [_label_forest(image, lines[name], teacher) for name, image in woods.items()] if teacher else [],
        [_label_street(masked[name], rows) for name, rows in read_lines(LABELS / "street.csv", "built").items()],
    )


def is_trained_on(row: int) -> bool:
    """Every sixth forest photo is kept for choosing between models."""
    return row % 6 != 3


def _stems(rows: np.ndarray, image: np.ndarray) -> Detections:
    return Detections.from_stems(rows[:, :4].reshape(-1, 2, 2), rows[:, 4], np.ones(len(rows)), size_of(image))


def _label_forest(image: np.ndarray, rows: np.ndarray, teacher: Detector) -> Labelled:
    """Wide stems are all in `rows`, so a wide find beside them is false. Thin finds are stems, or in doubt."""
    stems, doubtful = _stems(rows[rows[:, 5] == 0], image), _stems(rows[rows[:, 5] == 1], image)
    found = apart_from(teacher.detect(image), stems + doubtful)
    sample = Labelled.without_stems(image, BACKGROUND)
    paint(sample.owner, found[found.width_px < WIDEST_UNLISTED_PX] + doubtful, UNLABELLED, 1.5)
    sure = found[(found.width_px < WIDEST_UNLISTED_PX / 2) & (found.confidence > SURE)]
    return with_stems(with_stems(sample, sure, ends_known=False), stems, ends_known=True)


def _label_street(masked: Labelled, rows: np.ndarray) -> Labelled:
    owner = masked.owner.copy()
    paint(owner, _stems(rows[rows[:, 5] == 1], masked.image), BUILT, 1.3)
    owner = np.where(masked.owner == UNLABELLED, owner, masked.owner)
    return with_stems(replace(masked, owner=owner), _stems(rows[rows[:, 5] == 0], masked.image), ends_known=False)


def _frames(video: Path) -> list[np.ndarray]:
    frames = [as_bgr(frame.left) for frame in open_recording(video)]
    return frames[:: max(len(frames) // 10, 1)]


def bark_texture(photo: np.ndarray) -> np.ndarray:
    """A tile for the simulator, from the middle of a close photo."""
    return _tile(_mirrored(photo[:, photo.shape[1] // 4 : -photo.shape[1] // 4]))


def _tile(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2BGRA)


def _mirrored(image: np.ndarray) -> np.ndarray:
    return np.pad(image, ((0, image.shape[0]), (0, image.shape[1]), (0, 0)), "symmetric")


def label_from_mask(image: np.ndarray, mask: np.ndarray) -> Labelled:
    """Trace each masked tree from its foot up to its first fork. Limbs and the background stay unlabelled."""
    count, parts = cv2.connectedComponents(mask.astype(np.uint8))
    owner = np.full(mask.shape, UNLABELLED, np.uint8)
    outlines: list[np.ndarray] = []
    ends_known = []
    for part in range(1, count):
        runs, forked = trace(parts == part)
        if len(runs) < 40:
            continue
        y, left, right = runs[::-1].T
        widths = right - left
        # A mask's foot is rounded or slanted, so its last rows say nothing of the centre line.
        whole = np.flatnonzero(widths > 0.75 * np.median(widths))[-1] + 1
        if whole < widths.max() or np.ptp((left + right)[:whole]) > 1.2 * whole:
            continue
        at = np.linspace(y[0], y[-1], OUTLINE_POINTS)
        centres = np.interp(at, y[:whole], (left + right - 1)[:whole] / 2)
        outlines.append(np.stack([centres, at, np.interp(at, y[:whole], widths[:whole])], axis=1))
        ends_known.append((forked, y[-1] < mask.shape[0] - 3))
        for row, start, stop in runs:
            owner[row, start:stop] = len(outlines)
    return Labelled(
        image, owner, np.reshape(outlines, (-1, OUTLINE_POINTS, 3)), np.array(ends_known, bool).reshape(-1, 2)
    )
