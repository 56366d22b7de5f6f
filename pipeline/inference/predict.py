"""A scan's slices through a network."""

from collections.abc import Callable, Sequence

import numpy as np

from pipeline.inference.cleanup import TISSUE, belonging_to_lungs, enclosed, without_doubtful_islands
from pipeline.inference.crop import lung_box
from pipeline.inference.limits import lower_doubtful_marks, lower_implausible_marks
from pipeline.inference.prediction import Prediction, marked_as, taken_by
from pipeline.inference.runtime import Network
from pipeline.inference.window import resize, slab_grey, to_grey
from pipeline.model import ModelSettings
from pipeline.progress import Bar
from pipeline.scans.scan import Box, Grid, Scan
from pipeline.threads import in_threads

_SCOUT_SLICES = 24
_LEAST_LUNG_MM2 = 2000  # in the fullest slice of a volume; sinuses and bowel loops stay below it
_LEAST_LUNG_SHARE = 0.005  # of a single image


def predict(
    scan: Scan,
    settings: ModelSettings,
    network: Network,
    *,
    windowed: Sequence[np.ndarray] = (),
    progress: bool = False,
) -> Prediction:
    """Find the lungs in a few whole slices, if the bundle crops; then run every slice that can hold lung.

    `windowed` has the 8-bit (slice, row, column) values in each window, where a config's transforms have made them.
    """
    grid, slices = scan.grid, scan.slices
    slab = settings.slab(grid.slice_step)
    # From here on, a slice is one slab of the scan's own.
    count, spacing, (height, width) = -(-len(slices) // slab), slab * grid.slice_step, slices.shape[1:]

    def run(indices: Sequence[int], box: Box, *, progress: bool = False) -> np.ndarray:
        left, top, right, bottom = box
        crop = np.s_[top:bottom, left:right]

        def planes(index: int) -> list[np.ndarray]:
            greys = [own[index * slab][crop] for own in windowed] or slab_grey(
                slices[index * slab : (index + 1) * slab, top:bottom, left:right], scan.intensity, settings.windows
            )
            return [resize(grey, settings.size, settings.size) for grey in greys]

        contexts = [settings.context(index, count, spacing) for index in indices]
        needed = sorted({index for context in contexts for index in context})
        shown = dict(zip(needed, in_threads(planes, needed), strict=True))

        def stacked(place: int) -> np.ndarray:
            return np.stack([plane for index in contexts[place] for plane in shown[index]])

        probabilities = _in_batches(network, stacked, len(indices), progress)
        if settings.mirrors_lone_slices and not grid.is_volume:
            mirrored = network(stacked(0)[None, ..., ::-1].copy())[..., ::-1]
            probabilities = ((probabilities.astype(np.uint16) + mirrored + 1) // 2).astype(np.uint8)
        if grid.is_volume and settings.finds_lungs and settings.checks_content:
            _drop_open_air(probabilities, [shown[index][0] for index in indices], settings)
        return _cleaned(probabilities, settings)

    box, wanted = scan.content or (0, 0, width, height), range(count)
    if settings.crop_to_lungs and settings.finds_lungs:
        scouts = np.unique(np.linspace(0, count - 1, _SCOUT_SLICES).round().astype(int)).tolist()
        chest = marked_as(run(scouts, box), settings, "lung", "lesion", "other")
        x, y, x_end, y_end = box
        left, top, right, bottom = lung_box(chest, x_end - x, y_end - y)
        box = x + left, y + top, x + right, y + bottom
        if found := np.flatnonzero(chest.any(axis=(1, 2))).tolist():
            wanted = range(scouts[max(found[0] - 1, 0)], scouts[min(found[-1] + 1, len(scouts) - 1)] + 1)
    seen = run(wanted, box, progress=progress and count > 1)
    lower_doubtful_marks(seen, settings)
    probabilities = np.zeros((count, *seen.shape[1:]), np.uint8)
    if not settings.finds_lungs or _shows_lungs(marked_as(seen, settings, "lung", "lesion"), box, grid):
        probabilities[wanted.start : wanted.stop] = seen
    lower_implausible_marks(probabilities, settings, scan, box)
    return Prediction(_of_reported_classes(probabilities, settings, grid), box, grid, settings.for_grid(grid))


def _of_reported_classes(probabilities: np.ndarray, settings: ModelSettings, grid: Grid) -> np.ndarray:
    """Where a class that is left out was found, there is still neither lung nor lesion."""
    reported = settings.for_grid(grid).classes
    if left_out := [channel for channel, own in enumerate(settings.classes) if own not in reported]:
        return np.delete(probabilities * ~taken_by(left_out, probabilities, settings)[:, None], left_out, axis=1)
    return probabilities


def _in_batches(network: Network, stacked: Callable[[int], np.ndarray], count: int, progress: bool) -> np.ndarray:
    batches = [range(start, min(start + network.batch_size, count)) for start in range(0, count, network.batch_size)]
    with Bar(total=count, unit="slice", is_wanted=progress) as bar:

        def run(batch: range) -> np.ndarray:
            probabilities = network(np.stack([stacked(place) for place in batch]))
            bar.update(len(batch))
            return probabilities

        return np.concatenate(in_threads(run, batches, network.threads))


def _drop_open_air(probabilities: np.ndarray, greys: Sequence[np.ndarray], settings: ModelSettings) -> None:
    """Where marks run off the edge of the view, zero those with no tissue around them, as between raised arms."""
    tissue = to_grey(np.array([TISSUE]), "hounsfield", settings.window)[0]
    marked = marked_as(probabilities, settings, "lung", "lesion")
    at_the_edge = marked[:, [0, -1]].any(axis=(1, 2)) | marked[:, :, [0, -1]].any(axis=(1, 2))
    for index in np.flatnonzero(at_the_edge).tolist():
        probabilities[index] *= ~marked[index] | enclosed(marked[index], greys[index] > tissue)


def _cleaned(probabilities: np.ndarray, settings: ModelSettings) -> np.ndarray:
    """Zero the marks of lung and lesion that do not belong to the lungs, in place."""
    if not settings.finds_lungs:
        probabilities[:, settings.channels("lung")] = 0
        return probabilities
    marked = marked_as(probabilities, settings, "lung", "lesion")
    sure = without_doubtful_islands(probabilities, marked) if len(marked) > 1 else marked
    stray = marked & ~belonging_to_lungs(sure & marked_as(probabilities, settings, "lung"), sure)
    for channel in set(range(probabilities.shape[1])) - set(settings.channels("other")):
        probabilities[:, channel] *= ~stray
    return probabilities


def _shows_lungs(marked: np.ndarray, box: Box, grid: Grid) -> bool:
    left, top, right, bottom = box
    pixels = max(map(np.count_nonzero, marked)) / marked[0].size * (right - left) * (bottom - top)
    if grid.is_volume and grid.in_millimetres:
        return bool(pixels * np.prod(grid.slice_spacing[1:]) >= _LEAST_LUNG_MM2)
    return bool(pixels >= _LEAST_LUNG_SHARE * np.prod(grid.slices_shape[1:]))
