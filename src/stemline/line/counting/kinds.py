"""The classes of what is seen on the belt: each kind of part, an impostor of each kind, and anything else."""

from collections.abc import Sequence

import cv2
import numpy as np

from stemline.line.counting.patches import SMALL, Patch
from stemline.line.match import Match
from stemline.line.part import Part
from stemline.line.rigid.face import has_its_size
from stemline.tracking.belt import MOVED, SIGHTING

PATCH_VOTE = 0.4  # votes are squared, so a good match outweighs six patches, and a marginal one two
MARGINAL_VOTE = 0.6
PROOF_VIEWS = 0.085  # how far a patch must ride
LONG_PROOF_VIEWS = 0.25  # if it may be a hand, or is so small that it may be a flicker
MARGINAL = 0.15  # of the way from a part's least score to 1
POOR, POOR_MATCHES = 0.5, 4  # likewise, and how often such a match must be made


class Kinds:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts, self.names = parts, [part.name for part in parts]
        self.other = 2 * len(parts)
        self._breadths = [min(cv2.minAreaRect(part.outline.astype(np.float32))[1]) for part in parts]
        self._reaches = [float(np.linalg.norm(part.outline, axis=1).max()) for part in parts]
        self.breadth_px = min(b * part.search.min_scale for b, part in zip(self._breadths, parts, strict=True))
        self.reach_px = max(r * part.search.max_scale for r, part in zip(self._reaches, parts, strict=True))

    def of_matches(self, matches: Sequence[Match], impostors: Sequence[Match] = ()) -> np.ndarray:
        rows = []
        for n, (x, y, angle_deg, scale, score, name) in enumerate([*matches, *impostors]):
            kind, false = self.names.index(name), n >= len(matches)
            breadth, reach, folds = scale * self._breadths[kind], scale * self._reaches[kind], self.parts[kind].symmetry
            pose = (angle_deg, 360 / folds if folds else 0, scale)
            vote = (kind + false * len(self.parts), MARGINAL_VOTE if self.is_marginal(kind, score) else 1)
            rows.append((complex(x, y), breadth, reach, *pose, score, *vote, False, 2 * MOVED * breadth))
        return np.array(rows, SIGHTING)

    def of_patches(self, patches: Sequence[Patch], view_px: float, seen: np.ndarray) -> np.ndarray:
        """An impostor among those `seen` may fit the part's outline badly, and what sticks out is no other thing."""
        rows, impostors = [], seen[seen["class_id"] >= len(self.parts)]
        for point, breadth, reach, is_open in patches:
            if (
                (np.abs(impostors["point"] - point) < 1.6 * impostors["reach"]) & (reach < 0.6 * impostors["reach"])
            ).any():
                continue
            proof = view_px * (PROOF_VIEWS if breadth > SMALL * self.breadth_px and not is_open else LONG_PROOF_VIEWS)
            rows.append((point, breadth, reach, 0, 0, 1, 0, self.other, 0.1 if is_open else PATCH_VOTE, True, proof))
        return np.array(rows, SIGHTING)

    def match(self, track: np.void, point: complex, class_id: int) -> Match:
        pose = (float(track[name]) for name in ("angle_deg", "scale", "confidence"))
        return Match._make((point.real, point.imag, *pose, self.names[class_id % len(self.names)]))

    def outlines(self, matches: Sequence[Match]) -> list[np.ndarray]:
        return [match.place(self.parts[self.names.index(match.part)].outline) for match in matches]

    def is_marginal(self, class_id: int, score: float) -> bool:
        least = self.parts[class_id].min_score
        return score < least + MARGINAL * (1 - least)

    def are_convincing(self, class_ids: np.ndarray, tracks: np.ndarray) -> np.ndarray:
        """A poor match must recur: a ring of one part and the edge of a hand can make one for a moment."""
        least = np.array([part.min_score for part in self.parts])[class_ids % len(self.parts)]
        return (tracks["best_confidence"] >= least + POOR * (1 - least)) | (tracks["matches"] >= POOR_MATCHES)

    def reason(self, class_id: int, track: np.void) -> str:
        """What is known of a thing that is no part."""
        if class_id == self.other:
            return f"not a taught part: something about {2 * track['reach']:.0f} px long"
        part, scale = self.parts[class_id - len(self.parts)], float(track["scale"])
        if not has_its_size(scale, part.search):
            return f"like {part.name}, but {scale:.2f} times its size"
        return f"like {part.name}, but mirrored, of another colour or with other details"
