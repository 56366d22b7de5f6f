"""Open every image and mask before any training does."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from tqdm import tqdm

from data_prep.leaks import signature
from pipeline.datalist import Item
from pipeline.errors import CovsegError
from pipeline.threads import core_count


def checked_signatures(items: Sequence[Item]) -> np.ndarray:
    """Each image's signature for the leak search, or one error that lists every offender."""
    with ThreadPoolExecutor(min(4, core_count())) as pool:
        outcomes = list(tqdm(pool.map(_check, items), "Checking", len(items), disable=None, leave=False))
    if problems := [outcome for outcome in outcomes if isinstance(outcome, str)]:
        raise CovsegError("\n".join([f"{len(problems)} of {len(items)} items cannot be used:", *problems]))
    return np.stack(outcomes)


def _check(item: Item) -> np.ndarray | str:
    if missing := [f"{path}: is missing" for path in item.files if not path.exists()]:
        return "\n".join(missing)
    try:
        scan = item.read_scan(item.modality)
        if item.lesion_mask:
            item.read_masks(scan.grid)
    except CovsegError as error:
        return str(error)
    return signature(scan)
