"""Keep what belongs to the lungs."""

import numpy as np
from scipy import ndimage

from pipeline.threads import in_threads

TISSUE = -425  # HU; halfway between lung and fat, so the lung's edge lies here
_LEAST_TISSUE_AROUND = 0.7  # of a part's rim. A lung has tissue all round; air between raised arms has not.
_SURE = 242  # a probability of 0.95
_LARGEST_ISLAND = 0.2  # of the largest part in its slice
_SMALLEST_PART_OF_A_VOLUME = 0.04  # of the largest; a collapsed lung is above it, and bowel gas below
_SMALLEST_PART_OF_A_SLICE = 0.01  # a slice through the base cuts a lung into pieces


def enclosed(marked: np.ndarray, is_tissue: np.ndarray) -> np.ndarray:
    """The parts of one slice that mostly border on tissue."""
    parts, count = ndimage.label(marked)
    rims = ndimage.maximum_filter(parts, size=max(3, len(parts) // 40)) * ~marked
    tissue, total = (np.bincount(rim.ravel(), minlength=count + 1) for rim in (rims[is_tissue], rims))
    return (tissue >= _LEAST_TISSUE_AROUND * total)[parts] & marked


def without_doubtful_islands(probabilities: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """`marked` less the small parts of each slice in which no output is sure of any pixel.

    Fat just under the diaphragm can pass for a consolidation, and touches the lung of the next slice.
    """

    def of_slice(index: int) -> np.ndarray:
        parts, _ = ndimage.label(marked[index])
        sizes = np.bincount(parts[marked[index]], minlength=1)
        kept = sizes > _LARGEST_ISLAND * sizes.max()
        kept[parts[(probabilities[index] >= _SURE).any(axis=0)]] = True
        return kept.take(parts) & marked[index]

    return np.stack(in_threads(of_slice, range(len(marked))))


def belonging_to_lungs(lung: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """The connected parts of `marked` (lung and lesion together) that hold a fair share of all the lung.

    A consolidation that the lung output missed stays, because it touches the rest of its lung.
    Bowel gas and blankets touch none.
    """
    parts, count = ndimage.label(marked)
    sizes = np.zeros(count + 1, np.int64)
    for labels, inside in zip(parts, lung, strict=True):
        sizes += np.bincount(labels[inside], minlength=count + 1)
    share = _SMALLEST_PART_OF_A_VOLUME if len(lung) > 1 else _SMALLEST_PART_OF_A_SLICE
    kept = sizes > share * sizes.max()
    return np.stack([kept.take(labels) for labels in parts])
