"""Data sets to datalists: one adapter each, and the checks that all of them pass."""
