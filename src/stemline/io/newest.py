"""Keeps up with a source that waits for nobody."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Generic, TypeVar

Item = TypeVar("Item")

POLL_S = 0.1
PARTING_S = 0.5


class Newest(Generic[Item]):
    """Drains `items` on a thread of its own, and keeps the last few with their numbers."""

    def __init__(self, items: Generator[Item, None, None], kept: int = 1) -> None:
        self.has_ended = False
        self._recent: deque[tuple[int, Item]] = deque(maxlen=kept)
        self._error: Exception | None = None
        self._news, self._is_closed = threading.Condition(), False
        self._thread = threading.Thread(target=self._drain, args=(items,), name="stemline-camera", daemon=True)
        self._thread.start()

    def once(self, is_wanted: Callable[[int, Item], bool], wait_s: float = POLL_S) -> list[tuple[int, Item]]:
        """What is kept, as soon as the newest is wanted; nothing if it is not within `wait_s`.

        The source's error is raised here, after its last item.
        """

        def is_ready() -> bool:
            return bool(self._recent) and is_wanted(*self._recent[-1])

        with self._news:
            self._news.wait_for(lambda: is_ready() or self.has_ended, wait_s)
            if is_ready():
                return list(self._recent)
        if self._error:
            raise self._error
        return []

    def after(self, number: int) -> tuple[int, Item] | None:
        recent = self.once(lambda newest, _: newest > number)
        return recent[-1] if recent else None

    def close(self) -> None:
        self._is_closed = True
        self._thread.join(PARTING_S)

    def _drain(self, items: Generator[Item, None, None]) -> None:
        try:
            with closing(items):
                for numbered in enumerate(items):
                    with self._news:
                        self._recent.append(numbered)
                        self._news.notify_all()
                    if self._is_closed:
                        return
        except Exception as error:
            self._error = error
        finally:
            with self._news:
                self.has_ended = True
                self._news.notify_all()


class NewestFrames(Generic[Item]):
    """Calls `grab` without pause on another thread, and gives its newest result whenever the loop asks for one.

    It ends when `grab` returns None, and raises what `grab` raises. `dropped` counts the results that nobody took.
    """

    def __init__(self, grab: Callable[[], Item | None]) -> None:
        self.dropped, self._grab = 0, grab

    def __iter__(self) -> Iterator[Item]:
        last = -1
        with closing(Newest(self._grabbed())) as newest:
            while True:
                had_ended = newest.has_ended
                if taken := newest.after(last):
                    self.dropped, last = self.dropped + taken[0] - last - 1, taken[0]
                    yield taken[1]
                elif had_ended:
                    return

    def _grabbed(self) -> Generator[Item, None, None]:
        while (item := self._grab()) is not None:
            yield item
