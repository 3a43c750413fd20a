"""A whole training run: a label set in, a model file out."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stemline.core.errors import InputError, OutputError
from stemline.core.extras import missing_extra
from stemline.detector.network import StemDetector
from stemline.io.files import read_text, results_folder
from stemline.io.labels import bark
from stemline.io.labels.reading import open_labels
from stemline.io.labels.sets import LabelSet, Photo
from stemline.jobs.detection_scores import LEAST_CONFIDENCE, compare, run_model
from stemline.training.settings import Console, TrainSettings

MOST_SPECIES = 500
SAVED = ("run.txt", "stems.pt", "species.pt", "stems.pt.part", "species.pt.part")


def run_training(
    labels: Path,
    out: Path,
    settings: TrainSettings,
    console: Console,
    *,
    start: Path | None = None,
    device: str = "cpu",
    resume: bool = False,
    overwrite: bool = False,
) -> dict[str, dict[str, float]]:
    """Returns the scores on the validation photos, `before` and `after`. An interrupted run leaves a checkpoint."""
    if out.is_dir() or out.suffix.lower() != ".onnx":
        raise OutputError(f"--out must name a file that ends in .onnx, not {out}.")
    if out.exists() and not overwrite:
        raise OutputError(f"{out} exists. Choose another --out, or add --overwrite.")
    teacher = StemDetector(LEAST_CONFIDENCE, model=start)
    if start and teacher.description.arch != settings.arch:
        raise InputError(f"{start} is a {teacher.description.arch} model. Give --arch {teacher.description.arch}.")
    if settings.arch == "darknet19" and settings.partly_labelled:
        raise InputError("The paper's loss needs every stem labelled. Leave out --partly-labelled or --arch.")
    with open_labels(labels) as label_set:
        if label_set.kind == bark.KIND and settings.arch != teacher.description.arch:
            raise InputError(f"{labels} holds only bark, which cannot teach --arch {settings.arch} to find stems.")
        train, valid = split(label_set, labels)
        for note in label_set.notes:
            console.note(note)
        console.note(f"{label_set.kind}: {len(train)} photos to train on and {len(valid)} to validate with.")
        if unused := len(label_set.photos) - len(train) - len(valid):
            console.note(f"{unused} photos are left alone: they are in a test part, or data.yaml does not list them.")
        saved = out.with_name(out.name + ".checkpoint")
        try:
            from stemline.training.trainer import Trainer
        except ModuleNotFoundError:
            raise missing_extra("Training needs PyTorch", "train") from None
        trainer = Trainer(settings, console, teacher, start, saved, device)
        _claim(saved, _fingerprint(train, settings, teacher), resume, overwrite)
        try:
            model = trainer.train(train, valid, only_bark=label_set.kind == bark.KIND)
        except InputError:
            if not any(saved.glob("*.pt")):
                _discard(saved)
            raise
        with results_folder(out.parent, [out.name], overwrite=True) as folder:
            (folder / out.name).write_bytes(model)
        _discard(saved)
        models = {"before": teacher, "after": StemDetector(LEAST_CONFIDENCE, model=model)} if valid else {}
        truth = LabelSet(label_set.kind, valid)
        return {when: compare(run_model(one, truth), truth)[0] for when, one in models.items()}


def split(label_set: LabelSet, path: Path) -> tuple[list[Photo], list[Photo]]:
    """Photos to train on and to validate with. Those that the set marks as test are left alone."""
    if len(label_set.classes()) > MOST_SPECIES:
        raise InputError(f"{path} is over the limit of {MOST_SPECIES} classes. Merge or remove some.")
    train, valid = ([photo for photo in label_set.photos if photo.split == name] for name in ("train", "valid"))
    if not valid:
        # Neighbours are often frames of one video, so they are held out in runs.
        groups = defaultdict(list)
        for photo in train:
            groups[photo.path.parent].append(photo)
        for group in (group for group in groups.values() if len(group) >= 5):
            if run := len(group) // 30:
                valid += [photo for row, photo in enumerate(group) if row // run % 6 == 5]
            else:
                valid += group[-(len(group) // 5) :]
        held_out = {photo.path for photo in valid}
        train = [photo for photo in train if photo.path not in held_out]
    if not any(len(photo.has_lines()) for photo in train):
        raise InputError(f"{path} has no boxes in its training photos. Label some, outside the valid and test parts.")
    return train, valid


def _fingerprint(photos: Sequence[Photo], settings: TrainSettings, teacher: StemDetector) -> str:
    contents = [(photo.path.name, photo.size, [*map(tuple, photo.labels)]) for photo in photos]
    return hashlib.sha256(repr((contents, settings, teacher.model_sha256)).encode()).hexdigest()


def _claim(saved: Path, fingerprint: str, resume: bool, overwrite: bool) -> None:
    """Make the checkpoint's folder, or check that the one there belongs to this run."""
    begun = any(saved.glob("*.pt"))
    if resume and not begun:
        raise InputError(f"There is nothing to resume in {saved}. Leave out --resume.")
    if resume and read_text(saved / "run.txt") != fingerprint:
        raise InputError(f"{saved} was begun with other labels or settings. Repeat those, or leave out --resume.")
    if not resume:
        if begun and not overwrite:
            raise OutputError(
                f"{saved} holds an unfinished run. Add --resume to go on, or --overwrite to start afresh."
            )
        _discard(saved)
        saved.mkdir(parents=True, exist_ok=True)
        (saved / "run.txt").write_text(fingerprint, encoding="utf-8")


def _discard(saved: Path) -> None:
    for name in SAVED:
        (saved / name).unlink(missing_ok=True)
    with suppress(OSError):  # it goes only if it is empty
        saved.rmdir()
