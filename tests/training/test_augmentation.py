import numpy as np
import pytest
import torch
from monai.bundle import ConfigWorkflow
from support import config, model

from pipeline.components.augment import RandBareLungd, RandHazyLungd, RandLoneSliced
from pipeline.components.painting import RandDenseLungd
from pipeline.components.pasting import RandPastedLesiond

STILL = {"zoom": [1, 1], "stretch": 1, "shift": 0, "degrees": 0, "flip_horizontal": 0, "patch": 1}
UNPAINTED = dict.fromkeys(
    ["dense_lung", "bare_lung", "hazy_lung", "pasted_lesions", "lone_slice", "scanner_strength"], 0
)


def part(name, **settings):
    workflow = ConfigWorkflow(config("ct_lesion", "train"), size=64, **settings)
    workflow.initialize()
    return workflow.parser.get_parsed_content(name)


def whole(planes):
    return {"image": planes[:1], "label": planes[1:], "focus": torch.tensor([0.0, 0, 1, 1])}


def test_a_view_moves_image_and_labels_together():
    augment = part("train::augmentation", patch=0.5, flip_vertical=0.5, warp=0.02, **UNPAINTED)
    view = augment(whole(torch.rand(1, 96, 96).expand(3, -1, -1)))
    assert view["image"].shape == (1, 32, 32) and torch.equal(view["image"][0], view["label"][1])


@pytest.mark.parametrize("warp", [0.0, 0.02])
def test_a_warp_moves_pixels_by_about_its_share_of_the_side(warp):
    augment, ramp = (
        part("train::augmentation", warp=warp, **STILL, **UNPAINTED),
        (torch.arange(64) / 64).expand(3, 64, 64),
    )
    augment.set_random_state(0)
    moved = torch.stack([augment(whole(ramp))["image"] - ramp[:1] for _ in range(16)])
    assert moved[..., 8:-8, 8:-8].std().item() == pytest.approx(warp, rel=0.5, abs=1e-5)


