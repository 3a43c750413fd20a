"""Values and errors that every other part shares."""
