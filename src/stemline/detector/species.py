"""What a stem is called, by how sure the network is of its class."""

UNKNOWN = "unknown"
SUREST_UNKNOWN = 0.5


def species_name(species: tuple[str, ...], class_id: int, class_confidence: float) -> str:
    return species[class_id] if species and class_confidence > SUREST_UNKNOWN else UNKNOWN
