"""A teacher's labels, put right by rules of anatomy before a student learns them.

Arrays are (slice, row, column), from the feet to the head. What no rule can settle is unsure, and teaches nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pipeline.inference.cleanup import TISSUE, enclosed

_PURE_AIR = -965  # the median of a sinus or a gas bubble lies below this, and even emphysema's above it
_SMALLEST_LUNG = 0.1  # of the largest part
_LEAST_LUNG_MM2 = 7000  # in the fullest slice; a head's sinuses stay below it
_SHEET_MM = 9.0  # breathing and the slice's thickness blur the diaphragm's dome and the apex over about this height
_RIM_MM = 3.0  # the blurred edge of an effusion
_CORE_MM = 2.5  # a lesion that holds a ball of this radius is no artefact of one slice
_SOLID, _MASS_MM, _HALO_MM = -150, 6.0, 12.0  # a teacher often finds only part of a mass
_HAZE_MM, _FAINT = 40.0, -350  # how far dependent haze reaches, and the density that it stays below
_SURE = 230  # a probability of 0.9
_LEAST_GROUND_GLASS = 0.003  # of the lungs, away from the rear wall and from masses; with less, a scan has no pneumonia


@dataclass(frozen=True)
class Corrected:
    lung: np.ndarray  # with its lesions
    lesion: np.ndarray
    unsure: np.ndarray


def corrected_volume(
    hounsfield: np.ndarray,
    spacing: Sequence[float],
    lung: np.ndarray,
    lesion: np.ndarray,
    lesion_probability: np.ndarray,
    given: Mapping[str, np.ndarray],
) -> Corrected:
    """`given` are people's masks, which always win: "lesion", and "outside" for all that is neither lung nor lesion."""
    is_tissue = hounsfield > TISSUE
    outside = given.get("outside", np.zeros_like(lung))
    lung = _real_lungs(lung & ~outside, hounsfield, is_tissue, spacing)
    lesion = lesion & lung
    if "lesion" in given:
        return Corrected(lung & ~(lesion & is_tissue) | given["lesion"], given["lesion"], np.zeros_like(lung))
    reach = max(1, round(_SHEET_MM / spacing[0]))
    lesion |= _above(lesion, reach) & _below(lesion, reach) & is_tissue & ~outside  # a mass, through all its slices
    lung |= lesion
    healthy, wall = lung & ~lesion & ~is_tissue, ~lung & is_tissue
    is_sheet = _above(healthy, reach) & _below(wall, reach) | _below(healthy, reach) & _above(wall, reach)
    is_edge = lesion & (is_sheet | _grown(outside, _RIM_MM, spacing))
    mass = _opened(lesion & (hounsfield > _SOLID), _MASS_MM, spacing)
    near_a_mass = _grown(mass, _HALO_MM, spacing)
    is_edge &= ~near_a_mass
    lung &= ~(is_edge & is_tissue)
    lesion &= ~is_edge
    core = _opened(lesion, _CORE_MM, spacing)
    sure = mass | lesion & _grown(core & (lesion_probability >= _SURE), 2 * _CORE_MM, spacing)
    is_faint = ndimage.uniform_filter(hounsfield, [1, *_box(_CORE_MM, spacing)[1:]]) < _FAINT
    sure &= ~(is_faint & _is_rear(lung, spacing))
    unsure = (lesion & ~sure) | (near_a_mass & is_tissue & ~sure & ~outside)
    if (sure & is_faint & ~near_a_mass).sum() < _LEAST_GROUND_GLASS * lung.sum():
        is_healthy = is_faint & ~near_a_mass  # without a pneumonia, haze is lung that is pressed together or blurred
        sure, unsure = sure & ~is_healthy, unsure & ~is_healthy
    return Corrected(lung, sure, unsure)


def _is_rear(lung: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """Near the rear wall, where faint lung may be ground-glass or just pressed together."""
    return lung[:, ::-1].cumsum(axis=1, dtype=np.int16)[:, ::-1] * spacing[1] < _HAZE_MM


def _real_lungs(
    lung: np.ndarray, hounsfield: np.ndarray, is_tissue: np.ndarray, spacing: Sequence[float]
) -> np.ndarray:
    """Less the air around the body, and gas in the stomach or the head."""
    parts, count = ndimage.label(np.stack([enclosed(*planes) for planes in zip(lung, is_tissue, strict=True)]))
    sizes = np.bincount(parts.ravel(), minlength=count + 1)[1:]
    large = np.flatnonzero(sizes > _SMALLEST_LUNG * sizes.max(initial=0)) + 1
    lung = np.isin(parts, [part for part in large if np.median(hounsfield[parts == part]) > _PURE_AIR])
    return lung & (lung.sum(axis=(1, 2)).max() * spacing[1] * spacing[2] >= _LEAST_LUNG_MM2)


def _above(mask: np.ndarray, reach: int) -> np.ndarray:
    """Where `mask` lies within `reach` slices towards the head."""
    found = np.zeros_like(mask)
    for step in range(1, reach + 1):
        found[:-step] |= mask[step:]
    return found


def _below(mask: np.ndarray, reach: int) -> np.ndarray:
    return _above(mask[::-1], reach)[::-1]


def _box(radius: float, spacing: Sequence[float]) -> list[int]:
    return [2 * round(radius / step) + 1 for step in spacing]


def _grown(mask: np.ndarray, radius: float, spacing: Sequence[float]) -> np.ndarray:
    return ndimage.maximum_filter(mask, _box(radius, spacing)) if mask.any() else mask


def _opened(mask: np.ndarray, radius: float, spacing: Sequence[float]) -> np.ndarray:
    return _grown(ndimage.minimum_filter(mask, _box(radius, spacing)), radius, spacing)
