"""Flags for numbers that are right but need care. docs/outputs.md gives each limit and how often it fires."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pipeline.anatomy.sides import SMALLER_LUNG
from pipeline.findings import Finding, look
from pipeline.inference.prediction import Prediction, marked_as, taken_by
from pipeline.scans import Scan

_ADULT_LUNG_ML = (1500, 9000)
_BLOCK = 16  # slices at a time, so that a long scan takes no more memory
_THICK_MM = 6.5
_LARGE_EFFUSION_ML = 500
_THRESHOLD_STEP = 0.2  # each way
_UNSTEADY_POINTS = {"ct": 8.0, "xray": 20.0}


def flags(scan: Scan, prediction: Prediction | None, measurements: dict[str, Any]) -> Iterator[Finding]:
    """`prediction` is None for a mask that was given."""
    codes = {finding["code"] for finding in measurements["findings"]}
    if scan.grid.is_volume and scan.grid.in_millimetres and scan.grid.slice_spacing[0] > _THICK_MM:
        spacing = scan.grid.slice_spacing[0]
        yield look("thick_slices", f"The slices are {spacing:.1f} mm apart, so small lesions are blurred or missed.")
    if measurements["lung_ml"] and "lungs_partly_in_view" not in codes:
        yield from _of_whole_lungs(measurements)
    if (effusion := measurements.get("effusion_ml") or 0) > _LARGE_EFFUSION_ML:
        sentence = f"There are {effusion:.0f} mL of effusion; the lung that it compresses is hard to tell from lesion."
        yield look("large_effusion", sentence)
    low, high = involvement_range(prediction) if prediction else (0, 0)
    if high - low > _UNSTEADY_POINTS[scan.modality]:
        sentence = f"Much of the opacity is borderline: other thresholds give {low:.0f} to {high:.0f}% involvement."
        yield look("threshold_sensitive", sentence)


def _of_whole_lungs(measurements: dict[str, Any]) -> Iterator[Finding]:
    (smaller, side), (larger, _) = sorted((measurements[side]["lung_ml"], side) for side in ("left", "right"))
    if 0 < smaller < SMALLER_LUNG * larger:
        yield look("small_lung", f"The {side} lung has only {smaller / larger:.0%} of the other's volume.")
    if not _ADULT_LUNG_ML[0] <= measurements["lung_ml"] <= _ADULT_LUNG_ML[1]:
        sentence = (
            f"{measurements['lung_ml']:.0f} mL of lung is unusual for an adult; check the mask and the voxel size."
        )
        yield look("unusual_lung_volume", sentence)


def involvement_range(prediction: Prediction) -> tuple[float, float]:
    """Involvement on the network's own grid, with the lesion threshold raised and lowered."""
    settings, probabilities = prediction.settings, prediction.probabilities[:, :, ::2]
    lung, lesions = 0, np.zeros(2)
    for first in range(0, len(probabilities), _BLOCK):
        own = probabilities[first : first + _BLOCK]
        is_free = ~taken_by(settings.channels("other"), own, settings)
        lung += int(np.count_nonzero(marked_as(own, settings, "lung", "lesion") & is_free))
        for at, shift in enumerate((_THRESHOLD_STEP, -_THRESHOLD_STEP)):
            lesions[at] += np.count_nonzero(marked_as(own, settings, "lesion", shift=shift) & is_free)
    low, high = np.minimum(100, 100 * lesions / max(1, lung)).tolist()
    return low, high
