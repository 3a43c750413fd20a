"""A track's class, by the vote of its sightings."""


class Ballot:
    """A sighting weighs as much as it is sure, so that near views outvote far ones and a sureness of 0 abstains."""

    def __init__(self) -> None:
        self._support: dict[int, float] = {}
        self._weight = 0.0

    def add(self, class_id: int, confidence: float) -> tuple[int, float]:
        self._support[class_id] = self._support.get(class_id, 0) + confidence**2
        self._weight += confidence
        if len(self._support) == 1:
            return class_id, self._support[class_id] / (self._weight or 1)
        return self._result()

    def absorb(self, other: "Ballot") -> tuple[int, float]:
        for class_id, support in other._support.items():
            self._support[class_id] = self._support.get(class_id, 0) + support
        self._weight += other._weight
        return self._result()

    def _result(self) -> tuple[int, float]:
        """The winner, and the weighted mean of the confidences, in which a vote for another class counts as 0."""
        winner = max(self._support, key=self._support.__getitem__)
        return winner, self._support[winner] / (self._weight or 1)
