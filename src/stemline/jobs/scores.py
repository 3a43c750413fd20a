"""Scores whatever a result and a truth have in common."""

from pathlib import Path

from stemline.core.errors import InputError
from stemline.io.sequences import read_tracks, read_trajectory
from stemline.jobs.score_kinds import walk_files
from stemline.scoring.trajectory import pair_poses, score_trajectory


def score(result: Path, truth: Path, with_tracks: bool = True) -> dict[str, float]:
    """Each path is a folder, a MOTChallenge file or a trajectory. Trees are placed by the two paths' first poses."""
    ours, theirs = walk_files(result), walk_files(truth)
    shared = ours.keys() & theirs.keys()
    scores: dict[str, float] = {}
    if "trajectory" in shared:
        found, true = pair_poses(*read_trajectory(ours["trajectory"]), *read_trajectory(theirs["trajectory"]))
        scores |= score_trajectory(found, true)
        if "trees" in shared:
            from stemline.jobs.survey_scores import score_survey  # each is slow to load

            scores |= score_survey(ours["trees"], theirs["trees"], found, true)
    if "tracks" in shared and with_tracks:
        from stemline.scoring.tracks import score_tracks

        true_boxes = read_tracks(theirs["tracks"])
        if true_boxes["confidence"].any() or not scores:
            scores |= score_tracks(read_tracks(ours["tracks"]), true_boxes)
    if not scores:
        raise InputError(f"{result} and {truth} have nothing to compare. Both must hold tracks, or both a trajectory.")
    return scores
