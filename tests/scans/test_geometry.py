"""Any axis order, spacing and slice order: the same anatomy in, and the mask back on the file's own grid."""

import itertools

import nibabel
import numpy as np
import pytest
from dicom_files import LPS, ct_series, save_series
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import marker_volume

from pipeline.results.masks import write_mask
from pipeline.scans import read_scan

ORDERS = [
    np.column_stack(pair)
    for pair in itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3))
]
VOLUME = marker_volume((7, 5, 4))


def check(folder, order, spacing, angles, form, seed):
    affine = LPS @ np.diag([*spacing, 1.0])
    affine[:3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ affine[:3]
    affine[:3, 3] = 11, -7, 130
    stored = nibabel.Nifti1Image(VOLUME, affine).as_reoriented(order)
    if form == "nifti":
        stored.to_filename(path := folder / "a.nii")
    else:
        slices = ct_series(np.asarray(stored.dataobj), stored.affine)
        path = save_series([slices[at] for at in np.random.default_rng(seed).permutation(len(slices))], folder / "a")
    scan = read_scan(path)
    np.testing.assert_array_equal(scan.slices, VOLUME.T)
    np.testing.assert_allclose(scan.grid.slice_spacing, spacing[::-1], rtol=1e-4)
    np.testing.assert_allclose(scan.grid.voxel_millilitres(), np.prod(spacing) / 1000, rtol=1e-4)

    write_mask(folder / "mask.nii.gz", scan.grid.from_slices((scan.slices == 1500).astype(np.uint8)), scan.grid)
    written = nibabel.load(folder / "mask.nii.gz")
    assert written.get_data_dtype() == np.uint8 and written.shape == stored.shape and written.get_fdata().max() == 1
    (marker,) = np.argwhere(written.get_fdata())
    np.testing.assert_allclose(written.affine @ [*marker, 1], affine @ [6, 0, 0, 1], atol=1e-2)


@pytest.mark.parametrize("form", ["nifti", "dicom"])
def test_all_48_axis_orders(tmp_path_factory, form):
    for order in ORDERS:
        check(tmp_path_factory.mktemp("order"), order, (0.6, 0.8, 3.0), (0, 0, 0), form, 0)


@given(
    order=st.sampled_from(ORDERS),
    spacing=st.tuples(*[st.floats(0.3, 8)] * 3),
    angles=st.tuples(*[st.floats(-15, 15)] * 3),
    form=st.sampled_from(["nifti", "dicom"]),
    seed=st.integers(0, 999),
)
def test_random_grids(tmp_path_factory, order, spacing, angles, form, seed):
    check(tmp_path_factory.mktemp("grid"), order, spacing, angles, form, seed)
