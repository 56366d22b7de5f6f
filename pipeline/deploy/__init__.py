"""Bundles for other runtimes, and the MONAI Deploy application."""
