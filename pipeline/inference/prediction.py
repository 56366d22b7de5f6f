"""A network's probabilities, and their way back onto the scan's grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.inference.window import resize
from pipeline.model import ModelSettings, OutputClass, Role
from pipeline.scans.scan import Box, Grid
from pipeline.threads import in_threads


@dataclass(frozen=True)
class Prediction:
    """8-bit probabilities as (slice, channel, size, size), which cover `box` of each slice of `grid`.

    Where the model averages thin slices, there is one for each slab, and a slice's are interpolated.
    """

    probabilities: np.ndarray
    box: Box
    grid: Grid
    settings: ModelSettings

    def class_map(self) -> np.ndarray:
        """On the scan's grid, with the values of `settings.labels`. Thresholds apply after resizing.

        Any other class goes before healthy lung, and among the others the most probable wins.
        """
        settings = self.settings

        def label(maps: np.ndarray, out: np.ndarray) -> None:
            best = None
            for channel in settings.channels("lung") + settings.channels("lesion", "other"):
                own = settings.classes[channel]
                if maps[channel].max() > level(own):
                    probability = self._resized(maps[channel])
                    found = probability > (level(own) if best is None else np.maximum(best, level(own)))
                    out[found] = settings.labels[own.name]
                    if own.role != "lung":
                        best = probability * found if best is None else np.where(found, probability, best)

        return self._on_grid(label)

    def labels(self) -> np.ndarray:
        """On the scan's grid: 0 background, 1 healthy lung, 2 lesion."""
        return self.settings.as_mask(self.class_map())

    def lesion_probability(self) -> np.ndarray:
        """On the scan's grid, from 0 to 255: that of the most probable lesion class."""
        channels = self.settings.channels("lesion")
        return self._on_grid(lambda maps, out: np.copyto(out, np.max([self._resized(maps[at]) for at in channels], 0)))

    def disagreement(self) -> np.ndarray | None:
        """Likewise, an ensemble's; None for a single network."""
        if self.probabilities.shape[1] == len(self.settings.classes):
            return None
        return self._on_grid(lambda maps, out: np.copyto(out, self._resized(maps[-1])))

    def _resized(self, probability: np.ndarray) -> np.ndarray:
        left, top, right, bottom = self.box
        return resize(probability, right - left, bottom - top)

    def _on_grid(self, fill: Callable[[np.ndarray, np.ndarray], None]) -> np.ndarray:
        left, top, right, bottom = self.box
        slices = np.zeros(self.grid.slices_shape, np.uint8)
        slab, is_marked = self.settings.slab(self.grid.slice_step), self.probabilities.max(axis=(1, 2, 3))

        def of_slice(index: int) -> None:
            place = min(max((index + 0.5) / slab - 0.5, 0), len(is_marked) - 1)
            below, share = int(place), place % 1
            if is_marked[below : below + 1 + (share > 0)].any():
                maps = self.probabilities[below]
                if share:
                    mixed = maps * np.float32(1 - share) + self.probabilities[below + 1] * np.float32(share)
                    maps = (mixed + 0.5).astype(np.uint8)
                fill(maps, slices[index, top:bottom, left:right])

        in_threads(of_slice, range(len(slices)))
        return self.grid.from_slices(slices)


def level(own: OutputClass) -> int:
    """The highest 8-bit probability that is still below a class's threshold."""
    return int(own.threshold * 255)


def marked_as(probabilities: np.ndarray, settings: ModelSettings, *roles: Role, shift: float = 0) -> np.ndarray:
    """Where any class of these roles passes its threshold, moved by `shift`, as (slice, size, size)."""
    found = np.zeros((len(probabilities), *probabilities.shape[2:]), bool)
    for channel in settings.channels(*roles):
        found |= probabilities[:, channel] > min(max(level(settings.classes[channel]) + round(255 * shift), 0), 255)
    return found


def taken_by(channels: Sequence[int], probabilities: np.ndarray, settings: ModelSettings) -> np.ndarray:
    """Where one of these classes, such as effusion, is found and is more probable than any lesion that is found."""
    found = np.zeros((len(probabilities), *probabilities.shape[2:]), bool)
    for channel in channels:
        found |= probabilities[:, channel] > level(settings.classes[channel])
    if found.any():
        own, lesion = (probabilities[:, among].max(axis=1) for among in (channels, settings.channels("lesion")))
        found &= (own > lesion) | ~marked_as(probabilities, settings, "lesion")
    return found
