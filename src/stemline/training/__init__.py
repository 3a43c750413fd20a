"""Makes the stem network. The only package that imports torch."""
