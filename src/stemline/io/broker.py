"""Sends events to an MQTT broker from a thread of its own: in order, at QoS 1, through outages."""

import json
import os
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from urllib.parse import unquote, urlsplit

from stemline.core.errors import InputError, StemlineError
from stemline.core.extras import missing_extra
from stemline.io.files import require_file

USERNAME, PASSWORD, KEY_PASSWORD = (f"STEMLINE_MQTT_{name}" for name in ("USERNAME", "PASSWORD", "KEY_PASSWORD"))
PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE_S = 15
ANSWER_S = 15.0
FIRST_RETRY_S, LAST_RETRY_S = 0.1, 2.0
RETRY_REFUSED_S = 10.0
PATIENCE_S = 5.0  # at the end of a run, with a broker that takes nothing
IN_FLIGHT = 20
MOST_WAITING = 100_000  # about 50 MB
# MQTT 5's reason codes
UNSUPPORTED_VERSION, BAD_LOGIN, NOT_AUTHORISED = 0x84, 0x86, 0x87
PASSING_FAULTS = (0x88, 0x89, 0x97, 0x9F)  # unavailable, busy, over a quota, too many connections


class Address(NamedTuple):
    host: str
    port: int
    topic: str
    tls: ssl.SSLContext | None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def broker_address(url: str, ca: Path | None = None, cert: Path | None = None, key: Path | None = None) -> Address:
    """No message repeats the URL, which may hold a password."""
    _paho()
    if "@" in url or "?" in url:
        raise InputError(
            f"The broker's URL must hold no login, which others on this machine could read. Set {USERNAME} and "
            f"{PASSWORD}, and give only mqtt://HOST[:PORT][/TOPIC]."
        )
    try:
        parts = urlsplit(url.strip() if "://" in url else f"mqtt://{url.strip()}")
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port or PORTS[parts.scheme]
    except (KeyError, ValueError):
        host = ""
    if not host or parts.scheme not in PORTS:
        raise InputError("The broker's URL must be mqtt://HOST[:PORT][/TOPIC], or mqtts://... for TLS.")
    topic = unquote(parts.path).strip("/") or f"stemline/{socket.gethostname()}"
    if "#" in url or {*topic} & {*"+#"} or topic.startswith("$") or not topic.isprintable() or len(topic) > 1000:
        raise InputError("The topic in the broker's URL must be plain text, with no + or # and no $ at its start.")
    if os.environ.get(PASSWORD) and not os.environ.get(USERNAME):
        raise InputError(f"{PASSWORD} is set, but {USERNAME} is not. Set both.")
    if parts.scheme == "mqtt" and (ca or cert or key):
        raise InputError("Certificates were given, but mqtt:// is not encrypted. Start the broker's URL with mqtts://.")
    return Address(host, port, topic, _tls(ca, cert, key) if parts.scheme == "mqtts" else None)


def _tls(ca: Path | None, cert: Path | None, key: Path | None) -> ssl.SSLContext:
    for path in filter(None, (ca, cert, key)):
        require_file(path, 10)
    if key and not cert:
        raise InputError("--mqtt-key needs its certificate. Add --mqtt-cert.")
    try:
        context = ssl.create_default_context(cafile=ca)
    except ssl.SSLError:
        raise InputError(f"{ca} holds no certificate. Give the authority's, as PEM.") from None
    try:
        if cert:
            context.load_cert_chain(cert, key, lambda: os.environ.get(KEY_PASSWORD, ""))
    except ssl.SSLError:
        raise InputError(
            f"{cert} and {key or 'the key in it'} are not a certificate and its key, as PEM. "
            f"Check --mqtt-cert and --mqtt-key; a locked key needs {KEY_PASSWORD}."
        ) from None
    return context


def _paho() -> Any:
    try:
        from paho.mqtt import client
    except ModuleNotFoundError:
        raise missing_extra("--mqtt needs paho-mqtt", "mqtt") from None
    return client


class Outbox(Protocol):
    """Numbered messages, which stay until they are `delivered`."""

    def waiting(self, most: int) -> list[tuple[int, str]]: ...
    def delivered(self, seq: int) -> None: ...
    def backlog(self) -> int: ...


