"""Seeded damage to files, for the property that a reader gives a result or our own error, and nothing else.

def test_damage(tmp_path):
    path = write_a_good_file(tmp_path)
    survives_damage(path, lambda: read(path))
"""

import random
import re
import signal
from contextlib import contextmanager

import pytest

from stemline.core.errors import StemlineError

NUMBER = re.compile(rb"-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")
WORD = re.compile(rb"[A-Za-z_]\w*")
VALUE = re.compile(rb'"[^"\n]*"|\[[^\[\]]*\]|\{[^{}]*\}|' + NUMBER.pattern)
ODD_NUMBERS = b"0 -1 -0.0 0.5 1e-320 1e30 1e308 -1e308 1e999 2147483648 99999999999 nan NaN inf -Infinity ten 1,5 0x10"
ODD_VALUES = [b"null", b"true", b'""', b'"text"', b"[]", b"{}", b"[[]]", b"[null]", b'{"a": 1}', b"7", b"[" * 3000]
ODD_WORDS = [b"", b"x", "é²٣".encode(), b"\xff\xfe", b"\0", b"../..", b"a" * 300]


def _replace(pattern, others):
    def replace(data, rng):
        found = list(pattern.finditer(data))
        if not found:
            return data
        start, end = rng.choice(found).span()
        return data[:start] + rng.choice(others) + data[end:]

    return replace


def _flip_bytes(data, rng):
    changed = bytearray(data)
    span = rng.choice([len(data), min(len(data), 256)])  # a binary file's structure is in its head
    for _ in range(rng.choice([1, 1, 2, 8])):
        changed[rng.randrange(span)] ^= 1 << rng.randrange(8)
    return bytes(changed)


def _cut_short(data, rng):
    return data[: rng.choice([0, 1, rng.randrange(len(data)), rng.randrange(len(data)), len(data) - 1])]


def _overwrite(data, rng):
    start, length = rng.randrange(len(data)), rng.choice([1, 4, 8, 64])
    return data[:start] + rng.choice([b"", b"\0", b"\xff", b" "]) * length + data[start + length :]


def _move_line(data, rng):
    """Drop a line, double it or put it elsewhere."""
    lines = data.splitlines(keepends=True)
    line = lines.pop(rng.randrange(len(lines)))
    for _ in range(rng.choice([0, 0, 1, 2])):
        lines.insert(rng.randrange(len(lines) + 1), line)
    return b"".join(lines)


_odd_number = _replace(NUMBER, [*ODD_NUMBERS.split(), b"", b"9" * 400, b"9" * 5000])
DAMAGES = [
    *(_flip_bytes, _cut_short, _overwrite, _move_line, _odd_number, _odd_number, _odd_number),
    *(_replace(VALUE, ODD_VALUES), _replace(WORD, ODD_WORDS)),
]


def mutate(data, seed):
    """The bytes with one kind of damage, or now and then several."""
    rng = random.Random(seed)
    for damage in rng.choices(DAMAGES, k=rng.choice([1, 1, 1, 2, 3])):
        data = damage(data, rng) if data else data
    return data


@contextmanager
def _deadline(cpu_s):
    """In CPU time, so that a busy machine fails nothing."""
    before = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("the reader hangs"))
    signal.setitimer(signal.ITIMER_VIRTUAL, cpu_s)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def survives_damage(paths, read, rounds=100, seed=0):
    """Damage a file in place, or each of a list in turn, and call `read()`, which must use up any iterator.

    The files are restored. Returns the results of the rounds that were not refused, for further checks.
    """
    paths = paths if isinstance(paths, list | tuple) else [paths]
    read()  # the clean files must be readable, and compiling is no hang
    results = []
    for number in range(seed, seed + rounds):
        path = paths[number % len(paths)]
        clean = path.read_bytes()
        damaged = mutate(clean, number)
        path.write_bytes(damaged)
        try:
            with _deadline(10):
                results.append(read())
        except StemlineError:
            pass
        except BaseException as error:
            same = next((i for i, (a, b) in enumerate(zip(clean, damaged, strict=False)) if a != b), len(damaged))
            error.add_note(f"Seed {number} made of {path.name}: ...{damaged[max(same - 60, 0) : same + 60]!r}...")
            raise
        finally:
            path.write_bytes(clean)
    assert len(results) < rounds, "no damage was noticed: is this the file that is read?"
    return results
