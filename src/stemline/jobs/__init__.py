"""Whole runs, from files to files."""
