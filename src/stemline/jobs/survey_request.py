"""What a survey is asked for, and who waits for it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from stemline.core.frame import Frame
from stemline.forest.live_marks import LiveMarker
from stemline.forest.survey import Survey, View
from stemline.jobs.placing import Evidence
from stemline.jobs.survey_folder import (
    Options,
)


@dataclass(frozen=True)
class Request:
    """What a survey is asked for, beyond its settings. `settings_text` is saved with the results."""

    model: Path | None = None
    mask: Path | None = None
    options: Options = field(default_factory=Options)
    evidence: Evidence | None = None
    video: bool = False
    cloud: bool = False
    overwrite: bool = False
    resume: bool = False
    settings_text: str | None = None


class Watcher(NamedTuple):
    """Whoever waits for a survey. `advance` is called once for each frame that is done, and so is `show`."""

    advance: Callable[[], None] = lambda: None
    note: Callable[[str], None] = lambda _: None
    wants_stop: Callable[[], bool] = lambda: False
    show: Callable[[Frame, View, LiveMarker | None, Survey], None] | None = None
