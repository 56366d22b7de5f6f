"""Sort the DICOM files of one input into cases: the best CT series of each study, and each radiograph."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from pipeline.errors import CovsegError
from pipeline.scans.case import Case, Refused
from pipeline.scans.dicom.ct import read_ct
from pipeline.scans.dicom.headers import Damaged, Header
from pipeline.scans.dicom.stack import is_axial, main_frames
from pipeline.scans.dicom.xray import read_xray
from pipeline.scans.scan import Modality, Scan

_RADIOGRAPHS = ("CR", "DX", "RG")
_UNSTATED = ("", "OT", "SC")
_CHEST = ("CHEST", "THORAX", "LUNG")


@dataclass(frozen=True, kw_only=True)
class DicomCase(Case):
    headers: tuple[Header, ...]

    is_dicom: ClassVar[bool] = True

    @property
    def states_modality(self) -> bool:
        return self.headers[0].modality not in _UNSTATED

    def _read(self, modality: Modality | None) -> Scan:
        first = self.headers[0]
        stated = {"CT": "ct"}.get(first.modality, "xray") if self.states_modality else modality
        if stated is None:
            raise CovsegError(f"{self.source}: does not state whether it is CT or X-ray; say which with --modality")
        return read_ct(str(self.source), self.headers) if stated == "ct" else read_xray(first)


def dicom_cases(files: Sequence[Header | Damaged], wanted_series: str | None) -> Iterator[Case]:
    headers = [found for found in files if isinstance(found, Header)]
    damaged = [found for found in files if isinstance(found, Damaged)]
    known = {header.series for header in headers if header.modality == "CT"}
    blamed: set[Damaged] = set()
    studies = defaultdict(list)
    for header in headers:
        if wanted_series in (None, header.series):
            studies[header.study or header.file.location.parent, header.identity].append(header)
    for study in studies.values():
        for case in _study_cases(study):
            is_ct = isinstance(case, DicomCase) and case.headers[0].modality == "CT"
            folders = {file.location.parent for file in case.files} if is_ct else set()
            faults = [
                fault
                for fault in damaged
                if fault.file.location.parent in folders and (fault.series == case.series or fault.series not in known)
            ]
            blamed.update(faults)
            yield Refused(source=case.source, identity=case.identity, reason=faults[0].reason) if faults else case
    lone = (fault for fault in damaged if fault not in blamed and fault.series not in known)
    for fault in {(fault.series or fault.file, fault.file.location.parent): fault for fault in lone}.values():
        if wanted_series in (None, fault.series):
            yield Refused(source=fault.file.location, identity=fault.identity, reason=fault.reason)


def _study_cases(study: Sequence[Header]) -> Iterator[Case]:
    series = defaultdict(list)
    for header in study:
        series[header.series or str(header.file.location.parent)].append(header)
    ct = [headers for headers in series.values() if headers[0].modality == "CT"]
    singles = [h for h in study if h.modality in _RADIOGRAPHS] or [
        h for h in study if not ct and h.modality in _UNSTATED
    ]
    yield from (_case([header]) for header in singles)
    if ct:
        best = max(ct, key=_merit)
        others = [_described(headers) for headers in series.values() if headers is not best]
        notes = (f"Segmented {_described(best)}. Not segmented: {'; '.join(others)}. --series picks another.",)
        yield from (_case(copy, notes if others else ()) for copy in _copies(best))
    elif not singles:
        case = _case(study)
        reason = f"{case.source}: its modality is {study[0].modality}; covseg needs a chest CT or X-ray"
        yield Refused(source=case.source, identity=case.identity, reason=reason)


def _merit(headers: Sequence[Header]) -> tuple[object, ...]:
    """A volume, then axial, not of another body part, original, the most slices, the lowest number."""
    frames, first = main_frames(headers), headers[0]
    places = len({frame.position for frame in frames})
    is_chest = not first.body_part or any(word in first.body_part for word in _CHEST)
    number = int(first.series_number) if first.series_number.isdigit() else 0
    is_original = "DERIVED" not in first.image_type
    return min(places, 3), bool(frames) and is_axial(frames[0]), is_chest, is_original, places, -number, first.series


def _copies(headers: Sequence[Header]) -> list[Sequence[Header]]:
    """One series spread over folders is one scan; folders that each hold the same places are one scan each."""
    folders = defaultdict(list)
    for header in headers:
        folders[header.file.location.parent].append(header)
    places = [{frame.position for frame in main_frames(group)} for group in folders.values()]
    everywhere = len(set().union(*places))
    return [*folders.values()] if sum(len(own) > 0.75 * everywhere for own in places) == len(folders) else [headers]


def _described(headers: Sequence[Header]) -> str:
    first, count = headers[0], sum(len(header.frames) for header in headers)
    return f"series {first.series_number or '?'} ({first.modality}, {count} images, UID {first.series})"


def _case(headers: Sequence[Header], notes: tuple[str, ...] = ()) -> DicomCase:
    first, files = headers[0], tuple(header.file for header in headers)
    if first.body_part and not any(word in first.body_part for word in _CHEST):
        notes = (*notes, "The header names another body part than the chest.")
    source = Path(os.path.commonpath([file.location for file in files]))
    return DicomCase(
        source=source, files=files, identity=first.identity, series=first.series, notes=notes, headers=tuple(headers)
    )
