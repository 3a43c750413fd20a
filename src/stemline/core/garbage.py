"""Making many small objects quickly."""

import gc


class CollectorPause:
    """While it lasts, Python looks for no cycles.

    Thousands of new tuples hold none, but they set off searches of the whole heap, which take longer than making them.
    """

    def __enter__(self) -> None:
        self._was_on = gc.isenabled()
        if self._was_on:  # or another thread's pause, ending just now, would leave it off for good
            gc.disable()

    def __exit__(self, *_: object) -> None:
        if self._was_on:
            gc.enable()
