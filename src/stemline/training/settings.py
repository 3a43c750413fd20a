"""What `stemline train` can be told, and how it answers."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Literal, Protocol

from pydantic import Field

from stemline.core.settings import Settings


class TrainSettings(Settings):
    arch: Literal["stemline", "darknet19"] = "stemline"
    epochs: int | None = Field(default=None, ge=1, le=100_000)
    partly_labelled: bool | None = None  # None: judge by the photos
    seed: int = Field(default=0, ge=0, lt=2**32)


class Console(Protocol):
    def note(self, message: str) -> None: ...

    def task(self, name: str, total: int) -> AbstractContextManager[Callable[[int, float | None], None]]:
        """Gives a function to call after each step, with the steps done and the loss if there is one."""
