"""From a user's lessons to the courses that teach them."""

import math
from collections.abc import Sequence

import numpy as np

from stemline.core.boxes import centred_shares
from stemline.core.errors import InputError
from stemline.detector.bark import THINNEST_PX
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
STEP_RANGE, SPECIES_STEP_RANGE = (150, 3000), (800, 2000)
PEAK_RATE = 3e-4
REHEARSED = 4  # crops of rendered stands and streets in each batch, so that the model keeps what it knew
MOST_STRIPS = 20_000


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
    for row in np.random.default_rng(settings.seed).permutation(len(lessons)):
        image, stems = read_image(lessons[row].photo.path), lessons[row].stems
        for class_id, axis, width in zip(stems.class_id, stems.axis_px, stems.width_px, strict=True):
            if class_id < len(names) and width >= THINNEST_PX and len(strips[class_id]) < MOST_STRIPS / len(names):
                strips[class_id].append(species.bark_strip(image, axis, width))
    for name, own in zip(names, strips, strict=True):
        if not own:
            raise InputError(
                f"No {name} among the training photos is {THINNEST_PX} px wide, so its bark cannot be learnt. Label "
                f"nearer ones, or rename the class to unknown."
            )
    steps = _steps(settings, sum(map(len, strips)), species.BATCH, SPECIES_STEP_RANGE)
    return species.species_course(strips, steps, settings.seed)
