"""Many recordings at once, on this machine or on a cluster. docs/commands.md describes it."""
