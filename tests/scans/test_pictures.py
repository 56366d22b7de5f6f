import numpy as np
import pytest
from PIL import Image

from pipeline.errors import CovsegError
from pipeline.inference.window import to_grey
from pipeline.scans import Grid, limits, read_scan
from pipeline.scans.masks import read_labels, select_labels

GREY = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)
ROWS, COLUMNS = np.ogrid[:48, :64]
DISC = (ROWS - 20) ** 2 + (COLUMNS - 40) ** 2 < 150


def shown(path, modality):
    scan = read_scan(path, modality=modality)
    return to_grey(scan.slices[0], scan.intensity, (-1250, 250)).astype(int)


def mask(path, values=None):
    return select_labels(path, read_labels(path, Grid.of_picture((64, 48, 1))), values)[..., 0].T


@pytest.mark.parametrize("modality", ["ct", "xray"])
@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P", "16-bit", "turned"])
def test_every_way_of_storing_grey_is_the_same(tmp_path, mode, suffix, modality):
    exif = Image.Exif()
    if mode == "turned":
        picture, exif[0x0112] = Image.fromarray(np.rot90(GREY)), 6
    elif mode == "P":
        picture = Image.fromarray(255 - GREY)
        picture.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    else:
        picture = (
            Image.fromarray(GREY.astype(np.uint16) * 257) if mode == "16-bit" else Image.fromarray(GREY).convert(mode)
        )
    picture.save(tmp_path / f"a.{suffix}", exif=exif)
    expected = GREY if modality == "ct" else to_grey(GREY, "relative", None)
    assert np.abs(shown(tmp_path / f"a.{suffix}", modality) - expected).max() <= 1


def test_a_picture_needs_its_modality(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    with pytest.raises(CovsegError, match="--modality"):
        read_scan(tmp_path / "a.png")


def test_too_many_pixels(tmp_path, monkeypatch):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    monkeypatch.setattr(limits, "MAX_PIXELS", 500)
    with pytest.raises(CovsegError, match="over the limit"):
        read_scan(tmp_path / "a.png", modality="xray")


@pytest.mark.parametrize("form", ["0-1.png", "0-255.png", "palette.png", "bits.png", "0-255.jpg"])
def test_every_way_of_storing_a_mask_is_the_same(tmp_path, form):
    picture = Image.fromarray(DISC if "bits" in form else DISC.astype(np.uint8) * (255 if "255" in form else 1))
    if "palette" in form:
        picture.putpalette([0, 0, 0, 128, 0, 0])
    picture.save(tmp_path / form)
    np.testing.assert_array_equal(mask(tmp_path / form), DISC)


def test_unknown_mask_values_are_listed(tmp_path):
    Image.fromarray((DISC * (1 + (ROWS > 20) * 2)).astype(np.uint8)).save(tmp_path / "m.png")
    with pytest.raises(CovsegError, match="values 0, 1, 3"):
        mask(tmp_path / "m.png")
    np.testing.assert_array_equal(mask(tmp_path / "m.png", [3]), DISC & (ROWS > 20))
