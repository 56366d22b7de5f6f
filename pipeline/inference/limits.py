"""Marks that fail their class's limits are lowered to just below its threshold, in place."""

import numpy as np
from scipy import ndimage

from pipeline.inference.prediction import level
from pipeline.model import ModelSettings
from pipeline.scans.scan import Box, Scan, box_around


def lower_doubtful_marks(probabilities: np.ndarray, settings: ModelSettings) -> None:
    """Those that never pass their class's peak."""
    for channel, own in enumerate(settings.classes):
        if own.peak:
            probability = probabilities[:, channel]
            probability[_without_peak(probability, level(own), int(own.peak * 255))] = level(own)


def lower_implausible_marks(probabilities: np.ndarray, settings: ModelSettings, scan: Scan, box: Box) -> None:
    """Those under their class's least volume or density. Fat beside the lung can pass for an effusion."""
    grid, (left, top, right, bottom) = scan.grid, box
    slab, (height, width) = settings.slab(grid.slice_step), probabilities.shape[2:]
    down, across = (bottom - top) / height, (right - left) / width  # the scan's pixels in one of the network's
    for channel, own in enumerate(settings.classes):
        if not grid.is_volume or (own.least_ml, own.least_hu) == (None, None):
            continue
        marked = probabilities[:, channel] > level(own)
        slabs, rows, columns = np.unravel_index(np.flatnonzero(marked), marked.shape)
        part_of = _parts(marked, connectivity=3)
        sizes = np.bincount(part_of)
        fails = np.zeros(len(sizes), bool)
        if own.least_ml and grid.in_millimetres:
            fails = sizes < 1000 * own.least_ml / float(np.prod(grid.slice_spacing) * slab * down * across)
            fails[part_of[np.isin(slabs, (0, len(marked) - 1))]] = False  # cut off, so of unknown size
        if own.least_hu is not None and scan.intensity == "hounsfield":
            rows, columns = (top + (rows + 0.5) * down).astype(int), (left + (columns + 0.5) * across).astype(int)
            fails |= 2 * np.bincount(part_of, scan.slices[slabs * slab, rows, columns] < own.least_hu) > sizes
        marked[marked] = fails[part_of]
        probabilities[:, channel][marked] = level(own)


def _without_peak(probability: np.ndarray, level: int, peak: int) -> np.ndarray:
    """The connected parts above `level` of one class's (slice, row, column) probability that never pass `peak`."""
    marked = probability > level
    part_of = _parts(marked, connectivity=1)
    has_peak = np.bincount(part_of, probability[marked] > peak) > 0
    marked[marked] = ~has_peak[part_of]
    return marked


def _parts(marked: np.ndarray, connectivity: int) -> np.ndarray:
    """The number of each marked voxel's part, in the array's order. Only the box around the marks is searched."""
    if not marked.any():
        return np.zeros(0, int)
    slices = np.flatnonzero(marked.any(axis=(1, 2)))
    left, top, right, bottom = box_around(marked.any(axis=0))
    inside = marked[slices[0] : slices[-1] + 1, top:bottom, left:right]
    return ndimage.label(inside, ndimage.generate_binary_structure(3, connectivity))[0][inside]
