"""Predict, match, correct: for any detector and any motion."""
