"""How sure a result is."""

from enum import StrEnum


class State(StrEnum):
    """Whether the camera, or a thing in its view, is being followed."""

    TRACKED = "tracked"
    OCCLUDED = "occluded"
    LOST = "lost"