class MemoryOutbox:
    """The outbox of a run without a log. When it is full the oldest message is `lost`."""

    def __init__(self) -> None:
        self.lost = 0
        self._messages: deque[tuple[int, str]] = deque(maxlen=MOST_WAITING)
        self._turn = threading.Lock()

    def add(self, seq: int, text: str) -> None:
        with self._turn:
            self.lost += len(self._messages) == self._messages.maxlen
            self._messages.append((seq, text))

    def waiting(self, most: int) -> list[tuple[int, str]]:
        with self._turn:
            return list(islice(self._messages, most))

    def delivered(self, seq: int) -> None:
        with self._turn:
            while self._messages and self._messages[0][0] <= seq:
                self._messages.popleft()

    def backlog(self) -> int:
        return len(self._messages)


class _Refusal(Exception):
    """A fault that a person must mend, unlike an outage."""


class Publisher:
    """Empties `outbox` into TOPIC/events, and keeps the last status, or else the will, retained at TOPIC/status.

    `tell(kind, message)` hears once of each outage, of its end, and of each refusal. No fault stops it trying.
    """

    def __init__(
        self, address: Address, outbox: Outbox, name: str, will: dict[str, Any], tell: Callable[[str, str], None]
    ) -> None:
        self.is_connected, self._is_status_barred = False, False
        self._address, self._outbox, self._name, self._will, self._tell = address, outbox, name, json.dumps(will), tell
        self._status: str | None = None
        self._protocol = _paho().MQTTv5
        self._told: set[str] = set()
        self._news, self._closing, self._abandoned = threading.Event(), threading.Event(), threading.Event()
        self._progress_s = time.monotonic()
        self._thread = threading.Thread(target=self._run, name="stemline-mqtt", daemon=True)
        self._thread.start()

    @property
    def is_refused(self) -> bool:
        return self._is_status_barred or "refusal" in self._told

    def notify(self, status: dict[str, Any] | None = None) -> None:
        """The outbox has grown, or there is a new status."""
        if status:
            self._status = json.dumps(status)
        self._news.set()

    def close(self, is_hurried: Callable[[], bool]) -> None:
        """Waits for as long as the broker takes events; in a hurry, for a few seconds."""
        began_s = self._progress_s = time.monotonic()
        self._closing.set()
        self._news.set()
        while (
            self._thread.is_alive() and time.monotonic() - (began_s if is_hurried() else self._progress_s) < PATIENCE_S
        ):
            self._thread.join(0.05)
        self._abandoned.set()

    def _run(self) -> None:
        pause_s = FIRST_RETRY_S
        while not self._abandoned.is_set():
            try:
                if self._connect_and_send():
                    return
            except (_Refusal, StemlineError) as refusal:
                self._say("error", f"{refusal} Counting goes on.", "refusal")
                self.is_connected = False
                if self._closing.wait(RETRY_REFUSED_S):
                    return
            except OSError as error:
                cause = error.strerror or str(error)
                self._say(
                    "warning", f"The broker at {self._address} cannot be reached ({cause}). Events wait.", "outage"
                )
                pause_s = FIRST_RETRY_S if self.is_connected else min(2 * pause_s, LAST_RETRY_S)
                self.is_connected = False
                self._abandoned.wait(pause_s)

    def _connect_and_send(self) -> bool:
        """Whether all is done. If not, a new connection is to be made at once."""
        with closing(_Link(self._address, self._name, self._will, self._protocol)) as link:
            if not link.connect():
                self._protocol = _paho().MQTTv311
                return False
            self.is_connected = True
            return self._send(link)

    def _send(self, link: "_Link") -> bool:
        shown = None
        most = 1  # Mosquitto hangs up on a refusal, and its answer is lost if more is on the way
        while not self._abandoned.is_set():
            self._news.clear()
            is_last, status = self._closing.is_set(), self._status
            batch = self._outbox.waiting(most)
            for seq, ticket in [(seq, link.publish("events", text)) for seq, text in batch]:
                if fault := link.fault(ticket, "events"):
                    raise _Refusal(fault)
                self._outbox.delivered(seq)
                self._progress_s, most = time.monotonic(), link.window
            if batch and self._told:
                self._told.clear()
                self._tell("note", f"The broker at {self._address} takes events again.")
            if status and status != shown and not self._is_status_barred and not (is_last and batch):
                shown = status
                if fault := link.fault(link.publish("status", status, retain=True), "status"):
                    self._is_status_barred = True
                    self._tell("error", f"{fault} Events are still sent.")
                    return False
            if not batch:
                if is_last:
                    link.leave()
                    break
                self._news.wait(0.25)
                link.poll(0)
        return True

    def _say(self, kind: str, message: str, subject: str) -> None:
        if subject not in self._told and not self._abandoned.is_set():
            self._told.add(subject)
            self._tell(kind, message)


