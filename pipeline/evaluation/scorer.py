"""Gathers the scores of one bundle or tool, case by case."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from pipeline.bundle import Bundle
from pipeline.datalist import Item
from pipeline.errors import CovsegError
from pipeline.evaluation.evaluation import Evaluation
from pipeline.evaluation.metrics import LUNG_SCORES, Scores, count_case, lung_scores, with_ratios
from pipeline.evaluation.names import shown_names
from pipeline.evaluation.parameters import parameter_count
from pipeline.evaluation.summary import Case
from pipeline.inference.window import blanked, resize, showable, to_grey
from pipeline.model import LESION_LABEL, ModelSettings
from pipeline.scans import Scan

_EXAMPLES, _EXAMPLE_SIDE = 6, 256


class Scorer:
    """Takes each item's class map in turn. Which cases become examples depends on the datalist alone."""

    def __init__(self, model: ModelSettings, items: Sequence[Item], split: str) -> None:
        if labelled := next((item for item in items if item.model_labelled), None):
            raise CovsegError(f"{labelled.image}: is model-labelled, so it is no reference; score another split")
        self._model, self._split = model, split
        self._names = shown_names(items)
        self._sizes = Counter(item.source for item in items)
        self._seen: Counter[str] = Counter()
        self._shown: Counter[str] = Counter()
        self._cases: list[Case] = []
        self._examples: list[np.ndarray] = []
        self._slices = self._seconds = 0.0
        self._refused = 0

    def add(
        self, item: Item, scan: Scan, class_map: np.ndarray, seconds: float = 0, refused: str | None = None
    ) -> None:
        """A row for the lesion and one for each further class, as far as the item has a reference for them.

        `refused` is the reason why there is no result.
        """
        grid, model = scan.grid, self._model.for_grid(scan.grid)
        references = item.references(scan, model)
        scores: dict[str, Scores] = {}
        if "lesion" in references:
            scores["lesion"] = self._lesion_scores(item, scan, model.as_mask(class_map), references)
        for own in model.further_classes:
            if own.name in references:
                scores[own.name] = count_case(class_map == model.labels[own.name], references[own.name], grid)
        for name, found in scores.items():
            rounded = {key: round(value, 5) if value else value for key, value in found.items()}
            self._cases.append({**self._names[item], **rounded, "class": name, "refused": refused})
        self._slices, self._seconds = self._slices + grid.slices_shape[0], self._seconds + seconds
        self._refused += bool(refused and scores)

    def _lesion_scores(self, item: Item, scan: Scan, labels: np.ndarray, references: dict[str, np.ndarray]) -> Scores:
        """Each volume is let go as soon as it has served, since HD95 needs room for several."""
        lesion, lung = references.pop("lesion"), references.pop("lung", None)
        of_lungs = lung_scores(labels, lesion, lung, scan.grid) if self._model.finds_lungs else {}
        self._add_example(item, scan, labels, lesion)
        del lung
        labels = labels == LESION_LABEL
        return count_case(labels, lesion, scan.grid) | of_lungs

    def _add_example(self, item: Item, scan: Scan, labels: np.ndarray, lesion: np.ndarray) -> None:
        grid = scan.grid
        due = self._seen[item.source] / self._sizes[item.source] * max(1, _EXAMPLES // len(self._sizes))
        self._seen[item.source] += 1
        if lesion.any() and self._shown[item.source] <= due:
            self._shown[item.source] += 1
            at = grid.to_slices(lesion).sum(axis=(1, 2)).argmax()
            grey = to_grey(scan.slices[at], scan.intensity, self._model.window)
            grey = blanked(grey, showable(scan, grid.to_slices(labels)))
            marks = (
                own * np.uint8(255) for own in (grid.to_slices(lesion)[at], grid.to_slices(labels)[at] == LESION_LABEL)
            )
            self._examples.append(np.stack([resize(plane, _EXAMPLE_SIDE, _EXAMPLE_SIDE) for plane in (grey, *marks)]))

    def of_bundle(self, bundle: Bundle) -> Evaluation:
        about = {
            "bundle": bundle.name,
            "hash": bundle.hash,
            "network": self._model.network,
            "size": self._model.size,
            "parameters": parameter_count(bundle.weights),
            "frames_per_second": round(self._slices / self._seconds, 1),
        }
        return self.finish(about, {"lesion", *self._model.labels})

    def finish(self, about: dict[str, Any], classes: Collection[str]) -> Evaluation:
        """Only `classes` are scored: a tool that marks no lungs has not missed them."""
        unknown = {} if "lung" in classes else dict.fromkeys(LUNG_SCORES)
        if not (cases := [case | unknown for case in self._cases if case["class"] in classes]):
            raise CovsegError(f"{about['bundle']}: has no class that the split has masks for; use another datalist")
        about = about | {"split": self._split, "refused": self._refused or None}
        return Evaluation(about, with_ratios(cases), np.stack(self._examples) if self._examples else None)
