"""The augmentations that MONAI has no transform for.

Each takes one slice: `image` is (input, row, column) from 0 to 1, and `label` has a share from 0 to 1 for each class,
or a negative value where that is unknown.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import MapTransform, RandomizableTransform
from torch.nn import functional

from pipeline.model import ModelSettings

Data = dict[Any, Any]

_SHARE_OF_WHOLE_VIEWS = 0.3  # with a lung crop, the network must still find the lungs in a whole slice

_BARE_LEVEL = (0.7, 1.1)  # times the lung's median: from emphysema to its ordinary background
_BARE_COVER = (0.7, 1.3)  # how fully the vessels go; from 1 up they go altogether
_BLUR_FACTOR = (1.5, 4)  # as from a thumbnail or a very soft kernel
_FROM_NEIGHBOURS = (0.15, 0.5)  # the share of a thickened slice
_SHARE_OF_REFORMATS = 0.6  # of the blurs: along one axis only, as in a thick coronal or sagittal series

_HAZE = (0.02, 0.14)  # at the pleura, in the lung window: up to about 200 HU
_HAZE_DEPTH = (0.02, 0.12)  # of the side


def resized(planes: torch.Tensor, side: int | Sequence[int], mode: str = "bilinear") -> torch.Tensor:
    return functional.interpolate(planes[None], side, mode=mode, antialias=mode == "bilinear")[0]


def focused(planes: torch.Tensor, focus: torch.Tensor) -> torch.Tensor:
    """A view of the box `focus`, which is in shares of the side."""
    left, top, right, bottom = (focus * planes.shape[-1]).round().int().tolist()
    return planes[:, top:bottom, left:right]


class OfModel(RandomizableTransform, MapTransform):
    """A random transform that knows what each channel of the image and the label is."""

    def __init__(self, model: ModelSettings, prob: float) -> None:
        MapTransform.__init__(self, ("image", "label"))
        RandomizableTransform.__init__(self, prob)
        self.model = model
        self._windows = max(1, len(model.windows))

    def _happens(self) -> bool:
        self.randomize(None)
        return self._do_transform

    def _share(self, label: torch.Tensor, role: Any) -> torch.Tensor:
        channels = self.model.channels(role)
        return label[channels].amax(dim=0).clamp(min=0) if channels else torch.zeros_like(label[0])

    def _bumps(self, counts: tuple[int, int], shape: Sequence[int]) -> torch.Tensor:
        """A smooth random field, with between `counts` bumps across."""
        count = self.R.randint(*counts)
        return resized(torch.tensor(self.R.randn(1, count, count), dtype=torch.float32), shape, "bicubic")[0]


class RandLungViewd(OfModel):
    """Show what inference would show, mostly the box around the lungs and sometimes the whole slice, at a random zoom.

    Args:
        model: the bundle's declaration. A view of zoom 1 has its `size`, and without `crop_to_lungs` is always whole.
        zoom: the least and the most magnification.
    """

    def __init__(self, *, model: ModelSettings, zoom: Sequence[float]) -> None:
        super().__init__(model, 1 - _SHARE_OF_WHOLE_VIEWS if model.crop_to_lungs else 0)
        self.zoom = zoom

    def __call__(self, data: Data) -> Data:
        focus = data["focus"] if self._happens() else torch.tensor([0, 0, 1.0, 1.0])
        zoomed = round(self.model.size * math.exp(self.R.uniform(*np.log(self.zoom))))
        return data | {key: resized(focused(data[key], focus), zoomed) for key in self.keys}


class RandBareLungd(OfModel):
    """Erase the vessels of healthy lung, blur the slice heavily, or thicken it, each with the probability `prob`.

    Otherwise a network knows lung only by its vessels, and loses it in emphysema and in coarse scans. And it takes the
    dome and the apex of a thick slice for ground-glass.
    `model` says which labels are lung and lesion.
    """

    def __init__(self, *, model: ModelSettings, prob: float) -> None:
        super().__init__(model, prob)

    def __call__(self, data: Data) -> Data:
        image, label = (torch.as_tensor(data[key]) for key in self.keys)
        if self._happens():
            healthy = (self._share(label, "lung") - self._share(label, "lesion")).clamp(min=0)
            if (healthy > 0.5).any():
                level = image[:, healthy > 0.5].median(dim=1).values * self.R.uniform(*_BARE_LEVEL)
                image = image.lerp(image.minimum(level[:, None, None]), healthy * min(1, self.R.uniform(*_BARE_COVER)))
        if self._happens():
            factors = np.full(2, self.R.uniform(*_BLUR_FACTOR))
            if self.R.random() < _SHARE_OF_REFORMATS:
                factors[self.R.randint(2)] = 1
            coarse = resized(image, np.round(image.shape[1:] / factors).astype(int).tolist())
            image = resized(coarse, image.shape[1:])
        if self.model.neighbours and self._happens():
            slices = image.split(self._windows)
            below, above = torch.cat([slices[0], *slices[:-1]]), torch.cat([*slices[1:], slices[-1]])
            image = image.lerp((below + above) / 2, self.R.uniform(*_FROM_NEIGHBOURS))
        return data | {"image": image}


class RandHazyLungd(OfModel):
    """With the probability `prob`, make the rear of the lungs a little denser, and leave its label as it is.

    Lung that lies lowest is pressed together, most of all after a shallow breath. That haze is no lesion.
    `model` says which label is the lung.
    """

    def __init__(self, *, model: ModelSettings, prob: float) -> None:
        super().__init__(model, prob)

    def __call__(self, data: Data) -> Data:
        if not self._happens():
            return data
        image, lung = torch.as_tensor(data["image"]), self._share(torch.as_tensor(data["label"]), "lung")
        depth = lung.flip(0).cumsum(0).flip(0) / len(lung)
        haze = lung * self.R.uniform(*_HAZE) * torch.exp(-depth / self.R.uniform(*_HAZE_DEPTH))
        image = image.clone()
        image[:: self._windows] += haze * (1 - image[:: self._windows])
        return data | {"image": image}


class RandLoneSliced(OfModel):
    """With the probability `prob`, show the slice in place of the neighbours of `model`, as for a picture."""

    def __init__(self, *, model: ModelSettings, prob: float) -> None:
        super().__init__(model, prob)

    def __call__(self, data: Data) -> Data:
        if not self.model.neighbours or not self._happens():
            return data
        slices = torch.as_tensor(data["image"]).split(self._windows)
        return data | {"image": slices[self.model.neighbours].repeat(len(slices), 1, 1)}
