"""Making many small objects quickly."""

import gc


class CollectorPause:
    """While it lasts, Python looks for no cycles.

    Thousands of new tuples hold none, but they set off searches of the whole heap, which take longer than making them.
    """

    def __enter__(self) -> None:
        self._was_on = gc.isenabled()
        gc.disable()

    def __exit__(self, *_: object) -> None:
        if self._was_on:
            gc.enable()
