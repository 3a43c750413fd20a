"""The survey: stems, ground and up."""
