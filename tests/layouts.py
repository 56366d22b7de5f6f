"""Generated trees in the official layouts of the public data sets."""

import numpy as np
from PIL import Image
from scipy import ndimage

from data_prep.phantom import make_phantom
from pipeline.inference.window import to_grey


def save_picture(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def texture(seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(96, 96)), 1.5)
    return to_grey(field, "relative", None)


def cc_ccii(folder, scans):
    for scan in range(scans):
        phantom = make_phantom(scan, (64, 64, 12))
        for number in range(3, 10):
            grey = to_grey(phantom.hounsfield.T[number], "hounsfield", (-1250, 250))
            save_picture(folder / f"ct_lesion_seg/image/{scan}/{number}.jpg", grey)
            if 3 < number < 9:
                labels = phantom.labels.T[number]
                save_picture(
                    folder / f"ct_lesion_seg/mask/{scan}/{number}.png", labels + ((labels == 2) & (grey > 170))
                )
    for stray in ("image", "mask", "mask/0"):
        (folder / "ct_lesion_seg" / stray / ".DS_Store").write_bytes(b"\0")
    return folder


def covid_qu_ex(folder, images):
    """`images` maps (split, group, name) to pixels."""
    for (split, group, name), pixels in images.items():
        root = folder / "Infection Segmentation Data/Infection Segmentation Data" / split / group
        save_picture(root / "images" / name, pixels)
        save_picture(root / "infection masks" / name, (pixels > 200) * np.uint8(255 * (group == "COVID-19")))
        save_picture(root / "lung masks" / name, (pixels > 100) * np.uint8(255))
    return folder


def qata(folder, images):
    """`images` maps (split, name) to pixels."""
    for (split, name), pixels in images.items():
        root = folder / "QaTa-COV19/QaTa-COV19-v2" / f"{split} Set"
        save_picture(root / "Images" / name, pixels)
        save_picture(root / "Ground-truths" / f"mask_{name}", (pixels > 200) * np.uint8(255))
    return folder
