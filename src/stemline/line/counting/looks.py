"""Learns, from the parts that ride by, how one that is as bright as its belt looks at other angles to the lamp."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from stemline.core.errors import InputError
from stemline.line.counting.kinds import Kinds
from stemline.line.match import Match
from stemline.line.part import Part
from stemline.line.rigid.face import Face
from stemline.line.rigid.lamp import relit
from stemline.line.rigid.teaching import Lesson

APART_DEG = 30  # between the angles that are learnt from, which bounds their number
BRIDGED_DEG = 100  # two faces this far apart need none between them
LEAST_SCORE, SURE_SCORE = 0.62, 0.95
STEADY = 0.04  # below its best score, a part may be partly covered


class Looks:
    """Each face finds the part some way further round, where the next is learnt. `parts` have those faces."""

    def __init__(self, kinds: Kinds) -> None:
        self._kinds, self.parts = kinds, list(kinds.parts)
        self._faces = {kind: {0.0: part.faces[0]} for kind, part in enumerate(self.parts) if _may_learn(part)}
        self._tried_deg = {kind: [0.0] for kind in self._faces}

    def learn(self, image: np.ndarray, table: np.ndarray, seen: np.ndarray) -> bool:
        """From one of the tracks that were `seen` in this image, at most. Says whether it did."""
        for kind, tried_deg in self._tried_deg.items():
            period_deg = 360 / self.parts[kind].symmetry
            tracks = table[(table["class_id"] == kind) & table["rides"] & np.isin(table["point"], seen["point"])]
            turned_deg = (tracks["angle_deg"][:, None] - tried_deg + period_deg / 2) % period_deg - period_deg / 2
            apart_deg, best = np.abs(turned_deg).min(axis=1), tracks["best_confidence"]
            apart_deg *= (tracks["confidence"] > np.maximum(best - STEADY, LEAST_SCORE)) & (best < SURE_SCORE)
            if apart_deg.max(initial=0) > APART_DEG:
                track = tracks[apart_deg.argmax()]
                tried_deg.append(float(track["angle_deg"]) % period_deg)
                with suppress(InputError):  # it shows too little at this angle
                    self._add(kind, image, self._kinds.match(track, complex(track["point"]), kind))
                    return True
        return False

    def _add(self, kind: int, image: np.ndarray, match: Match) -> None:
        part, faces = self.parts[kind], self._faces[kind]
        # An error in its size would be handed on from face to face.
        match = match._replace(scale=min(max(match.scale, part.search.min_scale), part.search.max_scale))
        lesson = Lesson.of(relit(faces[0], image, np.array(match.pose)))
        faces[self._tried_deg[kind][-1]] = lesson.face
        _thin_out(faces, 360 / part.symmetry)
        min_score = max(part.min_score, lesson.min_score, LEAST_SCORE)  # more faces meet more look-alikes
        self.parts[kind] = replace(part, faces=tuple(faces.values()), min_score=min_score)


def _may_learn(part: Part) -> bool:
    """Not if it was taught what it is not: how that looks at other angles would stay unknown."""
    return part.depends_on_lamp and len(part.faces[0].rivals) <= len(Lesson.of(part.faces[0]).face.rivals)


def _thin_out(faces: dict[float, Face], period_deg: float) -> None:
    """Each face costs a search. The taught one, at 0, stays."""
    before_deg = 0.0
    for angle_deg, after_deg in pairwise([*sorted(faces)[1:], period_deg]):
        if after_deg - before_deg <= BRIDGED_DEG:
            del faces[angle_deg]
        else:
            before_deg = angle_deg
