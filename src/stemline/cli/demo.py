import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from stemline.cli.score import scores_text
from stemline.cli.simulate import forest
from stemline.cli.survey import survey
from stemline.cli.teach import teach
from stemline.cli.terminal import Out, Overwrite, complain, in_manner, print_result, progress, say
from stemline.core.errors import InputError

WALK_FRAMES, BELT_PARTS = 150, 30
FOREST_LINES = (
    "Trees listed: {trees_listed}, of which {trees_real} are real.",
    "Stems that stood in clear view: {stems_clear}, of which {stems_clear_listed} are listed.",
    "Diameters are off by {dbh_rmse_cm:.2f} cm and positions by {position_rmse_m:.2f} m (RMS).",
    "Basal area is {basal_area_m2_ha:.1f} m2/ha, against a true {true_basal_area_m2_ha:.1f}.",
    "The path drifts by {drift_percent:.2f}% over {path_m:.1f} m.",
)


def demo(
    kind: Annotated[Literal["forest", "line"], typer.Argument(help="A walk through a stand, or a belt.")] = "forest",
    out: Out = Path("demo"),
    frames: Annotated[int, typer.Option(help="Of the walk; ten to a metre.")] = WALK_FRAMES,
    seed: Annotated[int, typer.Option(help="Another gives another stand or belt.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Simulate a walk and survey it, or with `line` a belt and count it; and score that against the truth."""
    if kind == "forest":
        _forest(out, frames, seed, overwrite)
    elif frames != WALK_FRAMES:
        raise InputError("--frames is the length of the forest's walk. Leave it out for the line.")
    else:
        _line(out / "line", seed, overwrite)


def _forest(out: Path, frames: int, seed: int, overwrite: bool) -> None:
    from stemline.jobs.scores import score

    with in_manner(is_step=True):
        with _compiling_the_survey():
            forest(out / "walk", overwrite=overwrite, frames=frames, seed=seed)
        survey(str(out / "walk"), out / "survey", video=True, overwrite=overwrite)
    scores = score(out / "survey", out / "walk")
    _print_scores(_in_words(scores), scores, out)
    say(f"\n`stemline score {out / 'survey'} {out / 'walk'}` gives every score.")
    say(f"Look at report.html, overlay.mp4 and trees.csv in {out / 'survey'}")


@contextmanager
def _compiling_the_survey() -> Iterator[None]:
    """Meanwhile, in another process, since compiling uses only one core."""
    code = "import stemline as sl; sl.Survey(sl.Rig.from_pinhole(500, 320, 240, 0.1))"
    with subprocess.Popen([sys.executable, "-P", "-c", code], stderr=subprocess.DEVNULL) as compiler:
        try:
            yield
        except BaseException:
            compiler.kill()
            raise


def _in_words(scores: dict[str, float]) -> str:
    """A very short walk has too few trees for some of the lines."""
    lines = []
    for line in FOREST_LINES:
        with suppress(KeyError):
            lines.append(line.format_map(scores))
    return "\n".join(lines)


def _print_scores(text: str, scores: dict[str, float], folder: Path) -> None:
    say("\nAgainst the simulated truth:")
    named = {name.replace(",", "").replace(" ", "_"): value for name, value in scores.items()}
    print_result(text, {"folder": folder, "scores": named})


def _line(folder: Path, seed: int, overwrite: bool) -> None:
    from stemline.jobs import line_demo as files
    from stemline.simulate.shift import ShiftSettings, simulate_shift

    shift = simulate_shift(ShiftSettings(seed=seed, parts=BELT_PARTS))
    with progress("Rendering", len(shift.video)) as advance:
        files.write_shift(shift, folder, overwrite, advance)
    name, _, box = shift.examples[0]
    box_text = ",".join(map(str, box))
    say(f"{len(shift.video)} simulated frames are in {folder / files.VIDEO}")
    say(f"The part is at --box {box_text} in {folder / files.PHOTO}\n")
    with in_manner(is_step=True):
        teach([folder / files.PHOTO], folder / files.PART, [box_text], name=name, picture=folder / files.TAUGHT)
    with progress("Counting", len(shift.video)) as advance:
        score = files.count_shift(shift, folder, complain, advance)
    scores: dict[str, float] = {
        "parts": score.parts,
        "counted": score.parts - score.missed + score.extra,
        "missed": score.missed,
        "counted wrongly": score.extra,
        "other things": score.strangers,
        "of those, reported": score.strangers - score.strangers_missed,
        "false unknowns": score.false_unknowns,
    }
    _print_scores(scores_text(scores), scores, folder)
    say(f"\nLook at {files.OVERLAY}, {files.TAUGHT} and {files.EVENTS} in {folder}")
