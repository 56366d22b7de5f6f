import nibabel
import numpy as np
import pytest
from support import assert_masks_agree, dice, model, radiograph

import pipeline
from pipeline.inference.cleanup import without_doubtful_islands
from pipeline.inference.predict import predict
from pipeline.inference.prediction import Prediction
from pipeline.inference.window import to_grey
from pipeline.model import ModelSettings
from pipeline.scans import Grid, Scan

AERATED, CONSOLIDATED, FALSE_LESION, WALL = 50, 150, 200, 250


class Painter:
    """A network that reads its answer off the grey values."""

    batch_size, threads = 3, 2

    def __call__(self, slices):
        return np.stack([(slices > 100) & (slices < WALL), (slices > 25) & (slices <= 100)], axis=1)[
            :, :, 0
        ] * np.uint8(255)


class Fixed:
    """A network that gives these probabilities, in one batch."""

    batch_size, threads = 99, 1

    def __init__(self, probabilities):
        self.probabilities = probabilities

    def __call__(self, slices):
        return self.probabilities.copy()


def painted_labels(slices, **changes):
    grid = Grid(slices.shape[::-1], np.diag([-5.0, -5, 5, 1]), in_millimetres=True)
    return predict(Scan(slices.T, grid, "ct", "windowed"), model(**changes), Painter()).labels().T


def test_bowel_gas_and_blankets_go_and_a_consolidated_base_stays():
    slices = np.zeros((12, 64, 64), np.uint8)
    slices[6:, 20:50, 8:28] = slices[6:, 20:50, 36:56] = AERATED
    slices[3:6, 20:50, 8:28] = CONSOLIDATED  # whole slices that the lung output misses
    expected = np.digitize(slices, [25, 100])
    slices[:, 2:5, 5:60] = FALSE_LESION  # a blanket
    slices[:2, 20:26, 40:46], slices[:2, 26:30, 40:46] = AERATED, FALSE_LESION  # a bowel loop
    np.testing.assert_array_equal(painted_labels(slices), expected)


def test_open_air_that_runs_off_the_view_is_no_lung():
    slices = np.zeros((4, 64, 64), np.uint8)
    slices[:, 24:60, 4:60], slices[:, 30:54, 10:54] = WALL, AERATED
    slices[:, :16] = AERATED
    labels = painted_labels(slices)
    assert not labels[:, :16].any() and (labels[:, 30:54, 10:54] == 1).all()


def test_only_islands_that_are_both_small_and_doubtful_go():
    probabilities = np.zeros((2, 2, 32, 32), np.uint8)
    probabilities[0, 1, :10, :10] = probabilities[0, 1, :8, 20:28] = 150  # lungs, as a weak network sees them
    probabilities[0, 0, 20:23, :3] = 250
    expected = probabilities.any(axis=1)
    probabilities[0, 0, 20:23, 20:23] = 200
    np.testing.assert_array_equal(without_doubtful_islands(probabilities, probabilities.any(axis=1)), expected)


def test_the_crop_skips_no_lung_and_maps_back():
    slices = np.zeros((200, 128, 128), np.uint8)
    slices[61:143, 40:80, 30:90] = AERATED
    labels = painted_labels(slices, crop_to_lungs=True)
    np.testing.assert_array_equal(labels.any(axis=(1, 2)), slices.any(axis=(1, 2)))
    assert dice(labels > 0, slices > 0) > 0.98


def test_a_bundle_without_a_lung_output_keeps_its_lesions():
    slices = np.zeros((2, 64, 64), np.uint8)
    slices[:, 5:9, 5:9], slices[:, 30:50, 30:50] = CONSOLIDATED, AERATED
    np.testing.assert_array_equal(painted_labels(slices, finds_lungs=False), 2 * (slices == CONSOLIDATED))


def test_the_network_is_shown_each_window_of_each_neighbour():
    shown = []

    class Recorder(Painter):
        threads = 1

        def __call__(self, slices):
            shown.extend(slices[..., 0, 0].tolist())
            return super().__call__(slices)

    voxels = np.broadcast_to(np.arange(0, 50, 10, dtype=np.int16), (8, 8, 5))
    settings = model(windows=[[0, 255], [-100, 155]], neighbours=1, neighbour_mm=4)
    predict(Scan(voxels, Grid(voxels.shape, np.diag([-1.0, -1, 2, 1]), True), "ct", "hounsfield"), settings, Recorder())
    assert (shown[0], shown[2]) == ([0, 100, 0, 100, 20, 120], [0, 100, 20, 120, 40, 140])


