"""Benchmark inputs of any size, made from one CT series and one radiograph that the user names."""

from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pydicom
from PIL import Image
from pydicom.encaps import encapsulate
from pydicom.uid import JPEGLosslessSV1, generate_uid

from pipeline.inference.window import to_grey
from pipeline.scans import read_scan
from pipeline.scans.dicom.pixels import stored_values


def ct_series(source: Path, folder: Path, count: int) -> Path:
    """A JPEG Lossless series of `count` slices over the same anatomy: each slice of `source` is repeated."""
    originals = []
    for file, _ in read_scan(source).frames:
        with file.open() as stream:
            dataset = pydicom.dcmread(stream)  # type: ignore[arg-type]
        if dataset.file_meta.TransferSyntaxUID != JPEGLosslessSV1:
            pixels = stored_values(file, dataset)[0].astype(np.uint16)
            dataset.PixelData = encapsulate([bytes(imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=16))])
            dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
            dataset.file_meta.TransferSyntaxUID = JPEGLosslessSV1
        originals.append(dataset)
    first, last = (np.array(end.ImagePositionPatient, float) for end in (originals[0], originals[-1]))
    positions = np.linspace(first, last, count)
    folder.mkdir(parents=True)
    for number, position in enumerate(positions):
        dataset = originals[number * len(originals) // count]
        dataset.ImagePositionPatient = position.round(4).tolist()
        dataset.InstanceNumber, dataset.SOPInstanceUID = number + 1, generate_uid()
        dataset.save_as(folder / f"{number:04}.dcm", enforce_file_format=True)
    return folder


def nifti(source: Path, path: Path, count: int) -> Path:
    scan = read_scan(source)
    slices = scan.grid.shape[2]
    affine = scan.grid.affine @ np.diag([1, 1, slices / count, 1])
    nibabel.Nifti1Image(scan.voxels.T[np.arange(count) * slices // count].T, affine).to_filename(path)
    return path


def radiographs(source: Path, folder: Path, count: int, side: int) -> Path:
    scan = read_scan(source, modality="xray")
    picture = Image.fromarray(to_grey(scan.slices[0], scan.intensity, None)).resize((side, side))
    folder.mkdir(parents=True)
    for number in range(count):
        picture.rotate(number % 100 / 20).save(folder / f"{number:04}.png", compress_level=1)
    return folder
