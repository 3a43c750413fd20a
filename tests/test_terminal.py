"""What every command has: --json, --quiet, completion, and any name on any console."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
import part_pictures
import pytest
import survey_folders
from helpers import write_folder

from stemline.cli import all_commands
from stemline.cli.options import table_of

BOX = ",".join(map(str, part_pictures.BOX))
TINY = ["--frames", 2, "--width-px", 64, "--height-px", 64]


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def shell(*words, **env):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | env
    return subprocess.run(words, env=env, capture_output=True, check=True).stdout


@pytest.fixture
def files(stemline, tmp_path):
    cv2.imwrite("belt.png", part_pictures.belt())
    write_folder(tmp_path / "frames", [part_pictures.belt()] * 3)
    for name in ("a", "b"):
        survey_folders.write_folder(tmp_path / name, survey_folders.stand())


@pytest.mark.parametrize("table", [*map(table_of, all_commands())], ids=" ".join)
def test_every_command_takes_both(stemline, table):
    assert {"--json", "--quiet"} <= {*stemline(*table, "--help")[1].split()}


@pytest.mark.parametrize(
    ("words", "facts"),
    [
        (["simulate", "forest", "--out", "w", "--overwrite", *TINY], {"folder": "w", "frames": 2}),
        (["recompute", "a"], {"trees": 60, "measured": 60, "thinning": None}),
        (["join", "a", "b", "--out", "c", "--overwrite"], {"shared_trees": 60, "trees": 60}),
        (["calibrate", "--print-board", "b.svg", "--square-mm", 20, "--overwrite"], {"square_mm": 20}),
        (["teach", "belt.png", "--box", BOX, "--out", "p.part", "--overwrite"], {"file": "p.part"}),
        (["survey", "frames", "--out", "s", "--overwrite"], {"folder": "s", "trees": 0}),
        (["follow", "frames", "--box", BOX, "--out", "f.csv", "--overwrite"], {"file": "f.csv"}),
        (["depth", "belt.png", "frames/000000.png", "--overwrite"], {"folder": "depth"}),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_command_that_writes_files_is_silent_or_one_object(stemline, files, words, facts):
    code, out, error = stemline(*words, "--quiet")
    assert (code, out, [line for line in error.splitlines() if not line.startswith("warning: ")]) == (0, "", [])
    assert strict_json(stemline(*words, "--json", "-q")[1]).items() >= (facts | {"format_version": 1}).items()


def test_a_surveys_json_holds_its_stand_table_and_thinning(stemline, files, tmp_path):
    (tmp_path / "rules.toml").write_text("stems_per_ha = 100")
    told = strict_json(stemline("recompute", "a", "--prescription", "rules.toml", "--json")[1])
    basal_area_m2 = np.sum(np.pi * (survey_folders.stand()[:, 2] / 200) ** 2)
    assert told["stand"][0]["basal_area_m2_ha"] == pytest.approx(basal_area_m2 / 0.4, abs=0.01)
    assert told["thinning"]["plots"][0]["trees_cut"] == 20


def test_quiet_keeps_results_warnings_and_errors(stemline, files, tmp_path):
    (tmp_path / "s.toml").write_text("rate_hz = 5")
    code, table, note = stemline("stand", "a", "--settings", "s.toml")
    assert (code, note[:5], stemline("stand", "a", "--settings", "s.toml", "-q")) == (0, "note:", (0, table, ""))
    assert stemline("stand", "nowhere", "-q", "--json")[1:] == ("", "error: nowhere does not exist. Check the path.\n")
    assert "warning: With no --rig" in stemline("depth", "belt.png", "frames/000000.png", "-q")[2]
    stemline("teach", "-q", "belt.png", "--box", BOX, "--out", "p.part")
    assert stemline("locate", "p.part", "belt.png", "-q", "--json") == (
        0,
        stemline("locate", "p.part", "belt.png")[1],
        "",
    )


def test_totals_take_json_as_their_format(stemline, files):
    stemline("teach", "belt.png", "--box", BOX, "--out", "p.part")
    code, out, error = stemline("count", "p.part", "frames", "--log", "c.db", "--json", "-q")
    assert (code, strict_json(out.splitlines()[0])["event"], "note:" in error) == (0, "start", False)
    assert stemline("totals", "c.db", "--json") == stemline("totals", "c.db", "--format", "json")
    assert "exclude each other" in stemline("totals", "c.db", "--json", "--format", "csv")[2]


def test_settings_and_the_version_can_be_read_by_a_program(stemline):
    survey = strict_json(stemline("settings", "survey", "--json")[1])["survey"]
    assert stemline("--json", "-q", "settings", "--", "survey") == stemline("settings", "survey", "--json")
    assert (survey["min_dbh_cm"], survey["rig"]) == (5, None)
    assert stemline("--version") == (0, f"{version('stemline')}\n", "")


def test_a_name_that_the_console_cannot_show_is_no_error(tmp_path):
    (tmp_path / "trees.csv").write_text("species,dbh_cm\nsosna żółta,20\nfir,30\n", encoding="utf-8")
    out = shell("stemline", "stand", tmp_path / "trees.csv", "--area", "1ha", PYTHONIOENCODING="cp1252")
    assert "sosna \\u017có\\u0142ta" in out.decode("cp1252")


# Each types a line into the real shell's completion, and prints what it offers.
TAB = {
    "bash": """. ~/.bashrc; COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _stemline_completion stemline; echo $COMPREPLY""",
    "fish": 'complete --do-complete "$LINE"',
    "zsh": r"""echo PS1=READY >> ~/.zshrc; zmodload zsh/zpty; zpty z zsh -di; zpty -r z seen '*READY*'
        zpty -w -n z $LINE$'\t\t'END; zpty -r z seen '*END*'; echo $seen; zpty -d z""",
}


@pytest.mark.parametrize("name", TAB)
def test_tab_completes_in_a_real_shell(name, tmp_path):
    if not shutil.which(name):
        pytest.skip(f"{name} is absent")
    home = {"HOME": str(tmp_path), "ZDOTDIR": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path / ".config")}
    shell("stemline", "--install-completion", name, **home)
    offered = shell("timeout", "60", name, "-c", TAB[name], LINE="stemline survey a --method pa", **home)
    assert b"paper" in offered.replace(b"\a", b"")  # zsh rings at the first Tab, which only loads the script


def test_completion_needs_none_of_the_heavy_libraries():
    probe = "import atexit, sys, stemline.cli; atexit.register(lambda: print(*sys.modules)); "
    probe += "sys.argv[0] = 'stemline'; stemline.cli.main()"
    env = {
        "_STEMLINE_COMPLETE": "complete_bash",
        "COMP_WORDS": "stemline count --settings none --qu",
        "COMP_CWORD": "4",
    }
    words = shell(sys.executable, "-c", probe, **env).decode().split()
    assert words[0] == "--quiet"
    assert not {"numba", "cv2", "onnxruntime", "av", "scipy", "plotly", "fastapi", "distributed"} & {*words}