def test_a_draw_depends_on_its_seed_alone(phantom_datalist):
    dataset = part("train::dataset", datalist=str(phantom_datalist), dense_lung=0.5)
    first, other, again = (dataset[12, seed]["image"] for seed in (1, 2, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_training_sees_what_segmenting_shows_the_network(phantom_datalist):
    from pipeline.inference.predict import predict

    shown = []

    class Recorder:
        batch_size = threads = 1

        def __call__(self, slices):
            shown.append(slices[0])
            return np.zeros((1, 2, 64, 64), np.uint8)

    inputs = {"windows": [[-1250, 250], [-160, 240]], "neighbours": 1}
    dataset = part("validate::dataset", datalist=str(phantom_datalist), **inputs)
    predict(dataset.items[0].read_scan("ct"), model(**inputs), Recorder())
    for index in (0, 11, 23):
        assert np.abs(dataset[index]["image"].numpy() * 255 - shown[index]).max() < 2


def test_erasing_vessels_leaves_the_labels_and_the_lesions_brightness():
    planes = torch.zeros(3, 32, 32)
    planes[0], planes[2] = 0.2, 1
    planes[0, 4:12, 4:12] = planes[0, 20:28, 20:28] = 0.9  # a vessel and a lesion
    planes[1, 20:28, 20:28] = 1
    changed = RandBareLungd(model=model(), prob=1).set_random_state(0)(whole(planes))
    assert (
        torch.equal(changed["label"], planes[1:])
        and changed["image"][0, 8, 8] < 0.45 < 0.7 < changed["image"][0, 24, 24]
    )


def test_a_painted_consolidation_is_labelled_as_one_and_stays_in_the_lung():
    planes = torch.zeros(4, 32, 32)
    planes[0], planes[0, 4:28, 4:28], planes[3, 4:28, 4:28] = 0.8, 0.2, 1
    classes = {"consolidation": "lesion", "ground_glass": "lesion", "lung": "lung"}
    paint = RandDenseLungd(model=model(classes=classes), prob=1).set_random_state(0)
    painted = [paint(whole(planes)) for _ in range(8)]
    image, dense, hazy, lung = torch.stack([torch.cat([own["image"], own["label"]]) for own in painted]).unbind(1)
    assert (lung == planes[3]).all() and (dense <= lung).all() and (dense > 0.9).any() and not hazy.any()
    assert (image < 0.21).any() and image[dense > 0.9].min() > 0.6


def lungs(channels=1, grey=0.2):
    """Tissue with one square lung, and the labels lesion and lung."""
    image, label = torch.full((channels, 96, 96), 0.85), torch.zeros(2, 96, 96)
    image[:, 16:80, 16:80], label[1, 16:80, 16:80] = grey, 1
    return {"image": image, "label": label, "focus": torch.tensor([0.0, 0, 1, 1])}


@pytest.mark.parametrize("seed", range(6))
def test_a_pasted_lesion_shows_where_it_is_labelled_in_every_window_and_stays_in_the_lung(seed):
    windows = ((-1250, 250), (-500, 0))
    clear, donor = lungs(2), lungs(2, grey=0.3)
    clear["image"][1, 16:80, 16:80] = 0
    donor["image"][0, 4:60, 20:70], donor["label"][:, 4:60, 20:70] = 0.75, 1
    paste = RandPastedLesiond(model=model(windows=windows), prob=1).set_random_state(seed)
    image, label = map(paste(clear | {"draw_donor": lambda random: donor}).get, ("image", "label"))
    lesion = label[0] > 0.5
    assert lesion.any() and not lesion[label[1] == 0].any() and torch.equal(label[1], clear["label"][1])
    assert image[0][lesion].min() > 0.35 and torch.equal(image[:, 64:], clear["image"][:, 64:])
    assert torch.allclose(image[1][lesion], ((1500 * image[0][lesion] - 750) / 500).clamp(0, 1), atol=1e-5)
    assert not clear["label"][0].any()


def test_a_diseased_lung_gets_no_further_lesion():
    diseased = lungs()
    diseased["label"][0, 16:40, 16:80] = 1
    assert RandPastedLesiond(model=model(), prob=1)(diseased) is diseased


def test_a_donor_has_lesions(phantom_datalist):
    seen = []
    dataset = part("train::dataset", datalist=str(phantom_datalist))
    dataset.augmentation = lambda data: seen.append(data["draw_donor"](np.random.RandomState(len(seen)))) or data
    assert min(dataset[index]["label"][0].max() for index in range(20)) == 0
    assert all(donor["label"][0].max() > 0.5 for donor in seen)


def test_haze_lies_at_the_rear_and_is_no_lesion():
    clear = lungs()
    hazy = RandHazyLungd(model=model(), prob=1).set_random_state(0)(clear)
    rise = (hazy["image"] - clear["image"])[0]
    assert 0.01 < rise[79, 40] < 0.14 and rise[20, 40] < 0.002 and not rise[80:].any()
    assert torch.equal(hazy["label"], clear["label"])


def test_a_lone_slice_stands_in_for_its_neighbours():
    image = torch.rand(6, 8, 8)
    alone = RandLoneSliced(model=model(neighbours=1, windows=((-1250, 250), (0, 99))), prob=1)({"image": image})
    assert torch.equal(alone["image"], image[[2, 3, 2, 3, 2, 3]])


def test_a_thickened_slice_takes_some_of_its_neighbours_and_keeps_its_label():
    image, label = torch.tensor([0.8, 0.2, 0.2])[:, None, None].expand(3, 16, 16), torch.zeros(2, 16, 16)
    changed = RandBareLungd(model=model(neighbours=1), prob=1).set_random_state(0)({"image": image, "label": label})
    below, own, above = changed["image"][:, 8, 8].tolist()
    assert below < 0.8 and 0.24 < own < 0.36 and above == pytest.approx(0.2) and not changed["label"].any()
