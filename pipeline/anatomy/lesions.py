"""The lesions themselves: how many, how large, how dense and where."""

from typing import Any

import numpy as np

from pipeline.anatomy.amounts import Amounts, percent, rounded
from pipeline.anatomy.lobes import LOBES
from pipeline.anatomy.runs import Runs
from pipeline.anatomy.sides import SIDES
from pipeline.scans import Scan

CONSOLIDATION_HU = -300
SMALLEST_ML = 0.05
_SMALLEST_SHARE = 0.001  # of the lung, where there are no millilitres
FIELDS = (
    "lesion_count",
    "largest_lesion_ml",
    "largest_lesion_percent",
    "mean_lesion_hu",
    "ground_glass_ml",
    "consolidation_ml",
    "consolidation_percent",
)


def describe_lesions(scan: Scan, runs: Runs, amounts: Amounts, lung: float) -> tuple[dict[str, Any], np.ndarray]:
    """Of the runs of all lesion: their measurements, and which of them are in a counted lesion rather than a speck."""
    parts = runs.parts()
    sizes = runs.total(parts, 1).round(9)
    is_counted = sizes[parts] >= (SMALLEST_ML if amounts.in_millilitres else _SMALLEST_SHARE * lung)
    numbers = np.argsort(np.argsort(-sizes, kind="stable"))[parts]  # from 0 for the largest
    found: dict[str, Any] = dict.fromkeys(FIELDS)
    densities = None
    if scan.intensity == "hounsfield":
        values, firsts = runs.values(scan.slices), runs.length.cumsum() - runs.length
        densities = np.add.reduceat(values, firsts, dtype=float) / runs.length
        dense_share = np.add.reduceat(values >= CONSOLIDATION_HU, firsts, dtype=np.int32) / runs.length
        whole, dense = runs.amount.sum(), (runs.amount * dense_share).sum()
        found |= {
            "mean_lesion_hu": rounded(np.average(densities, weights=runs.amount), 1) if whole else None,
            "ground_glass_ml": amounts.millilitres(max(0, whole - dense)),
            "consolidation_ml": amounts.millilitres(dense),
            "consolidation_percent": percent(dense, whole),
        }
    listed = _listed(
        runs[is_counted], numbers[is_counted], None if densities is None else densities[is_counted], amounts, lung
    )
    found |= {
        "lesion_count": len(listed),
        "largest_lesion_ml": amounts.millilitres(sizes.max()),
        "largest_lesion_percent": percent(sizes.max(), lung),
        "lesions": listed,
    }
    return found, is_counted


def _listed(
    runs: Runs, numbers: np.ndarray, densities: np.ndarray | None, amounts: Amounts, lung: float
) -> list[dict[str, Any]]:
    """A lesion that crosses a border belongs to the side, and to the lobe, that has the most of it."""
    listed, order = [], np.argsort(numbers, kind="stable")
    for at in np.split(order, np.bincount(numbers).cumsum())[:-1]:
        own = runs[at]
        size, lobe = own.amount.sum(), own.total(own.lobe, 0).argmax()
        listed.append(
            {
                "side": SIDES[own.total(own.is_left, 0).argmax()],
                "lobe": LOBES[lobe - 1] if lobe else None,
                "ml": amounts.millilitres(size),
                "percent": percent(size, lung),
                "mean_hu": None if densities is None else rounded((densities[at] * own.amount).sum() / size, 1),
                "centre": _centre(own),
                "slices": own.slice[[0, -1]].tolist(),
            }
        )
    return listed


def _centre(lesion: Runs) -> list[int]:
    """The middle of a long and central run on its largest slice. The centre of mass can lie outside a crescent."""
    areas = np.bincount(lesion.slice, lesion.length)
    largest = np.flatnonzero(areas == areas.max())
    index = int(largest[len(largest) // 2])
    row, start, length = (own[lesion.slice == index] for own in (lesion.row, lesion.start, lesion.length))
    middle = start + length // 2
    away = np.hypot(*(at - (at * length).sum() / length.sum() for at in (row, middle)))
    best = np.argmax(length - away)
    return [index, int(row[best]), int(middle[best])]
