"""MONAI transforms that augment a whole batch on its device, so that they keep up with a GPU.

Each sample's changes come from its own `seed`, which the sampler draws.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from monai.engines import PrepareBatch
from monai.transforms import Transform
from torch.nn import functional

from pipeline.bundle import LUNG

UNKNOWN = -1.0  # the target of an output that the item has no mask for
Batch = dict[str, torch.Tensor]
_SHARE_OF_WHOLE_VIEWS = 0.3  # with a lung crop, the network must still find the lungs in a whole slice
_WARP_CELLS = 4  # across a whole view


def _generators(batch: Batch, stream: int) -> list[np.random.Generator]:
    return [np.random.default_rng([seed, stream]) for seed in batch["seed"].tolist()]


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def _field(random: np.random.Generator, cells: int, like: torch.Tensor) -> torch.Tensor:
    """Smooth noise with about `cells` bumps a side."""
    coarse = torch.from_numpy(random.standard_normal((1, 1, cells, cells))).to(like)
    return functional.interpolate(coarse, len(like), mode="bicubic")[0, 0]


class RandViewd(Transform):
    """Flip, rotate, scale and shift each slice, and cut out the share `patch` of its side at the network's scale.

    `warp` bends it smoothly too, by about that share of its side, which makes new body shapes out of few patients.
    """

    def __init__(
        self,
        *,
        size: int,
        crop_to_lungs: bool,
        patch: float,
        zoom: Sequence[float],
        stretch: float,
        shift: float,
        degrees: float,
        flip_horizontal: float,
        flip_vertical: float,
        warp: float = 0.0,
    ) -> None:
        self.side = max(32, round(size * patch / 32) * 32)
        self.patch = self.side / size
        self.crop_to_lungs = crop_to_lungs
        self.zoom, self.stretch, self.shift, self.degrees = zoom, stretch, shift, degrees
        self.flips = flip_horizontal, flip_vertical
        self.warp = warp

    def __call__(self, batch: Batch) -> Batch:
        planes = batch["planes"]
        views = [self._view(*sample) for sample in zip(_generators(batch, 0), batch["focus"].numpy(), strict=True)]
        theta = torch.from_numpy(np.stack(views)).to(planes)
        grid = functional.affine_grid(theta, [len(planes), 1, self.side, self.side], align_corners=False)
        if self.warp:
            cells = 1 + round(_WARP_CELLS * self.patch)
            for points, random in zip(grid, _generators(batch, 4), strict=True):
                for axis in points.unbind(-1):
                    axis += 2 * self.warp * _field(random, cells, axis)
        return {**batch, "planes": functional.grid_sample(planes, grid, align_corners=False)}

    def _view(self, random: np.random.Generator, focus: np.ndarray) -> np.ndarray:
        """The 2 x 3 map from the patch to the slice, both spanning -1 to 1."""
        if not self.crop_to_lungs or random.random() < _SHARE_OF_WHOLE_VIEWS:
            focus = np.array([0.0, 0.0, 1.0, 1.0])
        centre, half = focus[:2] + focus[2:] - 1, focus[2:] - focus[:2]
        stretch = _log_uniform(random, 1 / self.stretch, self.stretch) ** 0.5
        half = half / _log_uniform(random, *self.zoom) * [stretch, 1 / stretch]
        half = half * np.where(random.random(2) < self.flips, -1, 1)
        angle = math.radians(random.uniform(-self.degrees, self.degrees))
        axes = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) * half
        offset = random.uniform(-1, 1, 2) * (1 - self.patch + 2 * self.shift)
        return np.column_stack([axes * self.patch, centre + axes @ offset])


class RandBareLungd(Transform):
    """Erase the vessels of healthy lung, or blur the whole slice heavily, each with the given probability.

    Otherwise a network knows lung only by its vessels, and loses it in emphysema and in coarse scans.
    """

    def __init__(self, *, probability: float) -> None:
        self.probability = probability

    def __call__(self, batch: Batch) -> Batch:
        planes = batch["planes"].clone()
        for (image, lesion, lung), random in zip(planes, _generators(batch, 2), strict=True):
            if random.random() < self.probability and ((healthy := (lung - lesion).clamp(min=0)) > 0.5).any():
                level = image[healthy > 0.5].median() * random.uniform(0.7, 1.1)
                image.lerp_(image.clamp(max=level), healthy * min(1.0, random.uniform(0.7, 1.3)))
            if random.random() < self.probability:
                side = round(len(image) / random.uniform(1.5, 4))
                coarse = functional.interpolate(image[None, None], side, mode="bilinear", antialias=True)
                image.copy_(functional.interpolate(coarse, len(image), mode="bilinear")[0, 0])
        return {**batch, "planes": planes}


class RandDenseLungd(Transform):
    """With the given probability, make the lesions or a random part of the lung as dense as tissue, and label it.

    Public data holds few solid consolidations, and a network that has seen none takes them for chest wall.
    The part is ragged and as bright as muscle, or the network would mark the diaphragm's dome and the heart's fat too.
    """

    def __init__(self, *, probability: float) -> None:
        self.probability = probability

    def __call__(self, batch: Batch) -> Batch:
        planes = batch["planes"].clone()
        for (image, lesion, lung), random in zip(planes, _generators(batch, 3), strict=True):
            if random.random() >= self.probability or len(tissue := image[(image > 0.6) & (lung < 0.5)]) < 2:
                continue
            if random.random() < 0.7:
                field = _field(random, int(random.integers(3, 8)), image) - random.uniform(0.2, 1.0)
                field += random.uniform(0.1, 0.4) * _field(random, int(random.integers(16, 40)), image)
                lesion.copy_(torch.maximum(lesion, lung * (6 * field + 0.5).clamp(0, 1)))
            # With the grain of the slice's own tissue and mostly no dark rim, so that neither gives it away.
            grain = tissue.diff().abs().median() * random.uniform(0.5, 1.5)
            noise = torch.from_numpy(random.standard_normal(image.shape, np.float32)).to(image)
            fill = tissue.quantile(random.uniform(0.55, 0.8)) + grain * noise
            reach = int(random.integers(3))
            around = functional.max_pool2d(lesion[None], 2 * reach + 1, stride=1, padding=reach)[0]
            cover = (lesion + around * (1 - lung)).clamp(max=1)
            image.lerp_(torch.where(image < fill.mean(), fill, image), cover * min(1.0, random.uniform(0.85, 1.3)))
        return {**batch, "planes": planes}


class RandScannerd(Transform):
    """Vary what differs between hospitals: window, gamma, kernel sharpness and noise. `strength` 0 is off."""

    def __init__(self, *, strength: float) -> None:
        self.strength = strength

    def __call__(self, batch: Batch) -> Batch:
        if not self.strength:
            return batch
        image, masks = batch["planes"][:, :1], batch["planes"][:, 1:]
        drawn = torch.tensor([self._draw(random) for random in _generators(batch, 1)]).to(image) * self.strength
        low, high, log_gamma, sharpness, noise = drawn.T[..., None, None, None]
        source = torch.Generator(image.device).manual_seed(int(batch["seed"][0]))
        image = image + noise * torch.randn(image.shape, generator=source, device=image.device)
        taps = torch.tensor([0.25, 0.5, 0.25]).to(image)
        smooth = functional.conv2d(functional.pad(image, (1, 1, 1, 1), "replicate"), taps.outer(taps)[None, None])
        image = image + sharpness.clamp(min=-1) * (image - smooth)
        image = ((image - low) / (1 + high - low)).clamp(0, 1) ** log_gamma.exp()
        return {**batch, "planes": torch.cat([image, masks], dim=1)}

    @staticmethod
    def _draw(random: np.random.Generator) -> list[float]:
        window = random.uniform(-0.12, 0.15), random.uniform(-0.15, 0.1), random.uniform(-0.3, 0.3)
        return [*window, random.uniform(-1, 0.8), random.uniform(0, 0.05) * (random.random() < 0.4)]


class PrepareSlices(PrepareBatch):
    """Move a batch of cached slices to the device, augment it there, and split it into input and target."""

    def __init__(self, transform: Callable[[Batch], Batch] | None = None) -> None:
        self.transform = transform

    def __call__(
        self, batchdata: Batch, device: str | torch.device | None = None, non_blocking: bool = False, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        batch = {**batchdata, "planes": batchdata["planes"].to(device, non_blocking=non_blocking).float().div_(255)}
        planes = (self.transform(batch) if self.transform else batch)["planes"]
        target = planes[:, 1:].clone()
        target[~batch["has_lung"], LUNG] = UNKNOWN
        return planes[:, :1].contiguous(), target