class _Link:
    """One connection, with no session: the outbox alone knows what is still to send. A break is an OSError."""

    def __init__(self, address: Address, name: str, will: str, protocol: Any) -> None:
        paho = _paho()
        self.window, self._address, self._is_newest = IN_FLIGHT, address, protocol == paho.MQTTv5
        self._answers: dict[int | None, Any] = {}
        self._errors = ""
        self._client = client = paho.Client(
            paho.CallbackAPIVersion.VERSION2, name, protocol=protocol, reconnect_on_failure=False
        )
        client.on_connect, client.on_log, client.on_socket_close = self._on_connect, self._on_log, self._on_close
        client.on_publish = lambda _client, _data, ticket, reason, _properties: self._answers.update({ticket: reason})
        client.will_set(f"{address.topic}/status", will, qos=1, retain=True)
        if os.environ.get(USERNAME):
            client.username_pw_set(os.environ[USERNAME], os.fsencode(os.environ.get(PASSWORD, "")) or None)
        if address.tls:
            client.tls_set_context(address.tls)

    def connect(self) -> bool:
        """False if the broker speaks only an older MQTT."""
        broker = f"The broker at {self._address}"
        try:
            self._client.connect(self._address.host, self._address.port, KEEPALIVE_S)
            reason = self._answer(None)
        except ssl.SSLCertVerificationError as error:
            raise _Refusal(
                f"{broker} has a certificate that cannot be trusted ({error.verify_message.rstrip('.')}). "
                "Use the host name that is in it, and give its authority with --mqtt-ca."
            ) from None
        except OSError as error:
            if "_ALERT_" in f"{error} {self._errors}":
                raise _Refusal(
                    f"{broker} refused the TLS handshake: it wants a client certificate, or another one. "
                    "Check --mqtt-cert and --mqtt-key."
                ) from None
            if isinstance(error, ssl.SSLError | ConnectionResetError | BrokenPipeError):
                other = "one without TLS needs mqtt://" if self._address.tls else "one with TLS needs mqtts://"
                raise ConnectionError(f"it hung up unasked; {other}") from None
            raise
        if reason.value == UNSUPPORTED_VERSION and self._is_newest:
            return False
        if reason.value in PASSING_FAULTS:
            raise ConnectionError(str(reason))
        if reason.value in (BAD_LOGIN, NOT_AUTHORISED):
            raise _Refusal(f"{broker} refused the login ({reason}). Check {USERNAME} and {PASSWORD}.")
        if reason.is_failure:
            raise _Refusal(f"{broker} refused the connection ({reason}). Its own log may say why.")
        self._client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return True

    def publish(self, subtopic: str, text: str, retain: bool = False) -> int:
        return self._client.publish(f"{self._address.topic}/{subtopic}", text, qos=1, retain=retain).mid

    def fault(self, ticket: int, subtopic: str) -> str | None:
        """Waits for the broker's answer to a message, and gives what is wrong if it was not taken."""
        if not (reason := self._answer(ticket)).is_failure:
            return None
        if reason.value in PASSING_FAULTS:
            raise ConnectionError(str(reason))
        return (
            f"The broker at {self._address} refused to publish to {self._address.topic}/{subtopic} ({reason}). "
            "Allow that topic in its access list, or end the URL with another."
        )

    def poll(self, timeout_s: float) -> None:
        if self._client.loop(timeout_s):
            raise ConnectionResetError("the connection broke")

    def leave(self) -> None:
        """Says goodbye, which cancels the will."""
        self._client.disconnect()

    def close(self) -> None:
        if connection := self._client.socket():
            with suppress(OSError):
                connection.close()

    def _answer(self, ticket: int | None) -> Any:
        deadline_s = time.monotonic() + ANSWER_S
        while ticket not in self._answers:
            if time.monotonic() > deadline_s:
                raise TimeoutError("it does not answer")
            try:
                self.poll(0.25)
            except OSError:
                if ticket not in self._answers:  # a refusal comes together with the break
                    raise
        return self._answers.pop(ticket)

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, properties: Any) -> None:
        self._answers[None] = reason
        self.window = min(self.window, getattr(properties, "ReceiveMaximum", self.window))

    def _on_log(self, _client: Any, _data: Any, level: int, text: str) -> None:
        """TLS 1.3 refuses a client after the handshake, and paho tells of that only in its log."""
        if level == _paho().MQTT_LOG_ERR:
            self._errors += text

    def _on_close(self, _client: Any, _data: Any, connection: socket.socket) -> None:
        """If writing failed first, that refusal is still unread."""
        try:
            connection.recv(1)
        except OSError as error:
            self._errors += str(error)
