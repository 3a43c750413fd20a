"""What stemline makes of a path, and what would stop a run on it."""