def test_thin_slices_are_averaged_and_their_labels_interpolated():
    shown = []

    class Recorder(Painter):
        def __call__(self, slices):
            shown.extend(slices[:, 0, 30, 30].tolist())
            return super().__call__(slices)

    slices = np.zeros((22, 64, 64), np.uint8)
    slices[4:16, 10:50, 10:50] = np.tile([AERATED - 20, AERATED + 20], 6)[:, None, None]
    grid = Grid(slices.shape[::-1], np.diag([-5.0, -5, 0.625, 1]), in_millimetres=True)
    labels = predict(Scan(slices.T, grid, "ct", "windowed"), model(pitch_mm=2.5), Recorder()).labels().T
    assert sorted(shown) == [0, 0, 0, AERATED, AERATED, AERATED]
    np.testing.assert_array_equal(labels, slices > 0)


def test_a_third_output_is_a_class_and_no_disagreement():
    probabilities = np.zeros((1, 3, 64, 64), np.uint8)
    probabilities[0, 1], probabilities[0, 0, :20], probabilities[0, 2, 10:30] = 255, 200, 150
    settings = model(classes={"lesion": "lesion", "lung": "lung", "effusion": "other"})
    prediction = Prediction(probabilities, (0, 0, 64, 64), Grid.of_picture((64, 64, 1)), settings)
    assert prediction.class_map()[0, [5, 15, 25, 35], 0].tolist() == [2, 2, 3, 1]
    assert prediction.labels()[0, [5, 15, 25, 35], 0].tolist() == [2, 2, 0, 1] and prediction.disagreement() is None


@pytest.fixture(scope="module")
def result(phantom_file):
    return pipeline.segment(phantom_file)


def test_the_shipped_model_finds_the_phantoms_lungs_and_lesions_on_the_right_side(phantom, result):
    assert dice(result.labels > 0, phantom.labels > 0) > 0.9
    assert dice(result.labels == 2, phantom.labels == 2) > 0.5
    assert result.measurements["right"]["lesion_ml"] > result.measurements["left"]["lesion_ml"] > 0
    np.testing.assert_array_equal(result.lesion_probability() > 0.5, result.labels == 2)


def test_an_array_in_another_axis_order_gets_the_same_labels(phantom, result):
    order = [[2, 1], [0, -1], [1, -1]]
    turned = nibabel.Nifti1Image(phantom.hounsfield, phantom.affine).as_reoriented(order)
    again = pipeline.segment(np.asarray(turned.dataobj), turned.affine)
    np.testing.assert_array_equal(again.labels, nibabel.orientations.apply_orientation(result.labels, order))
    assert again.measurements["left"] == result.measurements["left"]


def test_a_windowed_scan_gets_the_same_labels_and_no_densities(phantom, result):
    windowed = pipeline.segment(to_grey(phantom.hounsfield, "hounsfield", (-1250, 250)), phantom.affine)
    assert_masks_agree(windowed.labels, result.labels)
    assert windowed.measurements["mean_lesion_hu"] is None and result.measurements["mean_lesion_hu"] < 0


@pytest.mark.parametrize("kind", ["blank", "pelvis"])
def test_no_lungs_in_view(phantom, kind):
    volume = np.repeat(phantom.hounsfield[:, :, :1], 8, axis=2) * (kind == "pelvis")
    volume[70:78, 50:58, 2:5] = -1000 * (kind == "pelvis")  # bowel gas
    found = pipeline.segment(volume, phantom.affine)
    assert found.measurements["involvement_percent"] is None and not found.labels.any()
    assert "No lungs" in found.measurements["notes"][-1]


def test_a_picture_comes_back_as_rows_and_columns_at_full_size(phantom):
    large = np.kron(radiograph(phantom), np.ones((17, 17), np.uint8))
    found = pipeline.segment(large, modality="xray")
    assert found.labels.shape == large.shape == (3400, 4080) and found.labels.any()
    assert found.affine is None and found.measurements["lung_ml"] is None


def test_refusals_of_the_python_call(phantom):
    with pytest.raises(pipeline.CovsegError, match="affine"):
        pipeline.segment(phantom.hounsfield)
    with pytest.raises(pipeline.CovsegError, match="is an X-ray, not a CT"):
        pipeline.segment(radiograph(phantom), modality="xray", bundle="ct_lesion")


