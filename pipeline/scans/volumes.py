"""NIfTI, NRRD and MetaImage files."""

import gzip
import logging
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from pipeline.errors import CovsegError, reading
from pipeline.scans.limits import check_size
from pipeline.scans.scan import LPS_TO_RAS, Grid

NIFTI_SUFFIXES = (".nii", ".nii.gz")
SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", ".nhdr", ".mha", ".mhd")
_MILLIMETRES_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


def read_volume(path: Path) -> tuple[np.ndarray, Grid, list[str]]:
    """The voxels as stored, their grid, and what was noticed."""
    if path.name.lower().endswith(NIFTI_SUFFIXES):
        with reading(path, "NIfTI"):
            voxels, affine, notes = _read_nifti(path)
    else:
        with reading(path, "NRRD or MetaImage"):
            voxels, affine, notes = _read_with_itk(path)
    if voxels.dtype.kind not in "iuf":
        raise CovsegError(f"{path}: holds colour or complex voxels; give the scan as plain grey values")
    return voxels, checked_grid(path, voxels.shape, affine), notes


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


def _read_nifti(path: Path) -> tuple[np.ndarray, np.ndarray, list[str]]:
    logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)  # it prints what it then raises
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
        is_version_2 = nibabel.Nifti2Header.may_contain_header(stream.read(540))
        stream.seek(0)
        found = _contents(path, (nibabel.Nifti2Image if is_version_2 else nibabel.Nifti1Image).from_stream(stream))
        stream.read(2**20)  # gzip checks its sum only at the end
    return found


def _contents(path: Path, image: Any) -> tuple[np.ndarray, np.ndarray, list[str]]:
    shape = _three_axes(path, image.shape)
    affine, notes = _nifti_affine(path, image.header)
    unit = image.header.get_xyzt_units()[0]
    if unit in _MILLIMETRES_PER_UNIT:
        affine[:3] *= _MILLIMETRES_PER_UNIT[unit]
        notes.append(f"The header's unit is the {unit}; it was converted to millimetres.")
    stored = image.dataobj
    voxels = stored.get_unscaled().reshape(shape, order="F")
    return rescaled(voxels, float(stored.slope), float(stored.inter)), affine, notes


def rescaled(stored: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Apply a linear rescale, staying in 16 bits where that loses nothing."""
    if (slope, intercept) == (1, 0):
        return stored
    if stored.dtype.kind in "iu" and slope == 1 and intercept.is_integer():
        ends = int(stored.min()) + intercept, int(stored.max()) + intercept, intercept
        if max(map(abs, ends)) < 2**15:
            return stored.astype(np.int16) + np.int16(intercept)
    return stored.astype(np.float32) * np.float32(slope) + np.float32(intercept)


def _nifti_affine(path: Path, header: Any) -> tuple[np.ndarray, list[str]]:
    sform, has_sform = header.get_sform(coded=True)
    qform, has_qform = header.get_qform(coded=True)
    if has_sform and has_qform and not np.allclose(sform, qform, atol=1e-2):
        return sform, ["The header's sform and qform disagree; the sform was used."]
    if not (has_sform or has_qform):
        raise CovsegError(
            f"{path}: its header has neither sform nor qform, so left and right are unknown; convert it again"
        )
    return (sform if has_sform else qform), []


def _read_with_itk(path: Path) -> tuple[np.ndarray, np.ndarray, list[str]]:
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
    return SimpleITK.GetArrayFromImage(reader.Execute()).T.reshape(shape, order="F"), LPS_TO_RAS @ affine, []
