"""The stem network: inference and weights."""
