"""NIfTI, NRRD and MetaImage files."""

import gzip
import logging
import math
import re
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from pipeline.errors import CovsegError, reading
from pipeline.findings import Finding, corrected, look
from pipeline.scans.limits import check_size
from pipeline.scans.scan import LPS_TO_RAS, Grid

NIFTI_SUFFIXES = (".nii", ".nii.gz")
SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", ".nhdr", ".mha", ".mhd")
_MILLIMETRES_PER_UNIT = {
    **dict.fromkeys(("", "unknown", "mm", "millimeter", "millimetre"), 1.0),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("m", "meter", "metre"), 1000.0),
    **dict.fromkeys(("um", "µm", "micron", "micrometer", "micrometre"), 0.001),
}
_NRRD_UNITS = re.compile(r"^(?:space ?)?units: *(.*)$", re.MULTILINE)
_SCANNER_SPACE = 1  # NIfTI's code for a form in the scanner's own millimetres


def read_volume(path: Path) -> tuple[np.ndarray, Grid, list[Finding]]:
    """The voxels as stored, their grid, and what was noticed."""
    if path.name.lower().endswith(NIFTI_SUFFIXES):
        with reading(path, "NIfTI"):
            voxels, affine, findings = _read_nifti(path)
    else:
        with reading(path, "NRRD or MetaImage"):
            voxels, affine, findings = _read_with_itk(path)
    if voxels.dtype.kind not in "iuf":
        raise CovsegError(f"{path}: holds colour or complex voxels; give the scan as plain grey values")
    return voxels, checked_grid(path, voxels.shape, affine), findings


def checked_grid(source: Path | str, shape: tuple[int, ...], affine: np.ndarray) -> Grid:
    axes = affine[:3, :3]
    steps = np.linalg.norm(axes, axis=0)
    if not (np.isfinite(affine).all() and steps.min() > 0 and abs(np.linalg.det(axes / steps)) > 0.3):
        raise CovsegError(f"{source}: its affine does not describe a 3D grid; export the scan again")
    if min(shape) > 1 and not 0.02 <= steps.min() <= steps.max() <= 100:
        raise CovsegError(
            f"{source}: voxels of {' x '.join(f'{step:.3g}' for step in steps)} mm are not those of a chest CT; "
            "correct the spacing or its unit"
        )
    return Grid(shape, affine, in_millimetres=True)


def _three_axes(path: Path, shape: tuple[int, ...]) -> tuple[int, ...]:
    if any(length != 1 for length in shape[3:]):
        raise CovsegError(f"{path}: is a 4D series of shape {shape}; save the one volume to segment")
    shape = (*shape, 1, 1)[:3]
    check_size(path, shape)
    return shape


def _read_nifti(path: Path) -> tuple[np.ndarray, np.ndarray, list[Finding]]:
    logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)  # it prints what it then raises
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
        is_version_2 = nibabel.Nifti2Header.may_contain_header(stream.read(540))
        stream.seek(0)
        found = _contents(path, (nibabel.Nifti2Image if is_version_2 else nibabel.Nifti1Image).from_stream(stream))
        stream.read(2**20)  # gzip checks its sum only at the end
    return found


def _contents(path: Path, image: Any) -> tuple[np.ndarray, np.ndarray, list[Finding]]:
    shape = _three_axes(path, image.shape)
    affine, findings = _nifti_affine(path, image.header)
    affine = _in_millimetres(path, affine, image.header.get_xyzt_units()[0], findings)
    stored = image.dataobj
    voxels = stored.get_unscaled().reshape(shape, order="F")
    return rescaled(voxels, float(stored.slope), float(stored.inter)), affine, findings


def _in_millimetres(path: Path, affine: np.ndarray, unit: str, findings: list[Finding]) -> np.ndarray:
    scale = _MILLIMETRES_PER_UNIT.get(unit.lower().removesuffix("s"))
    if scale is None:
        raise CovsegError(f"{path}: its unit of length is '{unit}'; save it in millimetres")
    if scale != 1:
        findings.append(corrected("unit", f"The header's unit is '{unit}'; it was converted to millimetres."))
    return np.diag([scale, scale, scale, 1]) @ affine