@pytest.mark.parametrize(("spacing", "shown"), [(1, [5, 10, 15]), (6, [9, 10, 11]), (15, [10, 10, 10])])
def test_neighbours_lie_about_as_far_as_declared_or_are_the_slice_itself(spacing, shown):
    assert model(neighbours=1, neighbour_mm=5).context(10, 20, spacing) == shown


def test_a_class_for_volumes_only_leaves_a_lone_slice_and_takes_its_pixels_with_it():
    probabilities = np.zeros((1, 4, 64, 64), np.uint8)
    probabilities[0, 1], probabilities[0, 2, :20], probabilities[0, 3, 50:] = 255, 200, 200

    others = [{"name": "effusion", "role": "other", "volumes_only": True}, {"name": "tube", "role": "other"}]
    settings = model(classes=[{"name": name, "role": name} for name in ("lesion", "lung")] + others)
    picture = Scan(np.zeros((64, 64, 1), np.uint8), Grid.of_picture((64, 64, 1)), "ct", "windowed")
    prediction = predict(picture, settings, Fixed(probabilities))
    assert prediction.settings.labels == {"lung": 1, "lesion": 2, "tube": 3}
    assert prediction.class_map()[0, [10, 30, 55], 0].tolist() == [0, 1, 3]


def test_a_mark_that_never_passes_its_peak_is_healthy_lung():
    probabilities = np.zeros((3, 2, 64, 64), np.uint8)
    probabilities[:, 1] = 255
    probabilities[:, 0, 5:15, 5:15] = probabilities[:, 0, 40:50, 40:50] = 220
    probabilities[0, 0, 10, 10] = 240  # on one slice, and it holds for the whole mark
    scan = Scan(np.zeros((64, 64, 3), np.uint8), Grid((64, 64, 3), np.diag([-5.0, -5, 5, 1]), True), "ct", "windowed")
    for peak, expected in ((None, [2, 2]), (0.9, [2, 1])):
        settings = model(classes=[{"name": "lesion", "role": "lesion", "peak": peak}, {"name": "lung", "role": "lung"}])
        assert predict(scan, settings, Fixed(probabilities)).labels()[[7, 45], [7, 45], 2].tolist() == expected
        assert (settings.as_oldest_json()["format_version"] == 1) == (peak is None)  # so it changes the bundle's hash


@pytest.mark.parametrize(
    ("limits", "intensity", "expected"),
    [
        ({}, "hounsfield", [3, 3, 3, 3]),
        ({"least_ml": 10}, "hounsfield", [3, 0, 3, 3]),
        ({"least_hu": 0}, "hounsfield", [3, 3, 3, 0]),
        ({"least_ml": 10, "least_hu": 250}, "windowed", [3, 0, 3, 3]),
    ],
)
def test_a_trace_or_fat_is_no_effusion(limits, intensity, expected):
    probabilities = np.zeros((5, 3, 64, 64), np.uint8)
    probabilities[:, 1, :30] = 255
    probabilities[1:4, 2, 40:46, 5:10] = probabilities[1:4, 2, 40:46, 50:55] = 255  # 11.25 mL each
    probabilities[1:4, 2, 40:45, 20:25] = 255  # 9.4 mL
    probabilities[:2, 2, 40:45, 30:35] = 255  # less, but it goes on beyond the scan
    voxels = np.full((128, 128, 5), 214, np.uint8)
    if intensity == "hounsfield":
        voxels = np.full(voxels.shape, 10, np.int16)
        voxels[96:] = -90
    scan = Scan(voxels, Grid(voxels.shape, np.diag([-2.5, -2.5, 5, 1]), True), "ct", intensity)
    classes = [{"name": name, "role": name} for name in ("lesion", "lung")]
    settings = model(classes=[*classes, {"name": "effusion", "role": "other", **limits}])
    stored = ModelSettings.from_json(settings.as_json())
    assert predict(scan, stored, Fixed(probabilities)).class_map()[[15, 45, 65, 105], 85, 1].tolist() == expected


def test_a_lone_slice_is_averaged_with_its_mirror_image():
    probabilities = np.zeros((1, 2, 64, 64), np.uint8)
    probabilities[0, 1], probabilities[0, 0, :, :10] = 255, 200
    picture = Scan(np.zeros((64, 64, 1), np.uint8), Grid.of_picture((64, 64, 1)), "ct", "windowed")
    for mirrors, expected in ((False, [200, 0, 0]), (True, [100, 0, 100])):
        found = predict(picture, model(mirrors_lone_slices=mirrors), Fixed(probabilities))
        assert found.lesion_probability()[[5, 30, 60], 0, 0].tolist() == expected
