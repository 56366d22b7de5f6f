"""A CT volume against the anatomy of a chest, once its lungs are known.

Arrays are (slice, row, column): feet to head, front to back, the patient's right to left.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from pipeline.anatomy.lungs import LungMask, last_lung_label
from pipeline.anatomy.regions import reaches_an_end
from pipeline.anatomy.sides import gap_between_lungs
from pipeline.errors import ContentError, CovsegError
from pipeline.findings import no_number
from pipeline.inference.cleanup import TISSUE
from pipeline.inference.window import to_hounsfield
from pipeline.model import LESION_LABEL, LUNG_LABEL, ModelSettings
from pipeline.scans import Scan
from pipeline.scans.scan import box_around

_SAMPLED_SLICES, _SAMPLED_SIDE = 16, 192
_BONE = 200  # HU
_WALL_MM = 8
_LEAST_WALL = 0.8  # of the surroundings is tissue: lungs have over 0.95, sinuses 0.7, and lesions under 0.65
_LESION_EXCESS = 75  # HU; a lung mask that is drawn too small also lies amid lung, but is no denser than that
_SPINE_IN_FRONT = 1.5  # times as much bone along the front of the midline as along its back
_LUNG_WIDTH_MM = (80, 450)  # from a newborn's to beyond the widest adult's
_HEIGHT_TO_WIDTH = (0.3, 1.8)  # of whole lungs; ordinary ones have 0.6 to 1.2


@dataclass(frozen=True)
class Signs:
    """What a volume shows of a chest. The bones are areas, and the width and height are in millimetres."""

    wall: float  # the share of the lungs' surroundings that is tissue
    excess: float  # by how many HU their healthy part is denser than any aerated lung around them
    front_bone: float
    back_bone: float
    width: float
    height: float | None  # None where the lungs are only partly in view
    is_one_lung: bool

    @property
    def has_wall(self) -> bool:
        return self.wall >= _LEAST_WALL


def with_known_geometry(scan: Scan) -> Scan:
    """A volume whose affine is the identity has lost its header on the way, so neither sizes nor sides are known."""
    grid = scan.grid
    if not (grid.is_volume and grid.in_millimetres and np.array_equal(np.abs(grid.affine), np.eye(4))):
        return scan
    sentence = "The header has only placeholder voxels of 1 mm at the origin, so millilitres and sides are unknown."
    findings = (*scan.findings, no_number("geometry_lost", sentence))
    return replace(scan, grid=replace(grid, in_millimetres=False), findings=findings)


def check_chest(source: Path | str, scan: Scan, class_map: np.ndarray, model: ModelSettings) -> None:
    """Refuse a volume in which the lungs that `model` found do not lie as they do in a chest."""
    if not (model.checks_content and model.finds_lungs and scan.grid.is_volume):
        return
    if not (signs := signs_of(scan, scan.grid.to_slices(class_map), last_lung_label(model))):
        return
    if not signs.has_wall:
        raise ContentError(
            f"{source}: has no chest wall around what looks like lung, as in a head or a masked scan; "
            "give the original chest CT"
        )
    # In part of a chest, contrast in the heart may be on every slice.
    if signs.front_bone > _SPINE_IN_FRONT * (1 if signs.height else 1.5) * signs.back_bone:
        raise ContentError(
            f"{source}: by its header the spine is in front, so its left and right cannot be trusted either; "
            "convert it again from the DICOM files"
        )
    if scan.grid.in_millimetres:
        is_sized = _LUNG_WIDTH_MM[0] <= signs.width <= _LUNG_WIDTH_MM[1]
        low, high = _HEIGHT_TO_WIDTH
        high *= 2 if signs.is_one_lung else 1  # after surgery, or beside an effusion that fills its side
        if not is_sized or (signs.height and not low <= signs.height / signs.width <= high):
            height = f" and {signs.height:.0f} mm high" if signs.height else ""
            raise ContentError(
                f"{source}: by its header the lungs are {signs.width:.0f} mm wide{height}, which no chest is; "
                "correct its voxel size, or convert it again from the DICOM files"
            )


def check_not_kinds_of_lesion(source: Path | str, scan: Scan, class_map: np.ndarray, model: ModelSettings) -> None:
    """Public CT masks often have 1 for ground-glass and 2 for consolidation, which would read as lung and lesion."""
    if not (model.checks_content and model.finds_lungs and scan.modality == "ct" and class_map.max() > LUNG_LABEL):
        return
    signs = signs_of(scan, scan.grid.to_slices(class_map), last_lung_label(model))
    if signs and not signs.has_wall and signs.excess > _LESION_EXCESS:
        raise CovsegError(
            f"{source}: what its mask marks as lung lies amid lung, as kinds of lesion do; "
            "give a mask with 1 for healthy lung and 2 for lesion"
        )


def signs_of(scan: Scan, labels: np.ndarray, last_label: int = LESION_LABEL) -> Signs | None:
    """Labels above `last_label`, such as effusion, are not lung. None where there are no lungs."""
    mask, stride = LungMask(labels, last_label), max(1, labels.shape[2] // _SAMPLED_SIDE)
    depth, _, across = scan.grid.slice_spacing
    areas, seen = np.zeros(len(labels), int), np.zeros(labels[0, ::stride].shape, bool)
    for index in range(len(labels)):
        own = mask[index, ::stride]
        areas[index] = np.count_nonzero(own)
        seen |= own
    if not areas.any():
        return None
    full = np.flatnonzero(areas > 0.3 * areas.max())
    sampled = full[np.unique(np.linspace(0, len(full) - 1, _SAMPLED_SLICES).round().astype(int))]
    values = np.stack([to_hounsfield(scan.slices[at, ::stride, ::stride], scan.intensity) for at in sampled])
    lungs, marked = mask[sampled, ::stride, ::stride], labels[sampled, ::stride, ::stride] > 0
    reach = max(2, round(_WALL_MM / (across * stride)))
    wall = ndimage.maximum_filter(lungs, (1, 2 * reach + 1, 2 * reach + 1)) & ~lungs
    healthy = values[labels[sampled, ::stride, ::stride] == LUNG_LABEL]
    aerated = values[wall & (values <= TISSUE) & (values > values.min())]  # what was erased has the lowest value
    levels, columns = np.flatnonzero(areas), np.flatnonzero(seen.any(axis=0))
    return Signs(
        float(np.mean((values[wall] > TISSUE) | marked[wall])) if wall.any() else 1.0,
        float(np.median(healthy) - np.median(aerated)) if healthy.size and aerated.size else 0.0,
        *_midline_bone(values, lungs.any(axis=0), marked.any(axis=0)),
        width=(columns[-1] - columns[0] + 1) * across,
        height=None if reaches_an_end(areas) else (levels[-1] - levels[0] + 1) * depth,
        is_one_lung=gap_between_lungs(mask[sampled, ::stride].sum(axis=(0, 1))) is None,
    )


def _midline_bone(values: np.ndarray, lungs: np.ndarray, marked: np.ndarray) -> tuple[float, float]:
    """Between the lungs, along their front and their back. The spine is on every slice, and contrast only on some.

    An effusion keeps its lung away from the spine, so the search goes outwards as far as anything is `marked`.
    """
    (left, top, right, bottom), (_, first, _, end) = box_around(marked), box_around(lungs)
    deep, wide = end - first, right - left
    middle = values[..., left + wide * 3 // 10 : right - wide * 3 // 10] > _BONE
    front = middle[:, max(0, top - deep // 10) : first + deep * 3 // 10]
    back = middle[:, end - deep * 3 // 10 : bottom + deep // 10]
    least = 0.005 * deep * wide  # so that a scan which shows no bone at all says nothing either way
    front_bone, back_bone = (float(np.percentile(part.sum(axis=(1, 2)), 25)) + least for part in (front, back))
    return front_bone, back_bone
