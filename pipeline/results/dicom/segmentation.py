"""The mask as a binary DICOM SEG on the source frames."""

from collections.abc import Sequence
from typing import Any

import highdicom
import numpy as np
from highdicom.color import CIELabColor
from highdicom.seg import SegmentDescription
from highdicom.sr import CodedConcept
from pydicom.dataset import Dataset
from pydicom.uid import generate_uid

from pipeline.errors import CovsegError
from pipeline.inference.predict import LESION_LABEL, LUNG_LABEL
from pipeline.results.masks import LESION_COLOUR, LUNG_COLOUR
from pipeline.results.segmentation import Segmentation
from pipeline.scans import Scan
from pipeline.scans.dicom.headers import read_dataset
from pipeline.version import VERSION

LUNG = CodedConcept("39607008", "SCT", "Lung")
LESION = CodedConcept("52988006", "SCT", "Lesion")
_SEGMENTS = (
    (LUNG_LABEL, LUNG, CodedConcept("123037004", "SCT", "Anatomical Structure"), LUNG_COLOUR),
    (LESION_LABEL, LESION, CodedConcept("49755003", "SCT", "Morphologically Abnormal Structure"), LESION_COLOUR),
)
# The standard lets these be empty, and de-identification often removes them altogether.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate"),
    *("StudyTime", "ReferringPhysicianName"),
)


def source_images(scan: Scan) -> list[Dataset]:
    """The headers of the scan's files in slice order, completed as far as derived objects need."""
    files = list(dict.fromkeys(file for file, _ in scan.frames))
    images = [read_dataset(file, pixels=False) for file in files]
    space = generate_uid()
    for file, image in zip(files, images, strict=True):
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"):
            if not image.get(keyword):
                raise CovsegError(f"{file}: has no {keyword}, so a SEG cannot refer to it; leave out --dicom")
        for keyword in _MAY_BE_EMPTY:
            image.setdefault(keyword, None)
        if scan.grid.in_millimetres and not scan.is_picture:
            image.FrameOfReferenceUID = image.get("FrameOfReferenceUID") or space
            image.setdefault("PositionReferenceIndicator", None)
        elif "FrameOfReferenceUID" in image:
            del image.FrameOfReferenceUID  # a projection has no place in space
    return images


def make_seg(result: Segmentation, sources: Sequence[Dataset]) -> highdicom.seg.Segmentation:
    scan, bundle = result.scan, result.measurements["bundle"]
    frames = result.mask.T
    if "PerFrameFunctionalGroupsSequence" in sources[0]:  # an enhanced file keeps its own frame order
        frames = np.zeros((int(sources[0].NumberOfFrames), *frames.shape[1:]), np.uint8)
        frames[[index for _, index in scan.frames]] = result.mask.T
    family = CodedConcept("123110", "DCM", "Artificial Intelligence")
    algorithm = highdicom.AlgorithmIdentificationSequence(
        "covseg", family, VERSION, parameters={"bundle": bundle["hash"]}
    )
    descriptions = [
        SegmentDescription(
            segment_number=label,
            segment_label=kind.meaning,
            segmented_property_category=category,
            segmented_property_type=kind,
            algorithm_type="AUTOMATIC",
            algorithm_identification=algorithm,
            tracking_id=kind.meaning,
            tracking_uid=generate_uid(),
            display_color=CIELabColor.from_rgb(*colour),
        )
        for label, kind, category, colour in _SEGMENTS
    ]
    return highdicom.seg.Segmentation(
        source_images=sources,
        pixel_array=frames,
        segmentation_type="BINARY",
        segment_descriptions=descriptions,
        pixel_measures=_pixel_measures(scan),
        content_label="COVSEG",
        **new_series(9001, "covseg lungs and lesions (research only)"),
    )


def new_series(number: int, description: str) -> dict[str, Any]:
    return {
        "series_instance_uid": generate_uid(),
        "sop_instance_uid": generate_uid(),
        "series_number": number,
        "instance_number": 1,
        "series_description": description,
        "manufacturer": "covseg",
        "manufacturer_model_name": "covseg",
        "software_versions": VERSION,
        "device_serial_number": "0",
    }


def _pixel_measures(scan: Scan) -> highdicom.PixelMeasuresSequence | None:
    if scan.is_picture or not scan.grid.in_millimetres:
        return None
    axes = scan.grid.affine[:3, :3]
    between_columns, between_rows, _ = np.linalg.norm(axes, axis=0)
    thickness = abs(np.linalg.det(axes)) / (between_columns * between_rows)
    if scan.grid.slice_offsets is not None:
        thickness *= np.median(np.diff(scan.grid.slice_offsets))
    return highdicom.PixelMeasuresSequence([round(between_rows, 8), round(between_columns, 8)], round(thickness, 6))
