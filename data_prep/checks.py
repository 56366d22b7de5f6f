"""Open every image and mask before any training does."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from data_prep.leaks import signature
from pipeline.datalist import Item
from pipeline.errors import CovsegError
from pipeline.progress import Bar
from pipeline.scans.masks import read_labels
from pipeline.threads import core_count

Held = dict[Path, set[int]]  # the values in each mask file


def checked_signatures(items: Sequence[Item]) -> np.ndarray:
    """Each image's signature for the leak search, or one error that lists every offender."""
    with ThreadPoolExecutor(min(4, core_count())) as pool:
        outcomes = list(Bar(pool.map(_check, items), desc="Checking", total=len(items)))
    if problems := [outcome for outcome in outcomes if isinstance(outcome, str)]:
        raise CovsegError("\n".join([f"{len(problems)} of {len(items)} items cannot be used:", *problems]))
    checked = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    _check_declared_values(items, [held for _, held in checked])
    return np.stack([own for own, _ in checked])


def _check(item: Item) -> tuple[np.ndarray, Held] | str:
    if missing := [f"{path}: is missing; correct its path" for path in item.files if not path.exists()]:
        return "\n".join(missing)
    try:
        scan = item.read_scan(item.modality)
        item.read_masks(scan)
        paths = {path for _, path, _ in _declared(item)}
        held = {path: set(np.unique(read_labels(path, scan)).tolist()) for path in paths}
    except CovsegError as error:
        return str(error)
    return signature(scan), held


def _declared(item: Item) -> list[tuple[str, Path, tuple[int, ...]]]:
    """The values that a user named. An adapter's come with all that its data set may hold, and a model's are right."""
    is_users = not (item.known_values or item.model_labelled)
    return [(mask.name, mask.path, mask.values) for mask in item.masks if mask.values and is_users]


def _check_declared_values(items: Sequence[Item], held: Sequence[Held]) -> None:
    """A value that no mask holds is a mistake that would silently make its class empty."""
    found: dict[tuple[str, int, str], set[int]] = defaultdict(set)
    example: dict[tuple[str, int, str], Path] = {}
    for item, own in zip(items, held, strict=True):
        for name, path, declared in _declared(item):
            for value in declared:
                found[name, value, item.source] |= own[path]
                example.setdefault((name, value, item.source), path)
    anywhere = {(name, value) for (name, value, _), values in found.items() if value in values}
    for (name, value, source), values in found.items():
        # A source of healthy cases may lack it, as long as its masks hold nothing that goes unexplained.
        explained = {0, *(other for _, other, own in found if own == source)}
        if value not in values and ((name, value) not in anywhere or values - explained):
            raise CovsegError(
                f"{example[name, value, source]}: neither it nor any other mask of '{source}' holds the {name} value "
                f"{value}; they hold {', '.join(map(str, sorted(values)[:12]))}. Correct '{name}_values'"
            )
