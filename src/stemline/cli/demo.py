from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from stemline.cli.score import print_scores
from stemline.cli.simulate import forest
from stemline.cli.survey import survey
from stemline.cli.terminal import Out, Overwrite


def demo(
    out: Out = Path("demo"),
    frames: Annotated[int, typer.Option(help="Ten to a metre walked.")] = 150,
    seed: int = 0,
    overwrite: Overwrite = False,
) -> None:
    """Simulate a walk, survey it, and score the result against the truth."""
    from stemline.jobs.scores import score

    forest(out / "walk", overwrite=overwrite, frames=frames, seed=seed)
    survey(str(out / "walk"), out / "survey", video=True, overwrite=overwrite)
    print("\nAgainst the simulated truth:")
    with_tracks = find_spec("trackeval") is not None
    print_scores(score(out / "survey", out / "walk", with_tracks))
    if not with_tracks:
        print('For HOTA and IDF1 too, run in the stemline folder: pip install ".[score]"')
    print(f"\nLook at overlay.mp4, map.png and trees.csv in {out / 'survey'}")
