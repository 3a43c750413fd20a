"""A part as plain values and arrays. Probes are not among them: they are placed anew from its pictures."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from stemline.core.errors import InputError
from stemline.core.frame import size_of
from stemline.line.examples import LEAST_SIDE_PX, MOST_NAME_LENGTH, MOST_SIDE_PX
from stemline.line.family import Family
from stemline.line.match import SearchSettings
from stemline.line.rigid.face import Face
from stemline.line.rigid.harmonics import CHANNELS
from stemline.line.rigid.paint import SPOTS, Paint
from stemline.line.rigid.pattern import Pattern
from stemline.line.rigid.picture import Picture
from stemline.line.rigid.symmetry import Symmetry

if TYPE_CHECKING:
    from stemline.line.part import Part

MOST_PICTURE_PX = 2 * MOST_SIDE_PX
MOST_FILTER_CELLS = 301
Place = Annotated[float, Field(ge=-MOST_PICTURE_PX, le=MOST_PICTURE_PX)]
Share = Annotated[float, Field(ge=-1, le=1)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _FaceHeader(_Strict):
    centre_px: tuple[Place, Place]
    side_px: float = Field(ge=LEAST_SIDE_PX, le=MOST_SIDE_PX)
    mix: tuple[Share, Share, Share, Annotated[float, Field(ge=0, le=255)]] | None
    folds: int = Field(ge=0, le=360)
    pivot_px: tuple[Place, Place]
    has_colour: bool


class _Header(_Strict):
    name: str = Field(min_length=1, max_length=MOST_NAME_LENGTH)
    search: dict[str, float]
    min_score: float = Field(gt=0, le=1)
    faces: list[_FaceHeader] = Field(max_length=16)
    family: dict[str, Any] | None


def write(part: "Part") -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    faces, arrays = [], {"picture": part.picture}
    for number, face in enumerate(part.faces):
        picture, (folds, pivot) = face.pattern.picture, face.symmetry
        centre_px, pivot_px = ((point.real, point.imag) for point in (picture.centre, pivot))
        faces.append(
            _FaceHeader(
                centre_px=centre_px,
                side_px=face.pattern.side_px,
                mix=face.mix,
                folds=folds,
                pivot_px=pivot_px,
                has_colour=face.paint.has_colour,
            )
        )
        own = {
            "images": np.array([each.image for each in (picture, *face.rivals)]),
            "trust": picture.trust,
            "filter": face.pattern.filter,
            "paint": np.column_stack([face.paint.spots.real, face.paint.spots.imag, face.paint.tones]),
        }
        arrays |= {f"face{number}_{name}": array for name, array in own.items()}
    family, family_arrays = part.family.as_record() if part.family else (None, {})
    header = _Header(
        family=family, name=part.name, search=part.search.model_dump(), min_score=part.min_score, faces=faces
    )
    return header.model_dump(mode="json"), arrays | family_arrays


def read(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """The fields of a Part. Kernels check no bounds, so everything that they rely on is checked here."""
    try:
        known = _Header.model_validate(header)
    except ValidationError as error:
        fault = error.errors()[0]
        raise _damaged(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    picture = _array(arrays, "picture", np.uint8, (None, None, 3)[: max(np.ndim(arrays.get("picture", 0)), 2)])
    faces = tuple(_face(face, arrays, f"face{number}_") for number, face in enumerate(known.faces))
    if bool(faces) == (known.family is not None):
        raise _damaged("it must have either faces or a family")
    search = SearchSettings(**known.search)
    return {
        "name": known.name,
        "picture": picture,
        "search": search,
        "min_score": known.min_score,
        "faces": faces,
        "family": None if known.family is None else Family.from_record(known.family, arrays),
    }


def _face(header: _FaceHeader, arrays: dict[str, np.ndarray], prefix: str) -> Face:
    trust = _array(arrays, prefix + "trust", np.uint8, (None, None))
    images = _array(arrays, prefix + "images", np.uint8, (None, *trust.shape))
    weights = _array(arrays, prefix + "filter", np.float32, (2, CHANNELS, None, None))
    (x, y), (width, height), cells = header.centre_px, size_of(trust), weights.shape[2]
    if cells != weights.shape[3] or cells % 2 == 0 or cells > MOST_FILTER_CELLS or len(images) > 64:
        raise _damaged(f"{prefix}filter or {prefix}images has the wrong size")
    if not (
        0 <= x < width
        and 0 <= y < height
        and header.side_px**2 <= trust.size + 1
        and min(width, height) >= LEAST_SIDE_PX
    ):
        raise _damaged("the part does not lie within its picture")
    picture = Picture(images[0], trust, complex(x, y))
    pattern = Pattern(picture, header.side_px, weights)
    if len(pattern.catching.centres) < 3 or len(pattern.judging.centres) < 3:
        raise _damaged("its picture shows no edges")
    table = _array(arrays, prefix + "paint", np.float64, (SPOTS, 5))
    paint = Paint(table[:, 0] + 1j * table[:, 1], table[:, 2:].astype(np.float32), header.has_colour)
    rivals = tuple(replace(picture, image=image) for image in images[1:])
    return Face(pattern, header.mix, paint, Symmetry(header.folds, complex(*header.pivot_px)), rivals)


def _array(arrays: dict[str, np.ndarray], name: str, kind: type, shape: tuple[int | None, ...]) -> np.ndarray:
    """None in `shape` stands for any length up to a picture's."""
    array = arrays.get(name)
    if array is None or array.dtype != kind or array.ndim != len(shape):
        raise _damaged(f"{name} is missing or of the wrong type")
    if any(
        not 0 < has <= MOST_PICTURE_PX or wanted not in (None, has)
        for has, wanted in zip(array.shape, shape, strict=True)
    ):
        raise _damaged(f"{name} has the wrong size")
    if kind != np.uint8 and not (np.abs(array) < 1e6).all():
        raise _damaged(f"{name} holds numbers out of range")
    return np.array(array, order="C")


def _damaged(cause: str) -> InputError:
    return InputError(f"The part is damaged ({cause}). Restore it from a copy, or teach it again.")
