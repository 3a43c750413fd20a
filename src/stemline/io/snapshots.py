"""The whole state of a run's objects as plain arrays and JSON, so that another process can go on from it.

No pickle: only the engine's own classes are made, their code is not run, and none of them can open a file.
"""

import hashlib
import json
import sys
from array import array
from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cache
from importlib.resources import files
from types import MethodType
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np

from stemline.core.errors import InputError

ENGINE = ("core", "stereo", "motion", "tracking", "forest")
CONTAINERS = {kind.__name__: kind for kind in (list, set, deque, dict, OrderedDict, defaultdict)}


@cache
def engine_digest() -> str:
    """A snapshot fits only the code that made it."""
    sources = (file for package in (*ENGINE, "detector", "jobs") for file in (files("stemline") / package).iterdir())
    return hashlib.sha256(
        b"".join(sorted(file.read_bytes() for file in sources if file.name.endswith(".py")))
    ).hexdigest()


def write_snapshot(file: BinaryIO, root: Any, fixed: Mapping[str, Any]) -> None:
    """Objects in `fixed` are only named, and the reader brings them. What two others share stays shared."""
    writer = _Writer(fixed)
    graph = json.dumps(writer.encoded(root), separators=(",", ":")).encode()
    np.savez(file, graph=np.frombuffer(graph, np.uint8), data=np.frombuffer(writer.data, np.uint8))


