"""The stems in some photos, as JSON, pictures and labels."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from stemline.core.boxes import Detections
from stemline.core.errors import InputError, OutputError
from stemline.core.frame import size_of
from stemline.detector.network import StemDetector
from stemline.detector.species import UNKNOWN
from stemline.io.files import require, results_folder
from stemline.io.images import distinct_stems, find_images, read_image, write_image
from stemline.io.labels.results import LabelWriter
from stemline.views.photos import draw_detections


def detect_photos(
    paths: Sequence[Path], detector: StemDetector, out: Path | None, labels: Path | None, kind: str, overwrite: bool
) -> Iterator[dict[str, Any] | InputError]:
    """For each photo its description, or why it could not be read."""
    photos = find_images(map(require, paths))
    stems = distinct_stems(photos)
    pictures = [f"{stem}-stems.jpg" for stem in stems]  # never a photo's own name, so they can share its folder
    copies = [stem + photo.suffix for stem, photo in zip(stems, photos, strict=True)]
    classes = (*detector.species, UNKNOWN) if detector.species else detector.description.classes
    writer = LabelWriter(kind, copies, classes)
    if labels and {photo.resolve() for photo in photos} & {(labels / name).resolve() for name in writer.files}:
        raise OutputError(f"The photos are part of the label set in {labels}. Choose another folder for --labels.")
    with ExitStack() as stack:
        picture_folder = out and stack.enter_context(results_folder(out, pictures, overwrite))
        label_folder = labels and stack.enter_context(results_folder(labels, writer.files, overwrite))
        for photo, picture, copy in zip(photos, pictures, copies, strict=True):
            try:
                image = read_image(photo)
            except InputError as error:
                yield error
                continue
            found = detector.detect(image)
            species = detector.species_of(found)
            yield _describe(photo, found, species)
            if picture_folder:
                write_image(picture_folder / picture, draw_detections(image, found, species))
            if label_folder:
                found.class_id[:] = [classes.index(name) for name in species] or 0
                writer.add(label_folder, copy, photo, size_of(image), found)
        if label_folder:
            writer.finish(label_folder)


def _describe(photo: Path, found: Detections, species: Sequence[str]) -> dict[str, Any]:
    stems = [
        {
            "xyxy": found.xyxy[row].round(1).tolist(),
            "confidence": round(float(found.confidence[row]), 3),
            "base_px": found.axis_px[row, 0].round(1).tolist(),
            "top_px": found.axis_px[row, 1].round(1).tolist(),
            "width_px": round(float(found.width_px[row]), 1),
        }
        for row in range(len(found))
    ]
    for stem, name, confidence in zip(stems, species, found.class_confidence.tolist(), strict=False):
        stem |= {"species": name, "species_confidence": None if name == UNKNOWN else round(confidence, 3)}
    return {"image": str(photo), "stems": stems}
