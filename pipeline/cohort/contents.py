"""The files of one result."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.anatomy.measurements import measure_with_lobes
from pipeline.code_hash import RESULTS, code_hash
from pipeline.cohort.folder import LOBES_FILE, MEASUREMENTS, SEG, SOURCE, SR, ResultFolder, short_hashes
from pipeline.cohort.names import Found
from pipeline.cohort.options import Options
from pipeline.cohort.trail import trail
from pipeline.errors import CovsegError
from pipeline.results import masks
from pipeline.results.report.pages import REPORT, write_report
from pipeline.results.segmentation import Segmentation
from pipeline.scans.case import Case
from pipeline.scans.masks import read_labels
from pipeline.storage import json_bytes

_SAME_MASK = 0.995  # Dice; processors differ in the last digit of a probability
_NOT_COMPARED = ("notes", "findings")
_OF_LOBES = ("lobes", "lobes_from", "severity_score", "lesions")


def lacking_files(folder: ResultFolder, record: dict[str, Any], case: Case, options: Options) -> list[str]:
    suffix = folder.suffix
    wanted = [REPORT, *(name + suffix for name in ("mask", *record.get("classes", ())))]
    wanted += (
        [LOBES_FILE] if record.get("lobes_from") == "shape" or (record.get("lobes_from") and options.lobes) else []
    )
    wanted += [f"probability{suffix}"] if options.probabilities else []
    wanted += [SEG, SR] if options.dicom and case.is_dicom else []
    files = folder.files
    return [name for name in wanted if not (files.is_own(name) or files.is_edited(name) or files.is_earlier(name))]


def write_maps(folder: Path, result: Segmentation, *, with_probabilities: bool) -> None:
    """The masks, and what the network alone can tell."""
    scan, prediction = result.scan, result.prediction

    def path(name: str) -> Path:
        return folder / masks.file_name(name, is_picture=scan.is_picture)

    for name, relabel in masks.mask_files(result.model).items():
        masks.write_mask(path(name), result.class_map, scan.grid, relabel)
    if with_probabilities and prediction:
        masks.write_probability(path("probability"), prediction.lesion_probability(), scan.grid)
        if (disagreement := prediction.disagreement()) is not None:
            masks.write_probability(path("disagreement"), disagreement, scan.grid)


def write_description(
    folder: Path, found: Found, options: Options, result: Segmentation, *, with_lobes: bool = True
) -> None:
    """All that follows from the masks. `result.measurements` is the content of measurements.json."""
    case = found.case
    if with_lobes and result.lobes is not None:
        masks.write_mask(folder / LOBES_FILE, result.lobes, result.scan.grid)
    write_report(folder, result, result.measurements)
    (folder / MEASUREMENTS).write_bytes(json_bytes(result.measurements))
    source = {"code": code_hash(RESULTS), "files": short_hashes(case), "trail": trail(options.output, case.source)}
    (folder / SOURCE).write_bytes(json_bytes(source | {"model": result.model.as_json() | {"network": {}}}))
    if options.dicom and case.is_dicom:
        from pipeline.results.dicom.write import write_dicom

        write_dicom(result, folder / SEG, folder / SR)


def confirmed(folder: ResultFolder, record: dict[str, Any], result: Segmentation, lobes: Path | None) -> Segmentation:
    """`result` with the stored mask and numbers, if today's code bears them out. Added files then agree with them."""
    stored = read_labels(folder.mask, result.scan.grid).astype(np.uint8) if folder.mask else result.mask
    class_map = np.where(stored == result.mask, result.class_map, stored)
    again, own_lobes = measure_with_lobes(result.scan, class_map, result.model, lobes)
    has_like_lobes = record.get("lobes_from") == again["lobes_from"]
    compared = again.keys() - {*_NOT_COMPARED, *(() if has_like_lobes else _OF_LOBES)}
    if not (all(record.get(key, again[key]) == again[key] for key in compared) and _agree(stored, result.mask)):
        raise CovsegError(
            f"{folder.path}: its mask was edited, or the covseg {record['covseg']} that made it differs from this one, "
            "so it was left as it is; use --overwrite, which loses no edit, or another output folder"
        )
    return replace(result, class_map=class_map, measurements=record, lobes=own_lobes if has_like_lobes else None)


def _agree(one: np.ndarray, other: np.ndarray) -> bool:
    for label in range(1, 1 + max(int(one.max()), int(other.max()))):
        own, theirs = one == label, other == label
        # A few pixels of grace, since on a speck one pixel is more than the whole tolerance.
        if np.count_nonzero(own ^ theirs) > 4 + (1 - _SAME_MASK) * (np.count_nonzero(own) + np.count_nonzero(theirs)):
            return False
    return True
