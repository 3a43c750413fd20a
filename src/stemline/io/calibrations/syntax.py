"""YAML, XML, JSON and INI as nested dicts and lists.

OpenCV's own parser can crash on a damaged file, and its YAML is not quite YAML, so its files are read here too.
"""

import base64
import re
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml
from pydantic_core import from_json

from stemline.core.errors import RigError

DEEPEST = 20
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_ELEMENT_TYPES = {"d": "<f8", "f": "<f4", "i": "<i4"}


def trees_of(text: str) -> list[dict[str, Any]]:
    """The mappings at the top of a file: YAML may hold several. Its values, and XML's, stay text."""
    start = text.lstrip()[:1]
    try:
        if start == "<":
            trees = [_xml(text.lstrip())]
        elif start == "{":
            trees = [from_json(re.sub(r"(?m)^[ \t]*//.*|(?<=\d)\.(?=[\s,\]])", "", text))]  # as OpenCV writes it
        else:
            trees = _yaml(text)
    except (yaml.YAMLError, ElementTree.ParseError, ValueError, KeyError) as error:
        if isinstance(error, RigError):
            raise
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}" if mark else str(error).partition("\n")[0]
        raise RigError(f"The file is damaged or cut short ({where}). Copy it again.") from None
    return [tree for tree in trees if isinstance(tree, dict)]


def sections_of(text: str) -> dict[str, dict[str, str]]:
    """An INI file's `name=value` or `name: value` lines, in lower case. Those before any [section] are under ''."""
    sections: dict[str, dict[str, str]] = {"": {}}
    section = sections[""]
    for line in text.lower().splitlines():
        line = line.partition("#")[0].strip()
        if line.startswith("["):
            section = sections.setdefault(line.strip("[] "), {})
        elif (found := re.match(r"(\w+)\s*[=:](.*)", line.replace('"', ""))) and section.setdefault(
            found[1], found[2]
        ) != found[2]:
            raise RigError(f"{found[1]} is given twice, with different values. Keep one.")
    return sections


def _yaml(text: str) -> list[Any]:
    """Built from the parser's events: no tag is run, an alias shares its value, and nothing recurses."""
    text = re.sub(r"(?m)^[ \t]*%YAML.*", "", text.expandtabs(4)).replace("\\'", "'")
    text = re.sub(r"(?m)^( *[A-Za-z_][\w.]*+):(?=\S)", r"\1: ", text)
    anchors: dict[str, Any] = {}
    open_lists: list[tuple[str, list[Any]]] = [("", [])]
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            if len(open_lists) > DEEPEST:
                raise _too_deep()
            open_lists.append((event.anchor or "", []))
            continue
        value: Any
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, value = open_lists.pop()
            if isinstance(event, yaml.MappingEndEvent):
                value = {key: item for key, item in zip(value[::2], value[1::2], strict=True) if isinstance(key, str)}
        elif isinstance(event, yaml.ScalarEvent):
            anchor = event.anchor or ""
            value = _binary(event.value) if event.tag == "tag:yaml.org,2002:binary" else event.value
        elif isinstance(event, yaml.AliasEvent):
            anchor, value = "", anchors[event.anchor or ""]
        else:
            continue
        anchors[anchor] = value
        open_lists[-1][1].append(value)
    return open_lists[0][1]


def _xml(text: str) -> Any:
    if "<!DOCTYPE" in text:
        raise RigError("An XML calibration has no DOCTYPE. Is it the right file?")

    def value(element: ElementTree.Element, depth: int) -> Any:
        if depth > DEEPEST:
            raise _too_deep()
        if not len(element):
            content = element.text or ""
            return _binary(content) if element.get("type_id") == "binary" else content.strip().strip('"')
        if element[0].tag == "_":
            return [value(child, depth + 1) for child in element]
        return {child.tag: value(child, depth + 1) for child in element}

    return value(ElementTree.fromstring(text), 0)


def _binary(text: str) -> list[float]:
    """OpenCV's base64: 24 bytes that name the elements' type, then the elements. Empty for anything else."""
    content = base64.b64decode(text)
    kind = _ELEMENT_TYPES.get(content[:24].decode("ascii", "ignore").strip()[-1:])
    return np.frombuffer(content[24:], kind).tolist() if kind else []


def _too_deep() -> RigError:
    return RigError(f"The file is nested over {DEEPEST} levels deep, as no calibration is. Is it the right file?")
