"""A radiograph as a Scan."""

from dataclasses import replace

import numpy as np
from pydicom.dataset import Dataset
from pydicom.pixels import apply_modality_lut, apply_voi_lut

from pipeline.errors import CovsegError
from pipeline.scans.dicom.headers import Header, read_dataset, reading_dicom
from pipeline.scans.dicom.pixels import stored_values
from pipeline.scans.intensity import as_scan
from pipeline.scans.scan import Grid, Scan

_LATERAL_VIEWS = ("LL", "RL", "LAT", "LATERAL")
_DIRECTIONS = {"L": (0, -1.0), "R": (0, 1.0), "F": (1, -1.0), "H": (1, 1.0)}  # axis and sign, as Grid.of_picture


def read_xray(header: Header) -> Scan:
    file, frame = header.file, header.frames[0]
    if len(header.frames) > 1:
        raise CovsegError(f"{file}: holds {len(header.frames)} frames, so it is not a plain radiograph")
    notes: list[str] = []
    with reading_dicom(file):
        dataset = read_dataset(file, pixels=True)
        if str(dataset.get("ViewPosition")).upper() in _LATERAL_VIEWS:
            raise CovsegError(f"{file}: is a lateral view; the models need a frontal (PA or AP) chest X-ray")
        pixels = _as_displayed(dataset, stored_values(file, dataset)[0], notes)
        grid = _oriented(Grid.of_picture((*frame.size, 1), frame.spacing), dataset, notes)
    scan = as_scan(file.location, pixels.T[..., None], grid, "xray", notes, is_picture=True)
    return replace(scan, frames=((file, 0),))


def _as_displayed(dataset: Dataset, stored: np.ndarray, notes: list[str]) -> np.ndarray:
    """Apply the file's look-up tables and invert, on a table of its distinct values rather than on every pixel."""
    if stored.dtype.itemsize > 2:
        values, positions = np.unique(stored, return_inverse=True)
    else:
        values, positions = np.arange(int(stored.min()), int(stored.max()) + 1), stored.astype(np.int32) - stored.min()
    table = apply_modality_lut(values.astype(stored.dtype), dataset)
    if dataset.get("VOILUTSequence") or np.min(dataset.get("WindowWidth") or 0) >= 1:
        windowed = apply_voi_lut(np.rint(table).astype(np.int64), dataset)
        if np.ptp(np.percentile(windowed[positions[::8, ::8]], (5, 95))) > 0:
            table = windowed
        else:
            notes.append("The file's window hides the image and was ignored.")
    table = table.astype(np.float32)
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        table = table.max() - table
        notes.append("The image is stored as MONOCHROME1 and was inverted.")
    return table[positions]


def _oriented(grid: Grid, dataset: Dataset, notes: list[str]) -> Grid:
    """Follow Patient Orientation, which names where the rows and the columns point."""
    directions = [_DIRECTIONS.get(str(word)[:1]) for word in np.atleast_1d(dataset.get("PatientOrientation") or [])]
    known = [direction for direction in directions if direction]
    if sorted(axis for axis, _ in known) != [0, 1]:
        return grid
    affine = np.diag([0.0, 0.0, 1.0, 1.0])
    for column, (axis, sign) in enumerate(known):
        affine[axis, column] = sign * abs(grid.affine[column, column])
    if not np.array_equal(affine, grid.affine):
        notes.append("The image is stored flipped or turned; sides follow its Patient Orientation.")
    return replace(grid, affine=affine)
