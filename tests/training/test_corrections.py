import numpy as np
import pytest
from dicom_files import ct_series, save_series
from support import SMALL, model, voxels

from data_prep.consensus import write_consensus
from pipeline.training.corrections import corrected_volume
from pipeline.training.dataset import _labels_of

SPACING = (3.0, 3.0, 3.0)


@pytest.fixture
def chest():
    """A body with one box lung, which a teacher has found."""
    hounsfield = np.full((40, 80, 80), -1000.0)
    hounsfield[:, 20:75, 5:75] = 40
    lung = np.zeros(hounsfield.shape, bool)
    lung[10:35, 30:65, 15:65] = True
    hounsfield[lung] = -850
    return hounsfield, lung, np.zeros_like(lung)


def corrected(hounsfield, lung, lesion, /, **given):
    return corrected_volume(hounsfield, SPACING, lung | lesion, lesion, lesion * np.uint8(255), given)


def test_air_outside_the_body_and_gas_are_no_lung(chest):
    hounsfield, lung, lesion = chest
    marked = lung.copy()
    marked[:, 2:15] = marked[:6, 30:65, 15:65] = True
    hounsfield[:6, 30:65, 15:65] = -1000
    np.testing.assert_array_equal(corrected(hounsfield, marked, lesion).lung, lung)


def test_the_blurred_dome_is_no_lesion_and_a_real_one_stays(chest):
    hounsfield, lung, lesion = chest
    lesion[20:26, 40:50, 20:30], hounsfield[20:26, 40:50, 20:30] = True, -500
    expected = lesion.copy()
    lesion[10, 35:60, 20:60], hounsfield[10, 35:60, 20:60] = True, -500
    found = corrected(hounsfield, lung, lesion)
    assert np.array_equal(found.lesion, expected) and np.array_equal(found.lung, lung) and not found.unsure.any()


def test_a_mass_is_marked_through_its_slices_and_the_wall_beside_it_teaches_nothing(chest):
    hounsfield, lung, lesion = chest
    lesion[15:27, 40:55, 15:30], hounsfield[15:27, 40:55, 15:30] = True, 40
    lesion[20:22] = lung[20:22, 40:55, 15:30] = False
    found = corrected(hounsfield, lung, lesion)
    assert found.lesion[15:27, 45, 20].all() and found.lung[20, 45, 20] and found.unsure[20, 45, 13]


def test_peoples_masks_win(chest):
    hounsfield, lung, lesion = chest
    effusion, nodule = np.zeros_like(lung), np.zeros_like(lung)
    effusion[10:35, 60:65, 15:65] = nodule[20, 40, 40] = lesion[15:30, 55:65, 20:40] = True
    hounsfield[effusion] = 10
    found = corrected(hounsfield, lung, lesion, lesion=nodule, outside=effusion)
    assert np.array_equal(found.lesion, nodule) and np.array_equal(found.lung, lung & ~effusion)


def test_an_unlabelled_effusion_is_known_to_be_absent_from_the_lung_alone(chest):
    _, lung, _ = chest
    marked, unknown = _labels_of(model(classes={"effusion": "other", "lesion": "lesion"}).classes[0], {"lung": lung})
    assert not marked.any() and np.array_equal(unknown, ~lung)


def test_a_consensus_is_where_two_readers_agree(tmp_path):
    import highdicom
    from pydicom.sr import codes

    from pipeline.results.dicom.segmentation import new_series

    slices, outlines = ct_series(SMALL.hounsfield, SMALL.affine), np.zeros((6, 96, 96, 3), np.uint8)
    for dataset in slices:
        dataset.PositionReferenceIndicator = None
    for reader in range(3):
        outlines[2, 10:20, 10 + 8 * reader : 20 + 8 * reader, reader] = 1
    readers = [
        highdicom.seg.SegmentDescription(n, "nodule", codes.SCT.Tissue, codes.SCT.Nodule, "MANUAL") for n in (1, 2, 3)
    ]
    highdicom.seg.Segmentation(slices, outlines, "BINARY", readers, **new_series(1, "")).save_as(tmp_path / "seg.dcm")
    write_consensus(save_series(slices, tmp_path / "ct"), tmp_path / "seg.dcm", tmp_path / "mask.nii.gz")
    np.testing.assert_array_equal(voxels(tmp_path / "mask.nii.gz").T, outlines.sum(axis=-1) > 1)


def test_haze_at_the_rear_wall_is_healthy_unless_the_scan_has_ground_glass_elsewhere(chest):
    hounsfield, lung, haze = chest
    haze[18:26, 57:65, 20:40], hounsfield[18:26, 57:65, 20:40] = True, -650
    found = corrected(hounsfield, lung, haze)
    assert not found.lesion.any() and not found.unsure.any() and found.lung[haze].all()
    pneumonia = np.zeros_like(haze)
    pneumonia[18:26, 35:45, 40:55], hounsfield[18:26, 35:45, 40:55] = True, -550
    found = corrected(hounsfield, lung, haze | pneumonia)
    assert np.array_equal(found.lesion, pneumonia) and np.array_equal(found.unsure, haze)
