"""A mask that a user gives must hold the lungs. One of lesions alone would read as 0 or 100% involvement."""

from pathlib import Path

import numpy as np

from pipeline.bundle import DEFAULTS, Bundle
from pipeline.checks.chest import signs_of
from pipeline.errors import CovsegError
from pipeline.inference.predict import predict
from pipeline.inference.runtime import load_network
from pipeline.model import LESION_LABEL, LUNG_LABEL, ModelSettings
from pipeline.scans import Scan

_LEAST_COVERED, _MOST_INVOLVED = 0.8, 0.7  # of the lungs that the network finds in a film
_WAY_OUT = "give a mask with 1 for healthy lung and 2 for lesion"


def check_holds_lungs(path: Path | str, scan: Scan, class_map: np.ndarray, model: ModelSettings) -> None:
    """`path` is the mask's, and `scan` is upright."""
    highest = int(class_map.max())
    if not (highest and model.finds_lungs):
        return
    if not np.any(class_map == LUNG_LABEL):  # `in` takes a second on a large volume
        raise CovsegError(f"{path}: marks no healthy lung, so involvement is unknown; {_WAY_OUT}")
    if highest == LUNG_LABEL and scan.modality == "xray" and not _are_clear_lungs(scan, class_map):
        raise CovsegError(f"{path}: holds only 1, and seems to mark lesions rather than healthy lungs; {_WAY_OUT}")
    if highest == LUNG_LABEL and scan.modality == "ct":
        signs = signs_of(scan, scan.grid.to_slices(class_map))
        if signs and not signs.has_wall:
            raise CovsegError(f"{path}: what it marks as lung lies amid lung, as lesions do; {_WAY_OUT}")


def _are_clear_lungs(film: Scan, marked: np.ndarray) -> bool:
    """On a film, wide lesions have the very shape of lungs, so only the network can tell which of them a mask shows."""
    bundle = Bundle.shipped(DEFAULTS["xray"])
    found = predict(film, bundle.settings, load_network(bundle, "cpu")).labels()
    lungs, lesion = found > 0, found == LESION_LABEL
    is_covered = np.count_nonzero(marked[lungs]) >= _LEAST_COVERED * np.count_nonzero(lungs)
    return bool(is_covered and np.count_nonzero(lesion) <= _MOST_INVOLVED * np.count_nonzero(lungs))