def read_snapshot(file: BinaryIO, fixed: Mapping[str, Any], classes: Sequence[type] = ()) -> Any:
    """`classes` are those beyond the engine's that it may hold."""
    try:
        with np.load(file) as parts:
            return _Reader(parts["data"], fixed, classes).decoded(json.loads(parts["graph"].tobytes()))
    except (BadZipFile, EOFError, OSError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        raise InputError("It is damaged.") from None


class _Writer:
    """A value is itself if JSON has it, and otherwise [kind, ...]. Mutable ones are numbered as they are met."""

    def __init__(self, fixed: Mapping[str, Any]) -> None:
        self.data = bytearray()
        self._fixed = {id(value): name for name, value in fixed.items()}
        self._numbers: dict[int, int] = {}

    def encoded(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if id(value) in self._fixed:
            return ["fixed", self._fixed[id(value)]]
        if id(value) in self._numbers:
            return ["again", self._numbers[id(value)]]
        if isinstance(value, np.generic):
            return ["scalar", _described(value.dtype), self._stored(value.tobytes())]
        if kind is bytes:
            return ["bytes", self._stored(value)]
        if isinstance(value, Enum):
            return ["member", _name(kind), value.name]
        if isinstance(value, type):
            return ["class", _name(value)]
        if kind is MethodType:
            return ["method", self.encoded(value.__self__), value.__name__]
        if isinstance(value, tuple):
            return ["tuple", None if kind is tuple else _name(kind), [self.encoded(item) for item in value]]
        self._numbers[id(value)] = len(self._numbers)
        return self._mutable(value)

    def _mutable(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind is np.ndarray:
            return self._array(value)
        if kind is array:
            return ["array", value.typecode, self._stored(value.tobytes())]
        if kind in CONTAINERS.values():
            extra = self.encoded(value.default_factory if kind is defaultdict else getattr(value, "maxlen", None))
            items = (part for pair in value.items() for part in pair) if isinstance(value, dict) else value
            return ["container", kind.__name__, extra, [self.encoded(item) for item in items]]
        if not kind.__module__.startswith("stemline."):
            raise TypeError(f"A snapshot cannot hold {value!r}.")
        return ["object", _name(kind), {name: self.encoded(item) for name, item in vars(value).items()}]

    def _array(self, value: np.ndarray) -> list[Any]:
        """With its strides and flags, since Numba compiles another kernel for others."""
        layout = [_described(value.dtype), value.shape, value.flags.writeable]
        if isinstance(base := value.base, np.ndarray) and base.flags.forc and value.size:
            return ["view", *layout, value.strides, value.ctypes.data - base.ctypes.data, self.encoded(base)]
        order: Any = "F" if value.flags.fnc else "C"
        return ["ndarray", *layout, order, self._stored(value.tobytes(order))]

    def _stored(self, content: bytes) -> tuple[int, int]:
        self.data += content
        return len(self.data) - len(content), len(self.data)


class _Reader:
    def __init__(self, data: np.ndarray, fixed: Mapping[str, Any], classes: Sequence[type]) -> None:
        self._data, self._fixed, self._classes = (
            data,
            fixed,
            {_name(kind): kind for kind in (*classes, *CONTAINERS.values(), int, float)},
        )
        self._met: list[Any] = []

    def decoded(self, node: Any) -> Any:
        match node:
            case ["fixed", name]:
                return self._fixed[name]
            case ["again", number]:
                return self._met[number]
            case ["scalar", dtype, span]:
                return np.frombuffer(bytearray(self._bytes(span)), _dtype(dtype))[0]
            case ["bytes", span]:
                return self._bytes(span)
            case ["member", kind, name]:
                return self._class(kind).__members__[name]
            case ["class", kind]:
                return self._class(kind)
            case ["method", owner, name]:
                owner = self.decoded(owner)
                return MethodType(getattr(self._engine_class(_name(type(owner))), name), owner)
            case ["tuple", kind, items]:
                return tuple.__new__(self._class(kind) if kind else tuple, [self.decoded(item) for item in items])
            case ["array", code, span]:
                return self._noted(array(code, self._bytes(span)))
            case ["container", kind, extra, items]:
                return self._container(CONTAINERS[kind], self.decoded(extra), items)
            case ["object", kind, fields]:
                made = self._noted(object.__new__(self._class(kind)))
                vars(made).update({name: self.decoded(item) for name, item in fields.items()})
                return made
            case ["ndarray", dtype, shape, writeable, order, span]:
                made = np.frombuffer(self._bytes(span), _dtype(dtype)).reshape(shape, order=order).copy(order)
                made.flags.writeable = writeable
                return self._noted(made)
            case ["view", dtype, shape, writeable, strides, offset, base]:
                number = len(self._met)
                self._met.append(None)
                made = np.ndarray(shape, _dtype(dtype), self.decoded(base).ravel("K"), offset, strides)
                made.flags.writeable, self._met[number] = writeable, made
                return made
            case list() | dict():
                raise ValueError(node)
        return node

    def _container(self, kind: Any, extra: Any, nodes: list[Any]) -> Any:
        made = self._noted(kind(extra) if kind is defaultdict else deque(maxlen=extra) if kind is deque else kind())
        items = [self.decoded(node) for node in nodes]
        if isinstance(made, dict):
            made.update(zip(items[::2], items[1::2], strict=True))
        else:
            (made.update if kind is set else made.extend)(items)
        return made

    def _noted(self, made: Any) -> Any:
        self._met.append(made)
        return made

    def _bytes(self, span: list[int]) -> bytes:
        return self._data[slice(*span)].tobytes()

    def _class(self, name: str) -> Any:
        return self._classes.get(name) or self._engine_class(name)

    def _engine_class(self, name: str) -> type:
        module, _, attribute = name.rpartition(".")
        kind = getattr(sys.modules[module], attribute)
        if not (isinstance(kind, type) and kind.__module__.startswith(tuple(f"stemline.{one}." for one in ENGINE))):
            raise ValueError(name)
        return kind


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"


def _described(dtype: np.dtype) -> Any:
    """NumPy's own description forgets whether a struct is aligned."""
    if dtype.fields:
        fields = {name: (_described(field[0]), field[1]) for name, field in dtype.fields.items()}
        return {"fields": fields, "itemsize": dtype.itemsize, "aligned": dtype.isalignedstruct}
    return [_described(dtype.base), dtype.shape] if dtype.shape else dtype.str


def _dtype(described: Any) -> np.dtype:
    match described:
        case {"fields": fields, **layout}:
            formats, offsets = [_dtype(kind) for kind, _ in fields.values()], [at for _, at in fields.values()]
            return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, **layout})  # type: ignore[call-overload]
        case [base, shape]:
            return np.dtype((_dtype(base), tuple(shape)))
    if np.dtype(described).kind not in "biufU":
        raise ValueError(described)
    return np.dtype(described)
