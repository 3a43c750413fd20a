"""Rendered stands with exact truth."""
