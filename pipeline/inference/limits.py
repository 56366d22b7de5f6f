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
        probability = probabilities[:, channel]
        marked = probability > level(own)
        slabs, rows, columns = np.unravel_index(np.flatnonzero(marked), marked.shape)
        is_light, least_voxels = np.zeros(slabs.size, bool), 0.0
        if own.least_hu is not None and scan.intensity == "hounsfield":
            rows, columns = (top + (rows + 0.5) * down).astype(int), (left + (columns + 0.5) * across).astype(int)
            is_light = scan.slices[slabs * slab, rows, columns] < own.least_hu
        if own.least_ml and grid.in_millimetres:
            least_voxels = 1000 * own.least_ml / float(np.prod(grid.slice_spacing) * slab * down * across)
        is_cut = np.isin(slabs, (0, len(marked) - 1))
        probability[_too_small_or_light(marked, least_voxels, is_cut, is_light)] = level(own)


def _without_peak(probability: np.ndarray, level: int, peak: int) -> np.ndarray:
    """The connected parts above `level` of one class's (slice, row, column) probability that never pass `peak`."""
    marked = probability > level
    part_of = _parts(marked, connectivity=1)
    has_peak = np.bincount(part_of, probability[marked] > peak) > 0
    marked[marked] = ~has_peak[part_of]
    return marked


def _too_small_or_light(
    marked: np.ndarray, least_voxels: float, is_cut: np.ndarray, is_light: np.ndarray
) -> np.ndarray:
    """The connected parts of `marked` that have under `least_voxels`, or in which most voxels are light.

    A part that the scan's end cuts off is of unknown size, so it is not small. `is_cut` and `is_light` have one value
    for each marked voxel, in the array's order.
    """
    part_of = _parts(marked, connectivity=3)
    sizes, cut, light = np.bincount(part_of), np.bincount(part_of, is_cut), np.bincount(part_of, is_light)
    is_small = (sizes < least_voxels) & (cut == 0)
    dropped = np.zeros_like(marked)
    dropped[marked] = (is_small | (2 * light > sizes))[part_of]
    return dropped


def _parts(marked: np.ndarray, connectivity: int) -> np.ndarray:
    """The number of each marked voxel's part, in the array's order. Only the box around the marks is searched."""
    if not marked.any():
        return np.zeros(0, int)
    slices = np.flatnonzero(marked.any(axis=(1, 2)))
    left, top, right, bottom = box_around(marked.any(axis=0))
    inside = marked[slices[0] : slices[-1] + 1, top:bottom, left:right]
    return ndimage.label(inside, ndimage.generate_binary_structure(3, connectivity))[0][inside]
