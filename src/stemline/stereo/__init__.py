"""Rectification and semi-global matching."""
