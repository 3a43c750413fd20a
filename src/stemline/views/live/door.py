"""Where the live page listens, and whom it lets in."""

import errno
import re
import secrets
import socket
from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address

from stemline.core.errors import InputError

HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?")


def listen(host: str, port: int) -> socket.socket:
    is_v6 = isinstance(_as_address(host.strip("[]")), IPv6Address)
    try:
        if not (is_v6 or re.fullmatch(r"[\w.-]+", host, re.ASCII)):  # an empty one would mean every address
            raise socket.gaierror
        listener = socket.create_server((host.strip("[]"), port), family=socket.AF_INET6 if is_v6 else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cause = f"Port {port} is in use. Stop the program that has it, or give another --port; 0 takes a free one."
        elif error.errno == errno.EACCES:
            cause = f"Port {port} is closed to this user. Give a --port above 1023."
        else:
            cause = f"--host {host[:60]!r} is no address of this machine. Give one without a port, or 0.0.0.0 for all."
        raise InputError(cause) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a picture's tail waits 40 ms
    return listener


class Door:
    """On loopback it lets in this machine. On any other address it lets in whoever has the token in `url`.

    Another site's page can make a browser call us: by our own name, which its Origin gives away, or by a name of that
    site's that now leads here, which its Host does.
    """

    def __init__(self, host: str, listener: socket.socket) -> None:
        bound, port = listener.getsockname()[:2]
        address, machine = ip_address(bound), socket.gethostname().lower()
        self.is_everywhere = address.is_unspecified
        self._token = None if address.is_loopback else secrets.token_urlsafe(16)
        self._names = {"localhost", host.lower()} | ({machine, f"{machine}.local"} if self._token else set())
        name = machine if self.is_everywhere else f"[{address}]" if address.version == 6 else address
        self.url = f"http://{name}:{port}/" + (f"?token={self._token}" if self._token else "")

    def refusal(self, headers: Mapping[str, str], query: Mapping[str, str]) -> str | None:
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            return "This is not the page's name. Open the address that stemline printed."
        if headers.get("origin", f"http://{host}").lower() != f"http://{host}":
            return "Other sites may not use this page."
        if self._token and not secrets.compare_digest(query.get("token", "").encode(), self._token.encode()):
            return "The token is missing or wrong. Open the whole address that stemline printed: each run has its own."
        return None

    def _is_ours(self, host: str) -> bool:
        """Any port will do, as a tunnel has its own."""
        if not (parts := HOST_HEADER.fullmatch(host)):
            return False
        if address := _as_address(parts[1] or parts[2]):
            return address.is_loopback or bool(self._token)
        return parts[2] in self._names


def _as_address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None
