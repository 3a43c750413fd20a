"""Settings from a file: read as people type them, refused when misspelt, and saved so that they read back."""

import json
import tomllib
from enum import StrEnum
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mutations import survives_damage

import stemline as sl
from stemline.cli import all_commands
from stemline.cli.count import count
from stemline.cli.options import ONE_RUN_ONLY, options_of, settings_text, table_of
from stemline.cli.settings_file import SettingsFile
from stemline.cli.survey import survey
from stemline.core.errors import InputError
from stemline.io.toml import as_toml

CLEAN = """\
rate_hz = 25
min_confidence = 0.3

[survey]
method = "paper"
min_dbh_cm = 7.5
min_confidence = 0.4
rig = ["cameras/in.yml", "ex.yml"]
video = true

[count]
gate = [10, 0, 10.5, 200]
direction = "left"
started_at = 2027-03-01T06:00:00

[follow]
box = [[1, 2, 30, 40], "5,6,70,80"]

[simulate]
seed = 3
forest.frames = 2
"""


def values(path, *table):
    return SettingsFile(path, table).values(table)


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "forêt d'été" / "Mine.TOML"
    path.parent.mkdir()
    path.write_text(CLEAN)
    return path


@pytest.fixture
def stand(stemline, tmp_path):
    """Runs `stemline stand` on three trees, with these lines as its settings."""
    (tmp_path / "trees.csv").write_text("dbh_cm\n10\n20\n30\n")

    def run(lines, *arguments):
        (tmp_path / "s.toml").write_text(lines)
        return stemline("stand", "trees.csv", "--settings", "s.toml", *arguments)

    return run


def test_each_command_takes_its_own_table_over_the_wider_ones(file):
    rigs = [file.parent / "cameras/in.yml", file.parent / "ex.yml"]
    own = {"method": "paper", "min_dbh_cm": 7.5, "min_confidence": 0.4, "rig": rigs, "video": True}
    assert values(file, "survey") == {"rate_hz": 25, **own}
    assert values(file, "detect") == {"min_confidence": 0.3}
    assert values(file, "follow") == {"rate_hz": 25, "box": ["1,2,30,40", "5,6,70,80"]}
    assert values(file, "simulate", "forest") == {"rate_hz": 25, "seed": 3, "frames": 2}
    assert values(file, "simulate", "belt") == {"seed": 3}


def test_python_reads_the_same_file(file):
    expected = sl.SurveySettings(method="paper", min_dbh_cm=7.5, min_confidence=0.4)
    assert sl.load_settings(str(file), sl.SurveySettings) == expected
    assert sl.load_settings(file, sl.CountSettings) == sl.CountSettings(gate=(10, 0, 10.5, 200), direction="left")
    assert sl.load_settings(file, sl.ShotSettings) == sl.ShotSettings(min_confidence=0.3)
    with pytest.raises(InputError, match="holds no Prescription"):
        sl.load_settings(file, sl.Prescription)


def test_a_file_typed_on_windows_reads_the_same(file):
    clean = values(file, "survey")
    typed = CLEAN.replace("min_dbh_cm", "Min-DBH-cm").replace("[survey]", "[Survey]").replace("paper", "PAPER")
    file.write_text(typed.replace('"cameras/in.yml"', r"'cameras\in.yml'"), "utf-8-sig", newline="\r\n")
    assert values(file, "survey") == clean


def test_the_command_line_beats_the_file(stemline, stand):
    lines = '[stand]\narea = "1ha"\nmin_dbh = "15cm"\nimperial = true\njson = true'
    plain = ["stand", "trees.csv", "--area", "1ha", "--json"]
    assert stand(lines) == stemline(*plain, "--min-dbh", "15cm", "--imperial")
    assert stand(lines, "--min-dbh", "25cm", "--no-imperial") == stemline(*plain, "--min-dbh", "25cm") != stand(lines)


def test_a_file_can_give_a_required_option_and_reaches_a_subcommand(stemline, tmp_path):
    (tmp_path / "s.toml").write_text('[simulate.forest]\nout = "w"\nframes = 1\nwidth_px = 64\nheight_px = 64')
    assert stemline("simulate", "forest", "--settings", "s.toml")[0] == 0
    assert json.loads((tmp_path / "w/simulation.json").read_text())["settings"]["width_px"] == 64


