"""Find the cases in an input: a file, a zip, a DICOM folder, or a folder of any mix of them."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from pipeline.errors import CovsegError
from pipeline.scans import pictures, volumes
from pipeline.scans.case import Case, Refused
from pipeline.scans.files import InputFile, is_hidden, zip_members


def find_cases(path: Path, series: str | None = None, skip: Callable[[Path], bool] = lambda _: False) -> list[Case]:
    """Never empty, and never raises: what cannot be used comes back as a case that says why. `skip` prunes folders."""
    if path.name.upper() == "DICOMDIR" and path.is_file():
        path = path.parent
    cases: list[Case] = []
    others: list[InputFile] = []
    for found in _walk(path, skip):
        if isinstance(found, Refused):
            cases.append(found)
        elif found.location.name.lower().endswith(pictures.SUFFIXES + volumes.SUFFIXES):
            cases.append(Case(source=found.location, files=(found,)))
        else:
            others.append(found)
    if others:
        from pipeline.scans.dicom.headers import read_header
        from pipeline.scans.dicom.series import dicom_cases

        cases += dicom_cases(list(filter(None, map(read_header, others))), series)
    if series:
        cases = [case for case in cases if case.series == series or isinstance(case, Refused)]
    wanted = f"DICOM series with the UID {series}" if series else "DICOM, NIfTI, NRRD, MetaImage or picture"
    return sorted(cases, key=lambda case: case.source) or [Refused(source=path, reason=f"{path}: holds no {wanted}")]


def only_case(path: Path, series: str | None = None) -> Case:
    cases = find_cases(path, series)
    if len(cases) > 1:
        raise CovsegError(f"{path}: holds {len(cases)} cases, such as {cases[0].source}; name one of them")
    return cases[0]


def _walk(path: Path, skip: Callable[[Path], bool], seen: set[str] | None = None) -> Iterator[InputFile | Refused]:
    seen = set() if seen is None else seen
    try:
        if path.is_dir():
            if (real := os.path.realpath(path)) not in seen and not (seen and skip(path)):
                seen.add(real)
                for child in sorted(path.iterdir()):
                    yield from () if is_hidden(child.name) else _walk(child, skip, seen)
        elif not path.exists():
            raise CovsegError(f"{path}: does not exist")
        elif path.suffix.lower() == ".zip":
            yield from zip_members(path)
        elif path.is_file():
            yield InputFile(path)
    except CovsegError as error:
        yield Refused(source=path, reason=str(error))
    except OSError as error:
        yield Refused(source=path, reason=f"{path}: cannot be opened ({error.strerror})")
