"""From a user's lessons to the courses that teach them."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from stemline.core.boxes import centred_shares
from stemline.core.errors import InputError
from stemline.detector.bark import THINNEST_PX, TILE_SIZE, bark_tiles
from stemline.detector.darknet import INPUT_SIZE
from stemline.detector.layout import scaled
from stemline.io.images import read_image
from stemline.training import darknet, species
from stemline.training.export import load_weights
from stemline.training.fit import Course, adam_course
from stemline.training.lessons import Lesson, width_share
from stemline.training.loss import stem_loss
from stemline.training.mix import BATCH, batch_of, crop, draw
from stemline.training.network import StemNetwork
from stemline.training.photos import Photos
from stemline.training.relight import relight
from stemline.training.renders import render_views
from stemline.training.settings import TrainSettings

EPOCHS = 50
STEP_RANGE, SPECIES_STEP_RANGE = (150, 3000), (600, 2000)
PEAK_RATE = 3e-4
REHEARSED = 4  # crops of rendered stands and streets in each batch, so that the model keeps what it knew
MOST_STRIPS = 20_000
FEWEST_TO_CALIBRATE = 20


def _steps(settings: TrainSettings, samples: int, batch: int, limits: tuple[int, int]) -> int:
    steps = math.ceil((settings.epochs or EPOCHS) * samples / batch)
    return steps if settings.epochs else min(max(steps, limits[0]), limits[1])


def stem_course(lessons: Sequence[Lesson], start: bytes, partly_labelled: bool, settings: TrainSettings) -> Course:
    steps, network = _steps(settings, len(lessons), BATCH - REHEARSED, STEP_RANGE), StemNetwork(pretrained=False)
    load_weights(network, start)
    views = render_views(min(math.ceil(steps / 15), 100), Photos(), settings.seed)
    doubted_share = np.inf if partly_labelled else width_share(lessons, 10)

    def batch(step: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([settings.seed, step])
        rows = rng.integers(len(lessons), size=BATCH - REHEARSED)
        own = [crop(rng, lessons[row].labelled(doubted_share)) for row in rows]
        own[::2] = [sample.showing(relight(rng, sample.image)) for sample in own[::2]]
        return batch_of(own + [draw(rng, views, Photos()) for _ in range(REHEARSED)])

    return adam_course(network, steps, PEAK_RATE, batch, stem_loss)


def darknet_course(
    lessons: Sequence[Lesson], start: bytes | None, settings: TrainSettings
) -> tuple[Course, tuple[float, float]]:
    """The course, and its anchor."""
    network = darknet.Darknet19()
    if start:
        load_weights(network, start)
    images = [scaled(read_image(lesson.photo.path), INPUT_SIZE) for lesson in lessons]
    boxes = [centred_shares(lesson.stems.xyxy, lesson.photo.size) for lesson in lessons]
    anchor, epochs = darknet.mean_box(boxes), settings.epochs or darknet.EPOCHS
    return darknet.darknet_course(network, images, boxes, anchor, epochs, settings.seed), anchor


def species_course(lessons: Sequence[Lesson], names: Sequence[str], settings: TrainSettings) -> Course:
    """The lessons' `class_id` counts in `names`; one past them is a stem of unknown species."""
    strips: list[list[np.ndarray]] = [[] for _ in names]
    shuffled = [lessons[row] for row in np.random.default_rng(settings.seed).permutation(len(lessons))]
    for class_id, image, axis, width in _named_stems(shuffled, len(names)):
        if len(strips[class_id]) < MOST_STRIPS / len(names):
            strips[class_id].append(species.bark_strip(image, axis, width))
    for name, own in zip(names, strips, strict=True):
        if not own:
            raise InputError(
                f"No {name} among the training photos is {THINNEST_PX} px wide, so its bark cannot be learnt. Label "
                f"nearer ones, or rename the class to unknown."
            )
    steps = _steps(settings, sum(map(len, strips)), species.BATCH, SPECIES_STEP_RANGE)
    return species.species_course(strips, steps, settings.seed)


def calibrate_species(network: species.SpeciesNetwork, lessons: Sequence[Lesson], names: Sequence[str]) -> None:
    stems = islice(_named_stems(lessons, len(names)), MOST_STRIPS // 10)
    cases = [(bark_tiles(image, axis, width, TILE_SIZE), class_id) for class_id, image, axis, width in stems]
    if len(cases) >= FEWEST_TO_CALIBRATE:
        species.calibrate(network, np.array([tiles for tiles, _ in cases]), np.array([number for _, number in cases]))


def _named_stems(lessons: Sequence[Lesson], known: int) -> Iterator[tuple[int, np.ndarray, np.ndarray, float]]:
    """Class, photo, axis and width of each stem that has a species and shows its bark."""
    for lesson in lessons:
        image, stems = read_image(lesson.photo.path), lesson.stems
        for row in np.flatnonzero((stems.class_id < known) & (stems.width_px >= THINNEST_PX)):
            yield stems.class_id[row], image, stems.axis_px[row], stems.width_px[row]
