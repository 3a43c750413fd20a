"""What one Counter hands to the next."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from stemline.core.errors import InputError
from stemline.line.events import Segment


class Memory(BaseModel):
    """`near` holds the parts by the gate: the kind's name, x, y, and whether it is counted.

    `moved` is the gate that was set, and the one that it was moved to. `wake` holds the ends of its earlier places.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    version: Literal[1] = 1
    size: tuple[int, int] | None = None
    heading: tuple[float, float] | None = None
    owed: dict[str, NonNegativeInt] = {}
    near: list[tuple[str, float, float, bool]] = []
    moved: tuple[Segment | None, Segment] | None = None
    wake: list[Segment] = []

    @staticmethod
    def read(values: dict[str, Any] | None) -> "Memory":
        try:
            return Memory.model_validate(values or {})
        except ValidationError:
            raise InputError("The counter's memory is damaged, or from a later stemline. Start without it.") from None
