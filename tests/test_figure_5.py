"""The paper's Figure 5, rendered: full occlusion, and exit and re-entry, through the whole survey."""

import numpy as np
import pytest

import stemline as sl
from stemline.core.boxes import box_iou
from stemline.simulate.settings import WalkSettings
from stemline.simulate.walk import Walk, aim

NEAR, FAR = 1, 2
NORTH = np.pi / 2
CAMERA = {"width_px": 320, "height_px": 240, "baseline_m": 0.24}


def film(places_and_headings):
    settings = WalkSettings(frames=len(places_and_headings), slope=0, shrubs=0, low_branches=0, lean_deg=0, **CAMERA)
    walk = Walk(settings, np.array([[0, 3.0, 50], [0, 7.0, 26]]))
    eyes = [walk.scene.terrain.on_ground(np.array(xy, float)) + np.array([0, 0, 1.5]) for xy, _ in places_and_headings]
    poses = [aim(eye, heading) for eye, (_, heading) in zip(eyes, places_and_headings, strict=True)]
    return walk.rig, [walk.shoot(index, pose) for index, pose in enumerate(poses)]


@pytest.fixture(scope="module")
def sidestep():
    return film([((x, 0), NORTH) for x in np.linspace(-1.7, 1.7, 35)])


@pytest.fixture(scope="module")
def look_away():
    turn = np.concatenate([np.zeros(12), 1.2 * np.sin(np.linspace(0, np.pi, 30)), np.zeros(8)])
    return film([((1.2, -1.5 + 0.09 * min(i, 16)), NORTH - angle) for i, angle in enumerate(turn)])


def survey(rig, moments, method):
    """For each stem, the track that lies on it in each frame, or None."""
    survey, on_stem = sl.Survey(rig, sl.SurveySettings(method=method)), {NEAR: [], FAR: []}
    for moment in moments:
        tracks = survey.update(moment.frame).tracks
        boxes = np.reshape([track.box.as_xyxy() for track in tracks], (-1, 4))
        for stem, history in on_stem.items():
            overlap = box_iou(moment.stems.xyxy[moment.stems.stem_id == stem], boxes)
            history.append(tracks[overlap.argmax()] if overlap.size and overlap.max() > 0.3 else None)
    return on_stem, survey.trees()


def visible(moment, stem):
    return moment.stems.visible_share[moment.stems.stem_id == stem].sum()


@pytest.mark.parametrize("method", ["landmarks", "paper"])
def test_a_stem_keeps_its_id_and_place_while_fully_hidden(sidestep, method):
    on_stem, trees = survey(*sidestep, method)
    hidden = [i for i, moment in enumerate(sidestep[1]) if visible(moment, FAR) == 0]
    assert len(hidden) >= 5
    hidden = hidden[1:-1] if method == "paper" else hidden  # it judges by the box, whose margin shows for longer
    assert {on_stem[FAR][i].state for i in hidden} == {"occluded"}
    assert {track.track_id for track in on_stem[FAR]} == {on_stem[FAR][0].track_id}
    assert on_stem[FAR][-1].state == "tracked"
    assert {tree.tree_id for tree in trees} == {on_stem[NEAR][-1].track_id, on_stem[FAR][0].track_id}


@pytest.mark.parametrize("method", ["landmarks", "paper"])
def test_stems_keep_their_ids_after_leaving_the_view(look_away, method):
    on_stem, trees = survey(*look_away, method)
    for stem, history in on_stem.items():
        assert sum(stem not in moment.stems.stem_id for moment in look_away[1]) >= 15
        assert history[-1].track_id == history[10].track_id
        assert history[-1].state == "tracked"
    assert len(trees) == 2
    assert np.hypot(trees[0].x_m - trees[1].x_m, trees[0].y_m - trees[1].y_m) == pytest.approx(4, abs=0.15)
