"""Many recordings at once, on this machine or on a cluster. docs/batch.md describes it."""
