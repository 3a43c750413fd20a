"""A command's options as settings: their names, types and defaults, read from its function's signature."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, time
from enum import Enum
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from typer.models import ArgumentInfo, OptionInfo, ParamMeta
from typer.utils import get_params_from_function

from stemline.core.names import plain, unit_of

Command = Callable[..., Any]

FORMAT_VERSION = 1
ONE_RUN_ONLY = ("overwrite", "resume", "forget", "quiet")  # each can destroy work or hide it, so no file holds them
# A file may give these, but a saved one must not send a second run to the same place.
DESTINATIONS = ("out", "record", "serve", "host", "port", "full_speed")
LOGIN = re.compile(r"(?<=://).*@")
WANTED = {bool: "true or false", int: "a whole number", float: "a number", Path: "a path in quotes"}


@dataclass(frozen=True)
class Option:
    name: str  # as on the command line and in a file
    parameter: str  # as in the function
    kind: Any  # of one value
    is_list: bool
    info: OptionInfo

    @property
    def default(self) -> Any:
        return None if self.info.default is ... else self.info.default

    @property
    def choices(self) -> list[Any]:
        if isinstance(self.kind, type) and issubclass(self.kind, Enum):
            return [member.value for member in self.kind]
        return list(get_args(self.kind)) if get_origin(self.kind) is Literal else []

    @property
    def wanted(self) -> str:
        """What a value must be, in words."""
        limits = [f" {word} {n}" for word, n in (("from", self.info.min), ("up to", self.info.max)) if n is not None]
        words = WANTED.get(self.kind, f"{self.info.metavar or 'text'} in quotes")
        if self.choices:
            words = " or ".join(f'"{choice}"' for choice in self.choices)
        elif unit := unit_of(self.name):
            words += f" ({unit})"
        return words + "".join(limits) + ", or a list of such" * self.is_list

    def parse(self, value: Any) -> Any:
        """A TOML value as the command line would give it, with paths as text. Raises ValueError."""
        if not self.is_list:
            return self._parse_one(value)
        is_many = isinstance(value, list) and not (self._has_cells and value and type(value[0]) in (int, float))
        return [self._parse_one(one) for one in (value if is_many else [value])]

    @property
    def _has_cells(self) -> bool:
        return "," in (self.info.metavar or "")

    def _parse_one(self, value: Any) -> Any:
        if self.choices:
            return self.choices[[plain(str(choice)) for choice in self.choices].index(plain(str(value)))]
        if self.kind in (int, float):
            low, high = (-math.inf if self.info.min is None else self.info.min), self.info.max or math.inf
            is_number = type(value) in (int, float) and abs(value) < 2**63 and low <= value <= high
            if is_number and self.kind(value) == value:
                return self.kind(value)
        elif self.kind is bool:
            if isinstance(value, bool):
                return value
        elif isinstance(value, str):
            if value.strip():
                return value
        elif self.kind is not Path:
            if type(value) in (int, float) or isinstance(value, date | time):
                return str(value)
            if self._has_cells and isinstance(value, list) and value and not isinstance(value[0], list):
                return ",".join(map(self._parse_one, value))
        raise ValueError(value)


@cache
def options_of(command: Command) -> Mapping[str, Option]:
    found = (_option(meta) for meta in get_params_from_function(command).values())
    return {option.name: option for option in found if option}


def table_of(command: Command) -> tuple[str, ...]:
    """("survey",), or ("simulate", "forest")."""
    return tuple(dict.fromkeys([command.__module__.rpartition(".")[2], command.__name__]))


def settings_in_use(command: Command, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those that have a value, fit for JSON or TOML. `arguments` is the command's `locals()`, before it changes any."""
    values = {
        name: _stored(arguments.get(option.parameter, option.default))
        for name, option in options_of(command).items()
        if name not in ONE_RUN_ONLY + DESTINATIONS
    }
    return {name: value for name, value in values.items() if value not in (None, [], "")}


def settings_text(command: Command, arguments: Mapping[str, Any]) -> str:
    """The settings in use as a file that `--settings` reads back, wherever it is kept."""
    from stemline.io.toml import as_toml

    lines = [f"{name} = {as_toml(value)}" for name, value in settings_in_use(command, arguments).items()]
    return "\n".join([f"format_version = {FORMAT_VERSION}", "", f"[{'.'.join(table_of(command))}]", *lines, ""])


def _option(meta: ParamMeta) -> Option | None:
    info = meta.default
    if isinstance(info, ArgumentInfo) or info is meta.empty:
        return None
    info = info if isinstance(info, OptionInfo) else OptionInfo(default=info)
    flag = next((flag.split("/")[0] for flag in info.param_decls or () if flag.startswith("--")), meta.name)
    kind = meta.annotation
    if get_origin(kind) in (Union, UnionType):
        kind = next(one for one in get_args(kind) if one is not NoneType)
    is_list = get_origin(kind) in (list, tuple)
    return Option(plain(flag), meta.name, get_args(kind)[0] if is_list else kind, is_list, info)


def _stored(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_stored(one) for one in value]
    if isinstance(value, Path):
        return value.resolve().as_posix()
    if isinstance(value, Enum):
        return value.value
    return value if isinstance(value, NoneType | int | float) else LOGIN.sub("", str(value))
