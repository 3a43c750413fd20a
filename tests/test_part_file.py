"""The part file: the same part back, and one message for anything else."""

import hashlib
import json
import pickle

import numpy as np
import pytest
from part_pictures import BOX, belt

import stemline as sl
from stemline.core.errors import InputError, OutputError
from stemline.io import parts


def taught():
    return sl.Part.teach([belt()], [BOX], name="Zahnrad ö", search=sl.SearchSettings(max_turn_deg=90))


@pytest.fixture(scope="module")
def part():
    return taught()


@pytest.fixture
def path(part, tmp_path):
    sl.save_part(part, tmp_path / "a.part")
    return tmp_path / "a.part"


def taken_apart(path):
    """As docs/formats.md describes it."""
    first, second, rest = path.read_bytes().split(b"\n", 2)
    return first, json.loads(second), rest[:-32]


def sealed(first, contents, data):
    body = b"\n".join([first, contents if isinstance(contents, bytes) else json.dumps(contents).encode(), data])
    return body + hashlib.sha256(body).digest()


def test_a_part_comes_back_the_same_and_its_file_is_always_the_same(part, path, tmp_path):
    loaded, scene = sl.load_part(str(path)), belt([(90, 80, 40), (220, 150, -70)])
    assert (loaded.name, loaded.search, loaded.min_score) == (part.name, part.search, part.min_score)
    assert loaded.locate(scene) == part.locate(scene) != []
    for again in (loaded, taught()):
        sl.save_part(again, tmp_path / "b.part")
        assert (tmp_path / "b.part").read_bytes() == path.read_bytes()
    with pytest.raises(OutputError, match="exists already"):
        sl.save_part(part, path, overwrite=False)


def test_the_file_is_laid_out_as_the_docs_say(part, path):
    first, contents, data = taken_apart(path)
    header, arrays = part.as_record()
    assert (first, contents["part"]) == (b"stemline part 1", header)
    assert data == b"".join(arrays[name].tobytes() for name in contents["arrays"])
    assert sealed(first, contents, data) == path.read_bytes()


def test_a_failed_write_keeps_the_old_file(part, path, monkeypatch):
    def fill_the_disk(file, content):
        file.write_text("half")
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(type(path), "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        sl.save_part(part, path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_foreign_newer_and_oversized_files_are_told_apart(part, path, monkeypatch):
    good = path.read_bytes()
    for content, cause in (
        (b"", "not a part file"),
        (pickle.dumps(part.as_record()), "not a part file"),
        (b"\x89PNG\r\n" + good, "not a part file"),
        (good.replace(b"part 1", b"part 2", 1), "newer stemline"),
        (good.replace(b"\n", b"\r\n"), "damaged"),
        (good + b"\n", "damaged"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            sl.load_part(path)
    for other, cause in ((path.parent, "is a folder"), (path.with_name("b"), "does not exist")):
        with pytest.raises(InputError, match=cause):
            sl.load_part(other)
    monkeypatch.setattr(parts, "LARGEST_FILE_MB", 0)
    with pytest.raises(InputError, match="too large"):
        sl.load_part(path)


def test_every_cut_and_every_changed_bit_is_noticed(path):
    good, rng = path.read_bytes(), np.random.default_rng(0)
    for place in [*range(40), *rng.integers(len(good), size=100), len(good) - 1]:
        changed = bytearray(good)
        changed[place] ^= 1 << rng.integers(8)
        for content in (changed, good[:place]):
            path.write_bytes(content)
            with pytest.raises(InputError, match=r"a\.part"):
                sl.load_part(path)


@pytest.mark.parametrize(
    "layout",
    [{"shape": [2**30, 2**30]}, {"shape": [-1]}, {"shape": [0, *[2**30] * 7]}, {"shape": [1] * 99}, {"dtype": "|O"}],
)
def test_a_valid_checksum_lets_no_huge_array_and_no_object_in(path, layout):
    first, contents, data = taken_apart(path)
    contents["arrays"]["picture"] |= layout
    for changed in (contents, b"[" * 100_000):
        path.write_bytes(sealed(first, changed, data))
        with pytest.raises(InputError, match="damaged"):
            sl.load_part(path)


def places_in(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places_in(node[key])


def test_a_part_that_was_tampered_with_is_refused_or_can_be_searched_with(path):
    (first, contents, data), scene = taken_apart(path), belt()
    odd, rng = [None, -1, 0, 1e-9, 3, 1e9, float("nan"), "x", [], {}], np.random.default_rng(0)
    files = []
    for node, key in list(places_in(contents)):
        kept = node[key]
        for pick in rng.permutation(len(odd))[:3]:
            node[key] = odd[pick]
            files.append(sealed(first, contents, data))
        node[key] = kept
    for start in rng.integers(len(data) - 2000, size=20):
        files.append(sealed(first, contents, data[:start] + rng.bytes(2000) + data[start + 2000 :]))
    refused = 0
    for content in files:
        path.write_bytes(content)
        try:
            assert all(0 <= match.score <= 1 for match in sl.load_part(path).locate(scene))
        except InputError:
            refused += 1
    assert len(files) / 2 < refused < len(files)
