"""Scores against reference masks, and comparisons between bundles."""
