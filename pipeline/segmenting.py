"""The way of one scan, from its voxels to its measurements. Every interface goes through here."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.anatomy.lobes import ESTIMATE_NOTE
from pipeline.anatomy.measurements import measure_with_lobes
from pipeline.bundle import DEFAULTS, Bundle
from pipeline.checks.chest import check_chest, check_not_kinds_of_lesion, with_known_geometry
from pipeline.checks.flags import flags
from pipeline.checks.margins import without_margins
from pipeline.checks.picture import checked_picture
from pipeline.errors import ContentError, CovsegError
from pipeline.findings import with_findings
from pipeline.inference.predict import predict
from pipeline.inference.prediction import Prediction
from pipeline.inference.runtime import Device, load_network
from pipeline.model import LESION_LABEL, ModelSettings, OutputClass
from pipeline.results.segmentation import Segmentation
from pipeline.scans import Scan
from pipeline.scans.masks import unknown_values


def checked(source: Path | str, scan: Scan, model: ModelSettings) -> Scan:
    """The scan as `model` may be shown it. Its voxels keep their places, so labels fit the input as it was."""
    scan.require(model.modality, source)
    if model.checks_content:
        scan = checked_picture(source, with_known_geometry(scan))
    return without_margins(scan) if model.cuts_margins else scan


def segment_scan(
    source: Path | str, scan: Scan, bundle: Bundle, device: Device, *, lobes: Path | None = None, progress: bool = False
) -> Segmentation:
    model = bundle.settings
    scan = checked(source, scan, model)
    prediction = predict(scan, model, load_network(bundle, device), progress=progress)
    class_map, model = prediction.class_map(), prediction.settings
    check_chest(source, scan, class_map, model)
    result = _measured(scan, class_map, model, prediction, lobes)
    return replace(result, measurements={"bundle": {"name": bundle.name, "hash": bundle.hash}, **result.measurements})


def measure_scan(
    source: Path | str,
    scan: Scan,
    class_map: np.ndarray,
    model: ModelSettings | None = None,
    *,
    lobes: Path | None = None,
) -> Segmentation:
    """Measure a given class map, which is indexed like `scan.voxels`. No scan is refused for what it shows.

    Its values are `model.labels`, or without a model covseg's own: 0, 1 healthy lung, 2 lesion and 3 effusion.
    The measurements name no bundle.
    """
    if class_map.shape != scan.grid.shape:
        raise CovsegError(
            f"{source}: its size {scan.grid.shape} differs from the mask's {class_map.shape}; give its own mask"
        )
    highest = int(class_map.max())
    model = model or _model_of_masks(scan, has_effusion=highest > LESION_LABEL)
    if highest > len(model.labels) or (class_map.dtype != np.uint8 and not _are_labels(class_map)):
        names = ", ".join(f"{label} {name}" for name, label in model.labels.items())
        raise unknown_values(Path(f"{source}'s mask"), np.unique(class_map), f"0 background, {names}")
    try:  # a film that is turned is set upright, as for segmenting, since its sides and zones depend on that
        scan = checked(source, scan, model)
    except ContentError:
        scan = checked(source, scan, replace(model, checks_content=False))
    class_map = class_map.astype(np.uint8, copy=False)
    check_not_kinds_of_lesion(source, scan, class_map, model)
    return _measured(scan, class_map, model, None, lobes)


def _are_labels(values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return np.array_equal(values, values.astype(np.uint8))


def _model_of_masks(scan: Scan, *, has_effusion: bool) -> ModelSettings:
    """A mask without effusion does not say that there is none, so it is not measured as 0."""
    classes = [OutputClass("lesion", "lesion"), OutputClass("lung", "lung")]
    classes += [OutputClass("effusion", "other")] if has_effusion else []
    return replace(Bundle.shipped(DEFAULTS[scan.modality]).settings, classes=tuple(classes))


def _measured(
    scan: Scan, class_map: np.ndarray, model: ModelSettings, prediction: Prediction | None, lobes_file: Path | None
) -> Segmentation:
    found, lobes = measure_with_lobes(scan, class_map, model, lobes_file)
    if model.checks_content and found["involvement_percent"] is not None:
        found = with_findings(found, flags(scan, prediction, found))
    found["lobes_note"] = ESTIMATE_NOTE if found["lobes_from"] == "shape" else None
    return Segmentation(found, scan, class_map, model, prediction, lobes)
