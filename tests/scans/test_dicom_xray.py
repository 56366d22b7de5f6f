import warnings
from pathlib import Path

import numpy as np
import pydicom
import pytest
from dicom_files import item, save, xray

from pipeline.errors import CovsegError
from pipeline.inference.window import to_grey
from pipeline.scans import read_scan

PICTURE = np.random.default_rng(0).integers(0, 256, (20, 30)).astype(np.uint16)
EXPECTED = to_grey(PICTURE, "relative", None).astype(int)


def shown(path):
    scan = read_scan(path)
    assert scan.modality == "xray"
    return to_grey(scan.slices[0], scan.intensity, None)


@pytest.mark.parametrize("bits", [10, 12, 15])
@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("voi", ["none", "window", "table"])
def test_shown_the_same_and_inverted_exactly_once(tmp_path, bits, inverted, voi):
    top, stored = 2**bits - 1, PICTURE << (bits - 8)
    tags = {"BitsStored": bits, "HighBit": bits - 1}
    if inverted:
        stored, tags = (
            top - stored,
            tags | {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"},
        )
    if voi == "window":
        tags |= {"WindowCenter": top // 2, "WindowWidth": top + 1}
    if voi == "table":
        table = item()
        table.add_new("LUTDescriptor", "US", [top + 1, 0, 16])
        table.add_new("LUTData", "OW", (np.arange(top + 1, dtype="<u2") * 2).tobytes())
        tags |= {"VOILUTSequence": [table]}
    assert np.abs(shown(save(xray(stored, **tags), tmp_path / "a.dcm")) - EXPECTED).max() <= 1


def test_a_window_that_hides_everything_is_ignored(tmp_path):
    path = save(xray(PICTURE, WindowCenter=9000, WindowWidth=10), tmp_path / "a.dcm")
    assert np.abs(shown(path) - EXPECTED).max() <= 1


@pytest.mark.parametrize(("spacing", "known"), [(None, False), ([0, 0], False), ([0.2, 0.1], True)])
def test_millimetres_need_a_spacing(tmp_path, spacing, known):
    grid = read_scan(save(xray(PICTURE, ImagerPixelSpacing=spacing), tmp_path / "a.dcm")).grid
    assert grid.in_millimetres == known and grid.voxel_millilitres() is None
    assert not known or grid.slice_spacing[1:] == (0.2, 0.1)


@pytest.mark.parametrize(
    ("orientation", "stored"), [("RF", PICTURE[:, ::-1]), ("LH", PICTURE[::-1]), ("FL", PICTURE.T)]
)
def test_patient_orientation_is_followed(tmp_path, orientation, stored):
    path = save(xray(stored, PatientOrientation=list(orientation)), tmp_path / "a.dcm")
    np.testing.assert_array_equal(shown(path), EXPECTED)


def test_a_lateral_view_is_refused(tmp_path):
    with pytest.raises(CovsegError, match="lateral"):
        read_scan(save(xray(PICTURE, ViewPosition="LL"), tmp_path / "a.dcm"))


def test_the_files_that_ship_with_pydicom_give_a_scan_or_a_refusal():
    folder = Path(pydicom.__file__).parent / "data" / "test_files"
    read = {}
    for path in sorted(folder.glob("*.dcm")):
        try:
            read[path.name] = read_scan(path, modality="ct")
        except CovsegError as error:
            assert path.name in str(error)
    with warnings.catch_warnings(action="ignore"):
        small = pydicom.dcmread(folder / "CT_small.dcm")
    np.testing.assert_array_equal(read["CT_small.dcm"].voxels[..., 0].T, small.pixel_array - 1024)
    assert not any(name.startswith("MR") for name in read)
