"""Decide what a scan's numbers mean, and correct them where only one meaning fits."""

from pathlib import Path

import numpy as np

from pipeline.errors import CovsegError
from pipeline.scans.scan import Grid, Intensity, Modality, Scan

AIR = -1000
_STORED_OFFSET = 1024


def as_scan(
    source: Path | str, voxels: np.ndarray, grid: Grid, modality: Modality, notes: list[str], *, is_picture: bool
) -> Scan:
    """Make a Scan of voxels whose scale is not yet known."""
    if not grid.is_volume and not is_picture and grid.to_slices(voxels).shape[0] > 1:
        if modality == "ct":
            raise CovsegError(f"{source}: is one sagittal or coronal slice; give the whole series or an axial slice")
        voxels = np.moveaxis(voxels, voxels.shape.index(1), 2)
        grid = Grid.of_picture(voxels.shape)
    if voxels.dtype.kind == "f":
        voxels, notes = _finite(source, voxels, notes)
    if modality == "xray":
        if grid.is_volume:
            raise CovsegError(f"{source}: is a volume, not a radiograph; use a CT bundle")
        return Scan(voxels, grid, modality, "relative", tuple(notes), is_picture=is_picture)
    voxels, intensity, noticed = _ct_scale(source, voxels, is_picture)
    return Scan(voxels, grid, modality, intensity, (*notes, *noticed), is_picture=is_picture)


def _finite(source: Path | str, voxels: np.ndarray, notes: list[str]) -> tuple[np.ndarray, list[str]]:
    finite = np.isfinite(voxels)
    if not finite.any():
        raise CovsegError(f"{source}: holds no finite value; export the scan again")
    if not finite.all():
        voxels = np.where(finite, voxels, voxels.min(where=finite, initial=np.inf))
        notes = [*notes, "Voxels that were NaN or infinite were taken as air."]
    return voxels, notes


def _ct_scale(source: Path | str, voxels: np.ndarray, is_picture: bool) -> tuple[np.ndarray, Intensity, list[str]]:
    sample = voxels[tuple(slice(None, None, max(1, length // 64)) for length in voxels.shape)]
    least, most = float(voxels.min()), float(voxels.max())
    if voxels.dtype == np.uint8 and is_picture:
        return voxels, "windowed", []
    if least == most:
        return np.full(voxels.shape, AIR, np.int16), "hounsfield", ["Every voxel has the same value."]
    top = 1 if most <= 1 else 255
    if least >= 0 and most <= 255 and (is_picture or _fits_lung_window(sample, top)):
        note = f"The values are already windowed to 0-{top}; densities are unknown."
        return _eight_bit(voxels, 255 / top), "windowed", [note]
    if _fits_hounsfield(sample, 0):
        return voxels, "hounsfield", []
    for offset in (_STORED_OFFSET, 2**15):
        if _fits_hounsfield(sample, offset) and not (is_picture and most > offset + 4096):
            shifted = np.clip(voxels.astype(np.float32) - offset, -(2**15), 2**15 - 1).astype(np.int16)
            return shifted, "hounsfield", [f"Air was not at -1000; {offset} was subtracted to give Hounsfield units."]
    if least < -50 and 200 < most < 2**15 and abs(np.median(sample)) < 250 and np.mean(sample == least) < 0.02:
        return voxels, "hounsfield", []  # no air is in view, and no window has cut it off
    if is_picture and least >= 0 and most > 4095:
        return _eight_bit(voxels, 255 / 65535), "windowed", ["The 16-bit picture was taken as already windowed."]
    raise CovsegError(
        f"{source}: values from {least:.4g} to {most:.4g} are neither Hounsfield units nor a lung window of 0-255 "
        "(is it normalised, a mask, or a soft-tissue window?); give the original scan"
    )


def _fits_hounsfield(sample: np.ndarray, offset: int) -> bool:
    """Whether, less `offset`, there is air or lung, and what is denser than those is mostly soft tissue."""
    values = sample.astype(np.float32) - offset
    tissue = values[values > -300]
    has_air = np.mean((values > -1300) & (values < -600)) > 0.005
    has_tissue = tissue.size > (0.1 if offset else 0) * values.size
    return bool(has_air and (abs(np.median(tissue)) < 250 if has_tissue else offset == 0))


def _fits_lung_window(sample: np.ndarray, top: int) -> bool:
    """Whether there are shades of grey and the body is bright. Another window, or a mask, has not both."""
    return len(np.unique(sample)) > 2 and bool(np.percentile(sample, 90) > 0.62 * top)


def _eight_bit(voxels: np.ndarray, scale: float) -> np.ndarray:
    return voxels if voxels.dtype == np.uint8 else np.rint(voxels * np.float32(scale)).astype(np.uint8)
