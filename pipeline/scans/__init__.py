"""Files to Scans. Nothing here imports torch."""

from pipeline.scans.read import read_scan
from pipeline.scans.scan import Grid, Modality, Scan

__all__ = ["Grid", "Modality", "Scan", "read_scan"]
