"""Teaches a model what a user's labels hold: where stems are, their species, or both."""

from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
from torch import nn

from stemline.detector.bark import TILE_SIZE
from stemline.detector.darknet import INPUT_SIZE
from stemline.detector.model_file import Description, read_model
from stemline.detector.network import StemDetector
from stemline.detector.species import UNKNOWN
from stemline.io.labels.sets import Photo
from stemline.training import tuning
from stemline.training.export import export, finder_of, model_file, namer_of
from stemline.training.fit import Course, choose_device, fit
from stemline.training.lessons import Lesson, bark_lessons, seem_partly_labelled, study
from stemline.training.settings import Console, TrainSettings


class Trainer:
    """`teacher` runs the model `start`, which is None for the shipped one. Checkpoints go into `saved`."""

    def __init__(
        self,
        settings: TrainSettings,
        console: Console,
        teacher: StemDetector,
        start: Path | None,
        saved: Path,
        device: str,
    ) -> None:
        self._settings, self._console, self._teacher, self._saved = settings, console, teacher, saved
        self._model, self._device = read_model(start)[0], choose_device(device)

    def train(self, photos: Sequence[Photo], valid: Sequence[Photo], only_bark: bool) -> bytes:
        """The new model's file. What the labels do not teach stays as the starting model has it."""
        names = {label.name for photo in photos for label in photo.labels if not label.ignored}
        species = sorted(name for name in names if name.lower() != UNKNOWN)
        if only_bark:
            lessons = bark_lessons([*photos, *valid], species)
        else:
            with self._console.task("Reading", len(photos) + len(valid)) as report:
                lessons, margin = study([*photos, *valid], species, self._teacher, report)
        lessons, held_out = lessons[: len(photos)], lessons[len(photos) :]
        torch.manual_seed(self._settings.seed)
        naming = tuning.species_course(lessons, species, self._settings) if len(species) > 1 else None

        description, namer = self._teacher.description, namer_of(self._model) if self._teacher.species else None
        if only_bark:
            finder = finder_of(self._model)
        else:
            finder, description = self._finder(lessons, description.model_copy(update={"box_margin": margin}))
        if naming:
            network = self._fit("Learning species", "species.pt", naming)
            tuning.calibrate_species(network, held_out, species)
            namer = export(network, "bark", "species")
            description = description.model_copy(update={"classes": tuple(species), "bark_tile_size": TILE_SIZE})
        elif species and not namer:
            description = description.model_copy(update={"classes": tuple(species)})
        training = self._settings.model_dump() | {"photos": len(photos), "from_sha256": self._teacher.model_sha256}
        return model_file(finder, description, namer, training)

    def _finder(self, lessons: Sequence[Lesson], description: Description) -> tuple[onnx.ModelProto, Description]:
        self._console.note(f"The set's boxes have a margin of {description.box_margin:g} stem widths a side.")
        if self._settings.arch == "darknet19":
            start = self._model if description.arch == "darknet19" else None
            course, anchor = tuning.darknet_course(lessons, start, self._settings)
            papers = {"arch": "darknet19", "input_size": INPUT_SIZE, "darkest_mean": 0.0, "anchor": anchor}
            description = description.model_copy(update=papers)
        else:
            partly = self._settings.partly_labelled
            if partly is None and (partly := seem_partly_labelled(lessons)):
                self._console.note("Many plain stems have no box, so the set is taken as partly labelled.")
            course = tuning.stem_course(lessons, self._model, bool(partly), self._settings)
        return export(self._fit("Learning stems", "stems.pt", course)), description

    def _fit(self, task: str, checkpoint: str, course: Course) -> nn.Module:
        with self._console.task(task, course.steps) as report:
            return fit(course, self._saved / checkpoint, report, self._device)