def test_what_a_command_leaves_unused_is_said(stand):
    code, _, error = stand('area = "1ha"\nrate_hz = 5')
    assert (code, "stand has no use for rate_hz" in error) == (0, True)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("[survey]\nmin_confidance = 1", "nearest name is min_confidence."),
        ("[survey]\nmin_dbh_mm = 70", "min_dbh_cm, which is in centimetres"),
        ("breast_height = 1.3", "breast_height_m, which is in metres"),
        ("[servey]\nvideo = true", "nearest name is survey."),
        ("[simulate.forrest]", "nearest name is forest."),
        ("[survey.stereo]\nswap = true", "under [survey]"),
        ("[count]\nmin_dbh_cm = 7", "but one of survey"),
        ("min_dbh_cm = 7", "not of stand. The nearest name is min_dbh."),
        ('[survey]\nmin_dbh_cm = "7"', "Give a number (centimetres)"),
        ("[survey]\nmin_dbh_cm = true", "Give a number"),
        ("[survey]\nmin_dbh_cm = nan", "Give a number"),
        ("[survey]\nvideo = 1", "true or false"),
        ("[survey]\nmask = 1", "a path in quotes"),
        ('[survey]\nmethod = "kcf"', '"landmarks" or "paper"'),
        ("[count]\nmax_pictures = 2.5", "a whole number from 1"),
        ("[count]\nmax_pictures = 0", "a whole number from 1"),
        ("[survey]\nrate_hz = 1\nRate-Hz = 2", "twice"),
        ("overwrite = true", "--overwrite on the command line"),
        ('[recompute]\nforget = "plot"', "--forget on the command line"),
        ('[count]\nmqtt = "mqtt://me:secret@localhost/a"', "holds a login"),
        ("[count]\nmqtt = mqtt://me:secret@localhost/a", "no valid TOML"),
        ('polygon = "C:\\Users\\me\\plot.wkt"', "single quotes"),
        ('polygon = "plots\\north.wkt"', "single quotes"),
        ("rate_hz = 7,5", "rate_hz = 7,5"),
        ("format_version = 2", "Upgrade"),
    ],
)
def test_a_fault_anywhere_in_the_file_is_refused_with_its_mend(stand, lines, cause):
    code, out, error = stand(lines, "--area", "1ha")
    assert (code, out, error.count("\n"), "secret" in error) == (1, "", 1, False)
    assert cause in error


def test_a_misspelt_keyword_is_refused_with_the_nearest():
    with pytest.raises(
        InputError, match=r"no setting keyframe_deg\. The nearest name is keyframe_rad, which is in rad"
    ):
        sl.SurveySettings(keyframe_deg=10)


def test_saved_settings_give_the_same_result_from_anywhere(stemline, tmp_path, monkeypatch):
    (tmp_path / "trees.csv").write_text("x_m,y_m,D\n1,1,100\n2,2,200\n30,3,300\n")
    (tmp_path / "plot.wkt").write_text("POLYGON ((0 0, 10 0, 10 10, 0 10, 0 0))")
    options = ["--polygon", "plot.wkt", "--column", "dbh=D", "--dbh-unit", "mm", "--json", "--out", "a", "--overwrite"]
    first = stemline("thin", "trees.csv", "--stems", "100/ha", "--from", "above", *options)
    monkeypatch.chdir(tmp_path / "a")
    assert stemline("thin", "../trees.csv", "--settings", "thinning.settings.toml") == first
    assert first[0] == 0
    assert not {"out", "overwrite"} & tomllib.loads(Path("thinning.settings.toml").read_text())["thin"].keys()


def test_a_survey_is_repeated_from_its_saved_settings(stemline, tmp_path, walk_folder):
    (tmp_path / "s.toml").write_text("[survey]\nend = 6\nkeyframe_m = 0.1\nmin_sightings = 2")
    assert stemline("survey", walk_folder, "--out", "a", "--settings", "s.toml", "--min-dbh-cm", 9)[0] == 0
    assert stemline("survey", walk_folder, "--out", "b", "--settings", "a/survey.settings.toml")[0] == 0
    for name in ("survey.settings.toml", "trees.csv", "trajectory.txt"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    expected = sl.SurveySettings(keyframe_m=0.1, min_sightings=2, min_dbh_cm=9)
    assert sl.load_settings(tmp_path / "b/survey.settings.toml", sl.SurveySettings) == expected


def test_saved_settings_hold_no_login_and_no_argument(tmp_path):
    text = settings_text(count, {"mqtt": "mqtt://me:se@cret@localhost/a", "recording": "rtsp://me:secret@localhost"})
    assert ("cret" in text, tomllib.loads(text)["count"]["mqtt"]) == (False, "mqtt://localhost/a")
    method = StrEnum("Method", ["paper"]).paper
    (tmp_path / "s.toml").write_text(settings_text(survey, {"method": method, "min_dbh_cm": 1e-7}))
    assert sl.load_settings(tmp_path / "s.toml", sl.SurveySettings) == sl.SurveySettings(
        method="paper", min_dbh_cm=1e-7
    )


@given(
    st.recursive(
        st.text() | st.floats(allow_nan=False) | st.integers(-9, 2**40) | st.booleans(), st.lists, max_leaves=6
    )
)
def test_values_are_written_as_tomllib_reads_them(value):
    assert tomllib.loads(f"key = {as_toml(value)}") == {"key": value}


def test_the_printed_file_names_every_setting_and_changes_none(stemline, tmp_path):
    text = stemline("settings")[1]
    (tmp_path / "all.toml").write_text(text)
    file = SettingsFile(tmp_path / "all.toml")
    for command in all_commands():
        options = [option for option in options_of(command).values() if option.name not in ONE_RUN_ONLY]
        read = file.values(table_of(command))
        assert all(f"{option.name} =" in text for option in options)
        assert all(read[one.parameter] == one.default for one in options if one.parameter in read)
    assert sl.load_settings(tmp_path / "all.toml", sl.SurveySettings) == sl.SurveySettings()
    assert tomllib.loads(stemline("settings", "count")[1]).keys() == {"format_version", "count"}
    assert "nearest name is survey" in stemline("settings", "servey")[2]


def test_a_damaged_file_gives_settings_or_our_error(file):
    survives_damage(file, lambda: [sl.load_settings(file, kind) for kind in (sl.SurveySettings, sl.CountSettings)], 60)
