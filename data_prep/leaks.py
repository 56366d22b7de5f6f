"""Patients and images that sit in two splits."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from data_prep.splits import Candidate
from pipeline.inference.window import resize, to_grey
from pipeline.scans import Scan

_SIDE = 40
# Correlations of two signatures. On COVID-QU-Ex, recropped and relabelled copies reach down to 0.62.
# CT slices of different people share more, such as the outline of the body and the table.
_COPY = 0.99
_NEAR_COPY = {"xray": 0.62, "ct": 0.95}
_BLOCK = 2048


def signature(scan: Scan) -> np.ndarray:
    """A unit vector of the middle slice's fine structure, which outlasts resizing, compression and contrast.

    Plain thumbnails will not do, since at that size all chests look alike.
    """
    grey = to_grey(scan.slices[len(scan.slices) // 2], scan.intensity, None)
    small = resize(grey, _SIDE, _SIDE).astype(np.float32)
    detail = np.tanh((small - ndimage.gaussian_filter(small, 1.0)) / 2)[2:-2, 2:-2].ravel()
    return detail / max(float(np.linalg.norm(detail)), 1e-3)


def find_leaks(candidates: Sequence[Candidate], signatures: np.ndarray) -> dict[int, str]:
    """The positions to leave out, each with its reason.

    A test item always stays. Otherwise the source that was named first wins, and within one source
    validation wins over training. An image that two sources share is kept once.
    """
    order = {source: place for place, source in enumerate(dict.fromkeys(item.source for item, _ in candidates))}
    claims = [(split == "test", -order[item.source], split == "validation") for item, split in candidates]
    leaks: dict[int, str] = {}

    def leave_out(loser: int, winner: int, relation: str) -> None:
        if candidates[loser].split != "test" and claims[loser] < claims[winner]:
            leaks.setdefault(loser, f"{_described(candidates[loser])}: {relation} {_described(candidates[winner])}")

    for first, second in _similar_pairs(signatures, [_NEAR_COPY[item.modality] for item, _ in candidates]):
        leave_out(first, second, "the same image as")
    strongest: dict[tuple[str, str], int] = {}
    for position in sorted(range(len(candidates)), key=claims.__getitem__):
        strongest[candidates[position].item.source, candidates[position].item.patient] = position
    for position, (item, _) in enumerate(candidates):
        leave_out(position, strongest[item.source, item.patient], "the same patient as")
    return leaks


def _described(candidate: Candidate) -> str:
    item = candidate.item
    return f"{item.source} {item.image.name} ({candidate.split}, patient {item.patient})"


def _similar_pairs(signatures: np.ndarray, near: Sequence[float]) -> Iterator[tuple[int, int]]:
    """Copies, and near copies that stay alike once what all the images share is taken away."""
    own = signatures - signatures.mean(axis=0)
    own /= np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-3)
    for start in range(0, len(signatures), _BLOCK):
        likeness = signatures[start : start + _BLOCK] @ signatures.T
        for row, column in np.argwhere(likeness > np.array(near)).tolist():
            if likeness[row, column] > _COPY or own[start + row] @ own[column] > near[column]:
                yield start + row, column
