"""The masks that the user has corrected in a case's folder, and the class map that they add up to."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.cohort.folder import SEG, ResultFolder
from pipeline.errors import CovsegError
from pipeline.findings import look, with_findings
from pipeline.model import LESION_LABEL, LUNG_LABEL, ModelSettings, OutputClass
from pipeline.scans import Scan, volumes
from pipeline.scans.files import is_hidden
from pipeline.scans.mask_classes import COVSEG_LABELS
from pipeline.scans.masks import read_covseg_mask, read_labels, select_labels
from pipeline.storage import file_hash

# What an editor calls a mask that it saves beside covseg's: mask.seg.nrrd, Segmentation-label.nii.gz, export.SEG1.dcm
_SAVED_AS = re.compile(r"(mask|segmentation).*|.*\.seg\.(nrrd|nhdr)|.*seg.*\.dcm")
_NOT_MEASURED = look("mask_edited", "A mask was edited since these numbers were measured; run `covseg measure`.")


@dataclass(frozen=True)
class Edits:
    """`masks` stand for the whole mask, and there should be at most one.

    `parts` are the edited files of further classes and of the lobes, by name. `others` are volumes that are not used.
    """

    folder: ResultFolder
    masks: list[Path]
    parts: dict[str, Path]
    others: list[Path]

    @classmethod
    def of(cls, folder: ResultFolder, record: dict[str, Any]) -> "Edits":
        files, suffix = folder.files, folder.suffix
        kinds = (".dcm", *((".png",) if suffix == ".png" else ()), *volumes.SUFFIXES)
        edits = cls(folder, [], {}, [])
        for entry in sorted(os.listdir(folder.path)):  # noqa: PTH208
            name, stem = entry.lower(), entry.removesuffix(suffix)
            if is_hidden(name) or not name.endswith(kinds):
                continue
            path = folder.path / entry
            if stem in ("mask", "lobes", *record.get("classes", ())):
                if stem == "mask" and files.is_edited(path.name):
                    edits.masks.append(path)
                elif stem != "mask" and files.is_edited(path.name):
                    edits.parts[stem] = path
            elif name != SEG and not files.was_written(path.name) and not files.is_earlier(path.name):
                (edits.masks if _SAVED_AS.fullmatch(name) else edits.others).append(path)
        return edits

    def hashes(self) -> list[str]:
        """What measurements.json stores as `edit_hashes` once they are measured."""
        return sorted(file_hash(path) for path in (*self.masks, *self.parts.values()))

    def are_measured(self, record: dict[str, Any]) -> bool:
        return self.hashes() == record.get("edit_hashes", [])

    def mask(self) -> Path:
        """The file that holds lung and lesion."""
        if len(self.masks) > 1:
            raise CovsegError(f"{self.folder.path}: holds {len(self.masks)} edited masks; move all but one out of it")
        if not (path := self.masks[0] if self.masks else self.folder.mask):
            raise CovsegError(f"{self.folder.path}: has lost its mask; put it back")
        return path

    def class_map(self, scan: Scan, model: ModelSettings) -> tuple[np.ndarray, ModelSettings]:
        """With the labels of the model that comes with it, which is `model` with the classes that the files hold."""
        names = {own.name: label for label, own in enumerate(model.further_classes, max(COVSEG_LABELS.values()) + 1)}
        names = names | COVSEG_LABELS
        given = read_covseg_mask(self.mask(), scan, names)
        painted = {
            name: where for name, label in names.items() if label > LESION_LABEL and (where := given == label).any()
        }
        if "effusion" in painted and "effusion" not in model.labels:
            model = replace(model, classes=(*model.classes, OutputClass("effusion", "other")))
        plain = given * (given <= LESION_LABEL)
        regions = {own.name: self._region(own, scan, plain, painted) for own in model.further_classes}
        kinds = [own for own in model.further_classes if own.role == "lesion"]
        if (
            "lesion" not in model.labels
            and ((plain == LESION_LABEL) > np.any([regions[own.name] for own in kinds], 0)).any()
        ):
            # Nothing says of which kind an added lesion is, so the kinds can no longer be measured.
            for own in kinds:
                plain[regions.pop(own.name)] = LESION_LABEL
            others = (own for own in model.classes if own not in kinds)
            model = replace(model, classes=(OutputClass("lesion", "lesion"), *others))
        for name in sorted(regions, key=lambda name: name in self.parts or name in painted):
            plain[regions[name]] = model.labels[name]
        return plain, model

    def _region(self, own: OutputClass, scan: Scan, plain: np.ndarray, painted: dict[str, np.ndarray]) -> np.ndarray:
        """Where a further class is. What the user drew goes before what covseg wrote."""
        path = self.folder.path / (own.name + self.folder.suffix)
        is_in_place = self.mask() == self.folder.mask  # covseg's mask file does not show further classes
        if own.name in painted and not (path.exists() and (is_in_place or own.name in self.parts)):
            return painted[own.name]
        stored = select_labels(path, read_labels(path, scan), None)
        fits = plain == (LESION_LABEL if own.role == "lesion" else 0)
        if own.name not in self.parts:
            stored &= fits
        elif self.masks and own.role == "other" and np.any(plain[stored] >= LUNG_LABEL):
            raise CovsegError(f"{path}: overlaps the lung of the edited mask; take those voxels out of one of the two")
        return stored | painted[own.name] if own.name in painted else stored


def check_unedited(folder: ResultFolder, record: dict[str, Any] | None) -> None:
    """Refuse to make a result anew while it holds the user's work."""
    if record and (edits := Edits.of(folder, record)).hashes():
        raise CovsegError(
            f"{[*edits.masks, *edits.parts.values()][0]}: was edited, so the result was left as it is; "
            "`covseg measure` renews the result from that file, or move the file away to have it made again"
        )
    folder.check_unedited()


def with_edit_noticed(folder: ResultFolder, record: dict[str, Any]) -> dict[str, Any]:
    return record if Edits.of(folder, record).are_measured(record) else with_findings(record, [_NOT_MEASURED])
