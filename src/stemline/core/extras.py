"""Libraries that a plain install leaves out, and the command that adds them to this very copy."""

import json
import os
import re
import shlex
import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from stemline.core.errors import MissingExtra

OUR_OPENCV = "opencv-python-headless"


def require_extra(module: str, extra: str, purpose: str) -> None:
    if not find_spec(module):
        raise missing_extra(f"{purpose} needs {module}", extra)


def missing_extra(need: str, extra: str) -> MissingExtra:
    return MissingExtra(f"{need}. Run: {install_command(extra)}")


def install_command(extra: str) -> str:
    """From where this copy came. Never by its bare name, which an index may give to a stranger's package."""
    ours = _installed("stemline")
    if ours is None:  # run from a checkout's src/
        return pip_install(f"{Path(__file__).parents[3]}[{extra}]")
    # To install stemline again would put our OpenCV over the user's own.
    source = _source(json.loads(ours.read_text("direct_url.json") or "{}"), extra) if _installed(OUR_OPENCV) else []
    wanted = (re.fullmatch(rf"(.+?) *; *extra == ['\"]{extra}['\"]", line) for line in ours.requires or ())
    return pip_install(*source or [found[1] for found in wanted if found])


def reinstall_command(name: str) -> str:
    """For libraries with several builds that share their files, so that the one installed last wins."""
    return pip_install("--force-reinstall", "--no-deps", name)


def pip_install(*arguments: str) -> str:
    """For this interpreter, whose environment need not be the active one."""
    words = [sys.executable, "-m", "pip", "install"]
    if (ours := _installed("stemline")) and (ours.read_text("INSTALLER") or "").strip() == "uv":
        words = ["uv", "pip", "install", "--python", sys.executable]
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)([*words, *arguments])


def _installed(name: str) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name)), None)


def _source(origin: dict, extra: str) -> list[str]:
    """What pip must be given for an origin as in PEP 610; nothing if there is none, or it is gone."""
    from urllib.request import url2pathname

    url = urlsplit(origin.get("url", ""))
    path = Path(url2pathname(url.path), origin.get("subdirectory", ""))
    if not url.scheme or url.query or (url.scheme == "file" and not path.exists()):  # a query may hold a token
        return []
    login, _, host = url.netloc.rpartition("@")
    host = host or "localhost"  # pip 23, which comes with Python 3.11, refuses `name @ git+file:///`
    address = f"{url.scheme}://{'git@' * (login == 'git')}{host}{url.path}"
    if vcs := origin.get("vcs_info"):
        address = f"{vcs['vcs']}+{address}@{vcs['commit_id']}"
    elif url.scheme == "file":
        return ["--editable"] * origin.get("dir_info", {}).get("editable", False) + [f"{path}[{extra}]"]
    inner = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    return [f"stemline[{extra}] @ {address}{inner}"]
