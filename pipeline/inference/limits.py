"""Marks that fail their class's limits are lowered to just below its threshold, in place."""

import numpy as np
from scipy import ndimage

from pipeline.inference.prediction import level
from pipeline.model import ModelSettings
from pipeline.scans.scan import Box, Scan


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
        probability = probabilities[:, channel]
        marked = probability > level(own)
        slabs, rows, columns = np.unravel_index(np.flatnonzero(marked), marked.shape)
        if not slabs.size:
            continue
        is_light, least_voxels = np.zeros(slabs.size, bool), 0.0
        if own.least_hu is not None and scan.intensity == "hounsfield":
            rows, columns = (top + (rows + 0.5) * down).astype(int), (left + (columns + 0.5) * across).astype(int)
            is_light = scan.slices[slabs * slab, rows, columns] < own.least_hu
        if own.least_ml and grid.in_millimetres:
            least_voxels = 1000 * own.least_ml / float(np.prod(grid.slice_spacing) * slab * down * across)
        probability[_too_small_or_light(marked, least_voxels, is_light)] = level(own)


def _without_peak(probability: np.ndarray, level: int, peak: int) -> np.ndarray:
    """The connected parts above `level` of one class's (slice, row, column) probability that never pass `peak`."""
    marked = probability > level
    parts, count = ndimage.label(marked)
    is_doubtful = np.ones(count + 1, bool)
    is_doubtful[parts[probability > peak]] = False
    marked[marked] = is_doubtful[parts[marked]]
    return marked


def _too_small_or_light(marked: np.ndarray, least_voxels: float, is_light: np.ndarray) -> np.ndarray:
    """The connected parts of `marked` that have under `least_voxels`, or in which most voxels are light.

    `is_light` has one value for each marked voxel, in the array's order.
    """
    part_of = ndimage.label(marked, np.ones((3, 3, 3)))[0][marked]
    sizes, light = np.bincount(part_of), np.bincount(part_of, is_light)
    dropped = np.zeros_like(marked)
    dropped[marked] = ((sizes < least_voxels) | (2 * light > sizes))[part_of]
    return dropped
