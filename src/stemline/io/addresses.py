"""What names a camera, and how its login is kept out of sight."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from stemline.core.errors import InputError

SCHEMES = ("rtsp", "rtsps", "http", "https", "tcp", "udp")
USERNAME, PASSWORD = "STEMLINE_CAMERA_USERNAME", "STEMLINE_CAMERA_PASSWORD"
HOST = r"(?:[\w.-]*|\[[\da-fA-F:.]+\])(?::\d{1,5})?"
# A URL that lost a colon, a slash or its whole scheme still holds the password.
MISTYPED_URL = re.compile(
    r"\s*(?:[a-z]{2,}[:;][/\\]|(?:rts|htt)ps?(?::|//))|(?![a-z]:[/\\])[^/\\]*:.*@|.*(?:pass(?:word)?|pwd|token)=",
    re.IGNORECASE | re.DOTALL,
)
DEVICE = re.compile(r"[1-9]?\d|/dev/video.*|/dev/v4l/.*|video=.+")


def is_url(name: str) -> bool:
    return "://" in name or (MISTYPED_URL.match(name) is not None and not os.path.exists(name))  # noqa: PTH110


def is_live(name: str) -> bool:
    """A file or folder that is called 0 is not camera 0."""
    if is_url(name) or Path(name).is_char_device():
        return True
    return DEVICE.fullmatch(name) is not None and not Path(name).exists()


def without_login(name: str) -> str:
    """Only a URL's scheme and host: some cameras take the password in the path."""
    if not is_url(name):
        return name
    scheme, _, rest = name.strip().partition("://")
    host = re.fullmatch(rf"(?:[^/?#]*@)?({HOST})(?:[/?#][^@]*)?", _escape_login(rest))
    return f"{scheme.lower()}://{host[1] if host else '...'}" if scheme.lower() in SCHEMES else "...://..."


def hide_logins(text: str, words: Iterable[str]) -> str:
    """A message that may quote some of a command's words, as typed, as a path, or as Python shows a string."""
    for word in sorted(words, key=len, reverse=True):
        word = word.partition("=")[2] if word.startswith("--") else word
        if is_url(word) and not word.lower().startswith("mqtt"):
            for form in (word, str(Path(word))):
                text = text.replace(form, without_login(word)).replace(repr(form)[1:-1], without_login(word))
    return text


def full_url(name: str) -> str:
    """As FFmpeg must be given it, with the environment's login unless it has its own."""
    scheme, _, rest = name.strip().partition("://")
    if scheme.lower() not in SCHEMES:
        raise InputError(f"A camera's URL must start with one of {', '.join(f'{one}://' for one in SCHEMES)}.")
    username, password = (quote(os.fsencode(os.environ.get(one, "")), safe="") for one in (USERNAME, PASSWORD))
    rest = _escape_login(rest)
    if "{password}" in rest:
        rest = rest.replace("{username}", username).replace("{password}", password)
    elif (username or password) and not re.match(r"[^/?#]*@", rest):
        rest = f"{username}:{password}@{rest}"
    return f"{scheme.lower()}://{rest}"


def _escape_login(rest: str) -> str:
    """A / ? or # in a password ends the host early. That is mended where what is left cannot be the host."""
    login, _, place = rest.rpartition("@")
    if not login or not re.fullmatch(rf"{HOST}(?:[/?#].*)?", place):
        return rest
    _, at, host = re.split(r"[/?#]", rest)[0].rpartition("@")
    is_host = re.fullmatch(HOST, host) and (
        re.search(r"[.\[]|^localhost\b", host) or not (at or re.match(r"\d+(?:\.\d+){3}", place))
    )
    return rest if is_host and re.search(r"[/?#]", login) else f"{quote(os.fsencode(login), safe=':%')}@{place}"
