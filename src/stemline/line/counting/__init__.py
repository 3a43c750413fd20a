"""The steps of counting, which `Counter` puts together."""