def rescaled(stored: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Apply a linear rescale, staying in 16 bits where that loses nothing."""
    if (slope, intercept) == (1, 0):
        return stored
    if stored.dtype.kind in "iu" and slope == 1 and intercept.is_integer():
        ends = int(stored.min()) + intercept, int(stored.max()) + intercept, intercept
        if max(map(abs, ends)) < 2**15:
            return stored.astype(np.int16) + np.int16(intercept)
    return stored.astype(np.float32) * np.float32(slope) + np.float32(intercept)


def _nifti_affine(path: Path, header: Any) -> tuple[np.ndarray, list[Finding]]:
    """The sform, unless the qform disagrees with it and is plainly the one that describes the scan."""
    sform, sform_code = header.get_sform(coded=True)
    qform, qform_code = header.get_qform(coded=True)
    if not (sform_code or qform_code):
        raise CovsegError(
            f"{path}: its header has neither sform nor qform, so left and right are unknown; convert it again"
        )
    if not (sform_code and qform_code) or np.allclose(without_shear(sform), qform, atol=1e-2):
        return (sform if sform_code else qform), []
    steps = {name: np.linalg.norm(form[:3, :3], axis=0) for name, form in (("sform", sform), ("qform", qform))}
    used = [name for name, own in steps.items() if not np.allclose(own, 1)]  # converters fill in the identity
    if len(used) != 1 and not np.allclose(steps["sform"], steps["qform"], rtol=0.01):
        used = [name for name, code in (("sform", sform_code), ("qform", qform_code)) if code == _SCANNER_SPACE]
        if len(used) != 1:
            raise CovsegError(f"{path}: its sform and qform give different voxel sizes; convert the scan again")
    name, weigh = (used[0], corrected) if len(used) == 1 else ("sform", look)
    finding = weigh("forms_disagree", f"The header's sform and qform disagree; the {name} was used.")
    return (sform if name == "sform" else qform), [finding]


def without_shear(affine: np.ndarray) -> np.ndarray:
    """The affine with its third axis set upright on the first two, as ITK reads a tilted DICOM series."""
    normal = np.cross(affine[:3, 0], affine[:3, 1])
    upright = affine.copy()
    length, side = float(np.linalg.norm(affine[:3, 2])), float(normal @ affine[:3, 2])
    normal /= np.linalg.norm(normal)
    upright[:3, 2] = normal * math.copysign(length, side)
    return upright if np.isfinite(upright).all() else affine


def _read_with_itk(path: Path) -> tuple[np.ndarray, np.ndarray, list[Finding]]:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    if reader.GetNumberOfComponents() != 1:
        raise CovsegError(f"{path}: holds several values a voxel (colour or 4D); save the one volume to segment")
    shape = _three_axes(path, reader.GetSize())
    rank = reader.GetDimension()
    used = min(rank, 3)
    affine = np.eye(4)
    affine[:used, :used] = (np.reshape(reader.GetDirection(), (rank, rank)) * reader.GetSpacing())[:used, :used]
    affine[:used, 3] = reader.GetOrigin()[:used]
    findings: list[Finding] = []
    affine = _in_millimetres(path, LPS_TO_RAS @ affine, _nrrd_unit(path), findings)
    return SimpleITK.GetArrayFromImage(reader.Execute()).T.reshape(shape, order="F"), affine, findings


def _nrrd_unit(path: Path) -> str:
    """ITK takes every NRRD file to be in millimetres, whatever it says. MetaImage has no units."""
    with path.open("rb") as file:
        header = re.split(r"\r?\n\r?\n", file.read(2**16).decode(errors="replace"))[0]
    units = {unit for line in _NRRD_UNITS.findall(header) for unit in re.findall(r'"([^"]+)"', line)}
    return " and ".join(sorted(units))
