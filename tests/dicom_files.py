"""Small generated DICOM files, in the forms that hospitals produce."""

import imagecodecs
import numpy as np
from pydicom import dcmwrite, uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
AFFINE = LPS @ np.array([[0.7, 0, 0, -10], [0, 0.9, 0, 20], [0, 0, 2.5, -300], [0, 0, 0, 1]])
PATIENT = {"PatientName": "Quillfeather^Zebulon", "PatientID": "MRN7391846", "PatientBirthDate": "19570314"}
ENCODERS = {
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(pixels.view("u2"), lossless=True, bitspersample=16),
    uid.JPEGLSLossless: lambda pixels: imagecodecs.jpegls_encode(pixels.view("u2")),
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True),
}


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def image(pixels, **tags):
    """`pixels` is (row, column) or (frame, row, column)."""
    bits = 8 * pixels.itemsize
    dataset = item(
        **PATIENT,
        PatientSex="O",
        StudyDate="20200401",
        StudyTime="120000",
        StudyID="1",
        AccessionNumber="1",
        ReferringPhysicianName="",
        SOPInstanceUID=uid.generate_uid(),
        Rows=pixels.shape[-2],
        Columns=pixels.shape[-1],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=bits,
        BitsStored=bits,
        HighBit=bits - 1,
        PixelRepresentation=int(pixels.dtype.kind == "i"),
        PixelData=pixels.tobytes(),
    )
    dataset.update(tags)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def _numbers(values):
    return [round(float(value), 6) for value in values]


def ct_series(volume, affine=AFFINE, **tags):
    """One data set for each slice of a (column, row, slice) volume in Hounsfield units."""
    lps = LPS @ affine
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    shared = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "SeriesNumber": 2,
        **{keyword: uid.generate_uid() for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")},
        "PixelSpacing": _numbers(spacing[1::-1]),
        "SliceThickness": round(spacing[2], 4),
        "ImageOrientationPatient": _numbers((lps[:3, :2] / spacing[:2]).T.ravel()),
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
        **tags,
    }
    return [
        image(
            (pixels + 1024).astype(np.int16),
            InstanceNumber=index + 1,
            ImagePositionPatient=_numbers((lps @ [0, 0, index, 1])[:3]),
            **shared,
        )
        for index, pixels in enumerate(volume.T)
    ]


def enhanced(slices):
    """The same slices, in the given order, as one multi-frame file."""
    first = slices[0]
    kept = ("Modality", "ImageType", "StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID", "SeriesNumber")
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=first.PixelSpacing, SliceThickness=first.SliceThickness)],
        PlaneOrientationSequence=[item(ImageOrientationPatient=first.ImageOrientationPatient)],
        PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1024, RescaleType="HU")],
    )
    return image(
        np.stack([each.pixel_array for each in slices]),
        SOPClassUID=uid.EnhancedCTImageStorage,
        NumberOfFrames=len(slices),
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[
            item(PlanePositionSequence=[item(ImagePositionPatient=each.ImagePositionPatient)]) for each in slices
        ],
        **{keyword: first[keyword].value for keyword in kept},
    )


def xray(pixels, **tags):
    identifiers = {keyword: uid.generate_uid() for keyword in ("StudyInstanceUID", "SeriesInstanceUID")}
    kind = {
        "SOPClassUID": uid.DigitalXRayImageStorageForPresentation,
        "Modality": "DX",
        "PatientOrientation": ["L", "F"],
    }
    return image(pixels, **{**kind, **identifiers, **tags})


def save(dataset, path, syntax=uid.ExplicitVRLittleEndian):
    path.parent.mkdir(parents=True, exist_ok=True)
    if syntax in ENCODERS:
        dataset.PixelData = encapsulate([bytes(ENCODERS[syntax](dataset.pixel_array))])
        dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
    elif syntax == uid.RLELossless:
        dataset.compress(syntax)
    elif syntax == uid.ExplicitVRBigEndian:
        dataset.PixelData = dataset.pixel_array.byteswap().tobytes()
    dataset.file_meta.TransferSyntaxUID = syntax
    dcmwrite(path, dataset, enforce_file_format=True)
    return path


def save_series(slices, folder, syntax=uid.ExplicitVRLittleEndian, name="{:03}.dcm"):
    for index, dataset in enumerate(slices):
        save(dataset, folder / name.format(index), syntax)
    return folder
