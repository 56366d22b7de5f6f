"""The slices of a datalist, loaded once, served from a cache on disk, and augmented one at a time."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from monai.data import get_track_meta, set_track_meta
from monai.engines import PrepareBatch
from monai.transforms import Compose, Randomizable
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from pipeline.code_hash import READING, code_hash
from pipeline.components.loading import content_of, grid_of
from pipeline.datalist import UNSURE, Item, labelled_items
from pipeline.errors import CovsegError
from pipeline.inference.crop import lung_box
from pipeline.inference.window import resize
from pipeline.model import ModelSettings, OutputClass
from pipeline.progress import Bar
from pipeline.storage import cache_folder, joint_hash, replacing
from pipeline.training import ranks
from pipeline.training.cache_key import described, stamp

UNKNOWN = -1.0  # the label where nothing is known of a class
_WHOLE = 127  # a label of 1, in the cache
Transform = Callable[[dict[str, Any]], dict[str, Any]]


class SliceDataset(Dataset):
    """Every slice of a split, with the keys `image` (input, side, side) and `label` (class, side, side).

    Args:
        datalist, dataset_dir, split: the items; `dataset_dir` replaces the datalist's folder as the base of its paths.
        model: the bundle's declaration of its inputs and classes.
        preprocessing: loads and windows a whole scan. What it gives is cached, and nothing is read until it is needed.
        size: the side of the cached slices.
        augmentation: changes each slice as it is drawn. It also gets `focus`, the box around the lungs in shares of the
            side; `known`, whether the item has each class; and `draw_donor`, which gives a random slice with lesions.
    """

    def __init__(
        self,
        *,
        datalist: str | None,
        dataset_dir: str | None,
        split: str,
        model: ModelSettings,
        preprocessing: Transform,
        size: int,
        augmentation: Transform | None = None,
    ) -> None:
        self.datalist, self.split, self.dataset_dir = datalist, split, dataset_dir
        self.model, self.size = model, size
        self.preprocessing, self.augmentation = preprocessing, augmentation
        self._random = np.random.RandomState(0)
        classes = len(model.classes)
        self._record = np.dtype(
            [
                ("image", "f2", (max(1, len(model.windows)), size, size)),
                ("label", "i1", (classes, size, size)),
                ("known", "?", (classes,)),
                ("context", "i4", (2 * model.neighbours + 1,)),  # how far its neighbours' records lie from it
                ("focus", "f4", (4,)),
                ("source", "i8"),
                ("is_donor", "?"),  # it has lungs, and lesions in them
            ],
            align=True,
        )

    @cached_property
    def items(self) -> list[Item]:
        return labelled_items(self.datalist, self.split, self.dataset_dir, self.model.modality)

    @cached_property
    def source_names(self) -> list[str]:
        return sorted({item.source for item in self.items})

    @cached_property
    def _cache(self) -> Path:
        stamps = [(vars(item), [stamp(path) for path in item.files]) for item in self.items]
        declared = (
            self.model.windows,
            self.model.neighbour_mm,
            self.model.pitch_mm,
            [(own.name, own.role) for own in self.model.classes],
        )
        key = joint_hash([code_hash(READING), described(self.preprocessing), stamps, declared, self._record.descr])
        path = cache_folder() / "slices" / f"{key[:32]}.bin"
        with ranks.local_leader_first(), _locked(path):
            if not path.exists():
                workers = min(ranks.loader_workers(wanted=None, device=ranks.best_device()), len(self.items))
                parts: Any = DataLoader(self.items, None, num_workers=workers, collate_fn=self._bytes_of)  # type: ignore[arg-type]
                with replacing(path) as partial, partial.open("wb") as file:
                    for part in Bar(parts, desc=f"Caching {self.split}"):
                        if isinstance(part, CovsegError):
                            raise part
                        file.write(part)
        return path

    @cached_property
    def records(self) -> np.ndarray:
        return np.memmap(self._cache, self._record, mode="r")

    def __getstate__(self) -> dict[str, Any]:
        """A loader's worker maps the cache again, rather than being sent all of it."""
        return {name: value for name, value in vars(self).items() if name != "records"}

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int | tuple[int, int]) -> dict[str, Any]:
        """`index` may come with the seed for this draw, so that it is the same in whichever process it is made."""
        position, seed = index if isinstance(index, tuple) else (index, index)
        sample = self._sample(position)
        if self.augmentation is not None:
            self._random.seed(seed)
            _share_random_state(self.augmentation, self._random)
            was_tracking = get_track_meta()
            set_track_meta(False)  # nothing is inverted later, and the record of each step costs more than the step
            try:
                sample = self.augmentation(sample | {"draw_donor": self._draw_donor})
            finally:
                set_track_meta(was_tracking)
        if not isinstance(sample, dict):
            raise CovsegError("an augmentation gave several samples of one slice; set its num_samples to 1")
        return {
            name: torch.as_tensor(sample[name]).as_subclass(torch.Tensor)
            for name in ("image", "label", "known", "source")
        }

    def _sample(self, position: int) -> dict[str, Any]:
        record = self.records[position]
        image = np.concatenate([self.records[position + offset]["image"] for offset in record["context"]])
        sample = {name: torch.from_numpy(np.array(record[name])) for name in ("label", "known", "focus", "source")}
        return sample | {"image": torch.from_numpy(image).float(), "label": sample["label"] / _WHOLE}

    @cached_property
    def _donors(self) -> np.ndarray:
        return np.flatnonzero(self.records["is_donor"])

    def _draw_donor(self, random: np.random.RandomState) -> dict[str, Any] | None:
        return self._sample(random.choice(self._donors)) if len(self._donors) else None

    def _bytes_of(self, item: Any) -> bytes | CovsegError:
        """A refusal is handed back, since a loader's worker would bury its words in a traceback."""
        try:
            return self._slices_of(item).tobytes()
        except CovsegError as error:
            return error

    def _slices_of(self, item: Item) -> np.ndarray:
        image = self.preprocessing({"image": item.image})["image"]
        grid, model = grid_of(image), self.model
        count, spacing = grid.slices_shape[0], grid.slice_step
        records = np.zeros(count, self._record)
        left, top, right, bottom = content_of(image) or (0, 0, *grid.slices_shape[:0:-1])

        def slices_of(array: np.ndarray) -> np.ndarray:
            return grid.to_slices(array)[:, top:bottom, left:right]

        for window, channel in enumerate(image.as_tensor().numpy()):
            for index, pixels in enumerate(slices_of(channel)):
                planes = torch.from_numpy(pixels.astype(np.float32))[None, None]
                records["image"][index, window] = functional.interpolate(
                    planes, self.size, mode="bilinear", antialias=True
                )
        references = item.references(grid, model)
        for channel, own in enumerate(model.classes):
            if labels := _labels_of(own, references):
                records["known"][:, channel] = True
                for index, (marked, unknown) in enumerate(zip(*map(slices_of, labels), strict=True)):
                    share = resize(marked * np.uint8(_WHOLE), self.size, self.size).astype(np.int8)
                    is_unknown = resize(unknown * np.uint8(255), self.size, self.size) > 127
                    records["label"][index, channel] = np.where(is_unknown, -_WHOLE, share)
        chest = (records["label"].max(axis=1) > _WHOLE // 2) & ("lung" in references)
        records["focus"] = np.divide(lung_box(chest, self.size, self.size), self.size)
        lesions = (records["label"][:, model.channels("lesion")] > _WHOLE // 2).any(axis=(1, 2, 3))
        records["is_donor"] = lesions & ("lung" in references)
        records["context"] = [np.subtract(model.context(index, count, spacing), index) for index in range(count)]
        records["source"] = self.source_names.index(item.source)
        return records


class PrepareSlices(PrepareBatch):
    """Move a batch to the device as input and target, in which the classes that an item lacks are `UNKNOWN`."""

    def __call__(
        self, batchdata: Any, device: str | torch.device | None = None, non_blocking: bool = False, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        image, label, known = (
            batchdata[key].to(device, non_blocking=non_blocking) for key in ("image", "label", "known")
        )
        return image.float(), label.float().where(known[..., None, None], UNKNOWN)


def _locked(path: Path) -> FileLock:
    """Runs that start together fill a cache once."""
    return FileLock(path.with_suffix(".lock"))


def _labels_of(own: OutputClass, references: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
    """Where a class is, and where that is unknown. One that is neither lung nor lesion is at least not in those."""
    if own.name in references:
        marked = references[own.name]
        return marked, references[UNSURE] & ~marked if UNSURE in references and own.role != "other" else np.zeros_like(
            marked
        )
    inside = references.get("lung", references.get("lesion"))
    return (np.zeros_like(inside), ~inside) if own.role == "other" and inside is not None else None


def dataset_of(engine: Any) -> SliceDataset:
    return engine.data_loader.dataset


def _share_random_state(transform: Any, state: np.random.RandomState) -> None:
    """`Compose.set_random_state` would make a new state for each transform, which takes longer than most of them."""
    if isinstance(transform, Compose):
        transform.R = state
        for own in transform.transforms:
            _share_random_state(own, state)
    elif isinstance(transform, Randomizable):
        transform.set_random_state(state=state)
