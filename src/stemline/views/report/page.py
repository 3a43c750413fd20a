"""Fills a report's template, and makes it safe to hand on."""

import hashlib
import re
from base64 import b64encode
from collections.abc import Sequence
from importlib.metadata import distribution, version
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from stemline.io.addresses import is_url, without_login

HERE = Path(__file__).parent
URL = r"\b[a-z]+://\S*[^\s.,;:)]"
# From a root up to the last slash. Folders' names may hold spaces; the slash of a unit, as in m2/ha, ends no folder.
FOLDERS = r"(?<![\w</\\])(?:[a-z]:|~|\.\.?|\\)?[/\\](?:(?:(?!: )[^/\\\n]){0,100}[^/\\\s][/\\](?!(?:ha|ac|s)\b))+"
PRIVATE = re.compile(rf"({URL})|{FOLDERS}", re.IGNORECASE)

_TEMPLATES = Environment(
    loader=FileSystemLoader(HERE),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def write_page(path: Path, template: str, scripts: Sequence[str], with_plotly: bool = False, **content: Any) -> None:
    """It may run only these scripts, and fetch nothing. Plotly lies at its end, as text, until it is needed."""
    code = "\n".join(['"use strict";', *(_read(name) for name in scripts)])
    plotly = _plotly() if with_plotly else ""
    hashes = (b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in (code, plotly) if script)
    pieces = _TEMPLATES.get_template(template).generate(
        style=_read("report.css"),
        code=code,
        plotly=plotly,
        script_sources=" ".join(f"'sha256-{value}'" for value in hashes),
        version=version("stemline"),
        **content,
    )
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:  # a file's name need not be valid text
        file.writelines(pieces)


def discreet(message: str) -> str:
    """With files by their names alone, and cameras without their logins."""
    return PRIVATE.sub(lambda found: without_login(found[1]) if found[1] else "", message)


def last_name(source: str) -> str:
    """Of a file, on whatever system it was named; or a camera's host."""
    return without_login(source) if is_url(source) else PureWindowsPath(source).name


def column(label: str, values: Any, decimals: int | None = None, **more: Any) -> dict[str, Any]:
    """For table.js: numbers if they have `decimals`, and otherwise text."""
    if decimals is None:
        return {"label": label, "values": [str(value) for value in values], **more}
    return {"label": label, "values": numbers(values), "decimals": decimals, **more}


def numbers(values: Any, decimals: int = 8) -> list:
    """For JSON, which has no NaN."""
    array = np.asarray(values, float)
    return np.where(np.isfinite(array), array.round(decimals), np.array(None)).tolist()


def _read(name: str) -> str:
    return (HERE / name).read_text(encoding="utf-8")


def _plotly() -> str:
    """Importing its Python would take longer than writing the report."""
    path = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    return Path(str(path)).read_text(encoding="utf-8")
