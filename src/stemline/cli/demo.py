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
        forest(out / "walk", overwrite=overwrite, frames=frames, seed=seed)
        survey(str(out / "walk"), out / "survey", video=True, overwrite=overwrite)
    _print_scores(score(out / "survey", out / "walk"), out)
    say(f"\nLook at report.html, overlay.mp4 and trees.csv in {out / 'survey'}")


def _print_scores(scores: dict[str, float], folder: Path) -> None:
    say("\nAgainst the simulated truth:")
    named = {name.replace(",", "").replace(" ", "_"): value for name, value in scores.items()}
    print_result(scores_text(scores), {"folder": folder, "scores": named})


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
    _print_scores(
        {
            "parts": score.parts,
            "counted": score.parts - score.missed + score.extra,
            "missed": score.missed,
            "counted wrongly": score.extra,
            "other things": score.strangers,
            "of those, reported": score.strangers - score.strangers_missed,
            "false unknowns": score.false_unknowns,
        },
        folder,
    )
    say(f"\nLook at {files.OVERLAY}, {files.TAUGHT} and {files.EVENTS} in {folder}")
