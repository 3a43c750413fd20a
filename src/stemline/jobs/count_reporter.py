"""Takes a count's events to the log, then to the broker and to stdout."""

import json
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from stemline.core.errors import OutputError
from stemline.io.broker import Address, MemoryOutbox, Publisher
from stemline.io.count_log import CountLog, Entry, Stretch

FORMAT_VERSION = 1
STATUS_EVENTS = ("start", "status", "dark", "frozen", "stalled", "gap", "summary")

Tell = Callable[[str, str], None]  # "note", "warning" or "error", and the message


def time_text(unix_s: float) -> str:
    return datetime.fromtimestamp(unix_s).astimezone().isoformat(timespec="milliseconds")


class Reporter:
    """Events gather until `flush`. None is shown or sent that the log does not hold."""

    def __init__(self, show: Callable[[str], object], tell: Tell, log: CountLog | None, broker: Address | None) -> None:
        self.log, self.pending, self.has_failed = log, list[Entry](), False
        self._show, self._tell, self._broker = show, tell, broker
        self._seq = log.last_seq if log else 0
        self._outbox = log or MemoryOutbox()
        self._publisher: Publisher | None = None

    def add(self, event: str, unix_s: float, **fields: Any) -> None:
        """Fields that are None are left out."""
        self._seq += 1
        event_id = str(uuid.uuid4())
        head = {"event": event, "format_version": FORMAT_VERSION, "id": event_id, "seq": self._seq}
        fields = {name: value for name, value in fields.items() if value is not None}
        text = json.dumps({**head, "time": time_text(unix_s), **fields})
        tallied = fields.get("part"), fields.get("change", 0), fields.get("doubtful", False)
        self.pending.append(Entry(self._seq, event_id, event, unix_s, *tallied, text))

    def flush(self, stretch: Stretch, state: str) -> None:
        entries, self.pending = self.pending, []
        if self.log:
            self.log.commit(entries, stretch, to_send=self._broker is not None)
        if entries and self._broker:
            self._publish(self._broker, entries, stretch, state)
        if entries:
            self._show("".join(f"{entry.json}\n" for entry in entries))

    def broker_status(self) -> dict[str, Any]:
        if not self._publisher:
            return {}
        lost = self._outbox.lost if isinstance(self._outbox, MemoryOutbox) else 0
        return {"broker_connected": self._publisher.is_connected, "unsent": self._outbox.backlog(), "lost": lost}

    def close(self, is_hurried: Callable[[], bool]) -> None:
        """Gives the broker its time, and says what it did not get."""
        if not self._publisher:
            return
        self._publisher.close(is_hurried)
        unsent, self.has_failed = self._outbox.backlog(), self._publisher.is_refused
        if isinstance(self._outbox, CountLog):
            with suppress(OutputError):  # at worst they are sent again
                self._outbox.save_deliveries()
            if unsent:
                self._tell("note", f"{unsent} events wait in {self._outbox.path}. The next run with --mqtt sends them.")
        elif unsent := unsent + self._outbox.lost:
            self.has_failed = True
            self._tell("warning", f"{unsent} events did not reach the broker. With --log they would wait for it.")

    def _publish(self, broker: Address, entries: list[Entry], stretch: Stretch, state: str) -> None:
        if isinstance(self._outbox, MemoryOutbox):
            had_lost = self._outbox.lost
            for entry in entries:
                self._outbox.add(entry.seq, entry.json)
            if self._outbox.lost and not had_lost:
                self._tell("warning", "Too many events wait for the broker, and the oldest are lost. Add --log.")
        if not self._publisher:
            # A restart takes over the name, so the broker cannot publish the old will after the new status.
            name = f"stemline{(self.log.id if self.log else uuid.uuid4().hex)[:15]}"
            will = {"format_version": FORMAT_VERSION, "state": "offline"}
            self._publisher = Publisher(broker, self._outbox, name, will, self._tell)
        status = None
        if any(entry.event in STATUS_EVENTS for entry in entries):
            status = {"format_version": FORMAT_VERSION, "state": state, "time": time_text(time.time())}
            status |= stretch.tally or {}
        self._publisher.notify(status)
