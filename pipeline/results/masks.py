"""Masks and probability maps as files: NIfTI for scans with a geometry, PNG for pictures."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

from pipeline.model import LESION_LABEL, ModelSettings
from pipeline.scans import Grid
from pipeline.scans.volumes import without_shear

Relabel = Callable[[np.ndarray], np.ndarray]

# Okabe and Ito's sky blue and orange, which stay apart in every common form of colour blindness.
LUNG_COLOUR, LESION_COLOUR = (86, 180, 233), (230, 159, 0)
_FURTHER_COLOURS = ((204, 121, 167), (0, 158, 115), (240, 228, 66), (213, 94, 0), (0, 114, 178))  # the rest of theirs


def colours(model: ModelSettings) -> dict[str, tuple[int, int, int]]:
    """Of each class, in the order of the labels."""
    return dict(zip(model.labels, chain([LUNG_COLOUR, LESION_COLOUR], cycle(_FURTHER_COLOURS)), strict=False))


def mask_files(model: ModelSettings) -> dict[str, Relabel]:
    """The mask with its three labels, and a binary one for each further class: how each is made of a class map."""
    further = {own.name: partial(np.equal, model.labels[own.name]) for own in model.further_classes}
    return {"mask": model.as_mask, **further}


def file_name(name: str, *, is_picture: bool) -> str:
    return name + (".png" if is_picture else ".nii.gz")


def write_mask(path: Path, labels: np.ndarray, grid: Grid, relabel: Relabel = np.asarray) -> None:
    if path.suffix == ".png":
        labels = relabel(labels).astype(np.uint8)
        picture = _picture(labels)
        further = islice(cycle(_FURTHER_COLOURS), max(0, int(labels.max()) - LESION_LABEL))
        picture.putpalette([0, 0, 0, *LUNG_COLOUR, *LESION_COLOUR, *chain(*further)])
        picture.save(path, compress_level=1)
    else:
        _write_nifti(path, map(relabel, labels.T), grid)


def write_probability(path: Path, levels: np.ndarray, grid: Grid) -> None:
    """`levels` run from 0 to 255. A NIfTI file carries the scale, so it reads back from 0 to 1."""
    if path.suffix == ".png":
        _picture(levels).save(path, compress_level=1)
    else:
        _write_nifti(path, levels.T, grid, slope=1 / 255)


def _picture(values: np.ndarray) -> Image.Image:
    return Image.fromarray(np.ascontiguousarray(values[..., 0].T))


def _write_nifti(path: Path, planes: Iterable[np.ndarray], grid: Grid, slope: float = 1) -> None:
    """A plane at a time, so that no second volume is held in memory.

    The header is a fresh one. Only the sform can hold a shear. ITK refuses one, and then reads the qform.
    """
    from isal import igzip  # training does without it

    header = nibabel.Nifti1Header()
    header.set_data_shape(grid.shape)
    header.set_data_dtype(np.uint8)
    header.set_slope_inter(slope, 0)
    header.set_sform(grid.affine, code=1)
    header.set_qform(without_shear(grid.affine), code=1)
    header.set_xyzt_units("mm" if grid.in_millimetres else "unknown")
    with (
        path.open("wb") as file,
        igzip.IGzipFile("", "wb", 1, file, mtime=0) if path.suffix == ".gz" else file as stream,
    ):
        header.write_to(stream)
        for plane in planes:
            stream.write(plane.astype(np.uint8, copy=False).tobytes())
