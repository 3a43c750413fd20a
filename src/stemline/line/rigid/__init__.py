"""Finding a rigid part by its edges: a coarse DBCF proposes, and probes align and judge."""
