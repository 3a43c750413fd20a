"""What depends on how and where this copy is installed. tests/install has the real installs."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path

import numba
import pytest

from stemline.core.extras import install_command
from stemline.core.kernel_cache import cached

ROOT = Path(__file__).parents[1]
GIT = {"vcs": "git", "commit_id": "abc123", "requested_revision": "main"}
LIBRARIES = ["pyogrio>=0.10", "pyproj>=3.6"]


@pytest.fixture
def advice(tmp_path, monkeypatch):
    """The words of the command for the gis extra, where the installer recorded `origin`."""

    def run(origin, opencv="opencv-python-headless", installer="pip"):
        needs = "".join(f"Requires-Dist: {name}; extra == 'gis'\n" for name in LIBRARIES)
        (tmp_path / "METADATA").write_text(f"Requires-Dist: av\nRequires-Dist: rosbags; extra == 'ros'\n{needs}")
        (tmp_path / "INSTALLER").write_text(f"{installer}\n")
        if origin:
            (tmp_path / "direct_url.json").write_text(json.dumps(origin))
        found = [metadata.PathDistribution(tmp_path)]
        monkeypatch.setattr(metadata, "distributions", lambda name: found * (name in ("stemline", opencv)))
        return shlex.split(install_command("gis"))

    return run


def test_a_folder_is_named_by_its_whole_path(advice, tmp_path):
    (folder := tmp_path / "Jo's forêt").mkdir()
    plain = [sys.executable, "-m", "pip", "install", f"{folder}[gis]"]
    assert advice({"url": folder.as_uri(), "dir_info": {}}) == plain
    assert advice({"url": folder.as_uri(), "dir_info": {"editable": True}})[4:] == ["--editable", plain[4]]
    assert advice({"url": folder.as_uri()}, installer="uv") == ["uv", "pip", "install", "--python", plain[0], plain[4]]


@pytest.mark.parametrize(
    ("origin", "address"),
    [
        ({"url": "https://me:secret@localhost/s.git", "vcs_info": GIT}, "git+https://localhost/s.git@abc123"),
        ({"url": "ssh://git@localhost/s", "vcs_info": GIT}, "git+ssh://git@localhost/s@abc123"),
        ({"url": "https://secret@localhost/s.zip", "subdirectory": "a"}, "https://localhost/s.zip#subdirectory=a"),
    ],
)
def test_a_url_is_named_without_its_login(advice, origin, address):
    assert advice(origin)[4:] == [f"stemline[gis] @ {address}"]


@pytest.mark.parametrize("origin", [None, {"url": "file:///gone/s.whl"}, {"url": "https://localhost/s.whl?key=secret"}])
def test_with_no_source_to_name_the_libraries_are(advice, origin):
    assert advice(origin)[4:] == LIBRARIES


def test_the_advice_spares_a_users_own_opencv(advice, tmp_path):
    assert advice({"url": tmp_path.as_uri()}, opencv="opencv-contrib-python")[4:] == LIBRARIES


def test_the_page_lists_every_requirement_but_opencv():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = re.search(r"```sh\npip install (.*?)\npip", (ROOT / "docs/installing.md").read_text(), re.DOTALL)[1]
    assert shlex.split(listed.replace("\\\n", "")) == [one.split(";")[0] for one in needed if "opencv" not in one]


@pytest.fixture
def kept_in(tmp_path, monkeypatch):
    """Where a kernel is kept when files stand in the way of Numba's own folders, which stops root too."""
    (tmp_path / "__pycache__").touch()
    (tmp_path / "sums.py").write_text(source := "def twice(x):\n    return 2 * x\n")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "__pycache__"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def run():
        exec(compile(source, tmp_path / "sums.py", "exec"), names := {"__name__": __name__})
        assert (cached(numba.njit, names["twice"])(4), numba.config.CACHE_DIR) == (8, "")
        return [path.parents[1] for path in tmp_path.rglob("*.nbi")]

    return run


def test_kernels_fall_back_to_a_private_folder(kept_in, tmp_path):
    (folder,) = kept_in()
    assert (folder.name, folder.stat().st_mode & 0o777) == (f"stemline-kernels-{os.geteuid()}", 0o700)


@pytest.mark.parametrize("fault", ["open", "link", "another's", "open parent"])
def test_kernels_are_not_kept_where_others_could_change_them(kept_in, tmp_path, monkeypatch, fault):
    if fault == "another's":
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    folder = tmp_path / f"stemline-kernels-{os.geteuid()}"
    folder.mkdir(0o700)
    if fault == "link":
        folder.symlink_to(folder.rename(tmp_path / "elsewhere"))
    elif "open" in fault:
        (tmp_path if "parent" in fault else folder).chmod(0o777)
    assert kept_in() == []


def test_a_kernel_follows_a_callee_in_another_file_and_is_otherwise_loaded(tmp_path):
    shutil.copytree(
        ROOT / "src/stemline/core", tmp_path / "stemline/core", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "stemline/__init__.py").touch()
    kernel = "from stemline.core.compute import kernel\n@kernel\ndef answer():\n    return "
    (tmp_path / "stemline/outer.py").write_text(f"from stemline.inner import answer as inner\n{kernel}inner()")
    program = "import sys; from stemline.outer import answer; print(answer(), 'numba.np.linalg' in sys.modules)"
    for release, compiles in (("1", True), ("22", True), ("1", False)):
        (tmp_path / "stemline/inner.py").write_text(kernel + release)
        printed = subprocess.check_output([sys.executable, "-B", "-c", program], cwd=tmp_path, text=True)
        assert printed == f"{release} {compiles}\n"
