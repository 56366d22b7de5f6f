"""A CT bundle on scans from other hospitals: python -m benchmarks.hospitals FOLDER BUNDLE [--mosmed]

FOLDER is laid out as the card of ct_lesion says. Only the patients that its hospitals.csv holds out are scored.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from pipeline import CovsegError, Segmentation, segment
from pipeline.anatomy.lesions import SMALLEST_ML
from pipeline.datalist import Item, Mask
from pipeline.inference.cleanup import TISSUE, enclosed
from pipeline.scans.masks import read_labels

_BESIDE_A_NODULE_MM = 3


def millilitres(result: Segmentation, mask: np.ndarray) -> float:
    return float(np.sum(mask.sum(axis=(0, 1)) * result.scan.grid.voxel_millilitres()))


def effusions(folder: Path, bundle: str) -> None:
    for name in ("LUNG1-001", "LUNG1-016"):
        result = segment(folder / "lung1" / name, bundle=bundle)
        effusion = read_labels(next(folder.glob(f"lung1-effusions/{name}*")), result.scan.grid) > 0
        found, lung = result.classes.get("effusion", np.zeros_like(effusion)), result.labels > 0
        body = np.stack([enclosed(*planes) for planes in zip(lung.T, result.scan.voxels.T > TISSUE, strict=True)]).T
        print(
            f"{name}: {millilitres(result, lung & ~body & (result.scan.voxels < -900)):.0f} mL of air counted as lung; "
            f"{np.mean(result.labels[effusion] == 2):.0%} of the effusion marked as lesion; "
            f"effusion Dice {2 * (found & effusion).sum() / (found.sum() + effusion.sum()):.2f}"
        )


def clear_lungs(folder: Path, bundle: str) -> None:
    result = segment(folder / "lidc/LIDC-IDRI-0001", bundle=bundle)
    grid, lesion = result.scan.grid, result.labels == 2
    nodules = read_labels(folder / "lidc-nodules/0001.nii.gz", grid) > 0
    reach = [2 * round(_BESIDE_A_NODULE_MM / step) + 1 for step in grid.slice_spacing[::-1]]
    parts, _ = ndimage.label(lesion, np.ones((3, 3, 3)))
    sizes = np.bincount(parts[lesion]) * np.prod(grid.slice_spacing) / 1000
    others = np.setdiff1d(parts[lesion], parts[nodules])
    false = np.count_nonzero(sizes[others] >= SMALLEST_ML)
    off = millilitres(result, lesion & ~ndimage.maximum_filter(nodules, reach))
    hit = lesion[nodules].mean()
    print(f"LIDC-IDRI-0001: {off:.1f} mL off the nodules, in {false} false lesions; {hit:.0%} of the nodules marked")
    solid_left_lung(result, bundle)


def solid_left_lung(clear: Segmentation, bundle: str) -> None:
    voxels, grid = clear.scan.voxels.copy(), clear.scan.grid
    left = clear.labels > 0
    left[: int(np.argwhere(left.any(axis=(1, 2)))[[0, -1]].mean())] = False
    painted = ndimage.binary_dilation(left, np.ones((3, 3, 1)))
    voxels[painted] = np.random.default_rng(0).normal(35, 15, painted.sum())
    share = segment(voxels, grid.affine, bundle=bundle).measurements["involvement_percent"]
    expected = 100 * (left | (clear.labels == 2)).sum() / (clear.labels > 0).sum()
    print(f"With its left lung painted solid: {share:.0f}%, for {expected:.0f}")


def one_study(folder: Path, bundle: str) -> None:
    for series in sorted(folder.glob("ricord-361/[36]*")):
        found = segment(series, bundle=bundle).measurements
        print(f"{series.name}: {found['involvement_percent']:.1f}% of {found['lung_ml']:.0f} mL")


def mosmed(folder: Path, bundle: str) -> None:
    def lesion(image: Path) -> np.ndarray:
        try:
            return segment(image, modality="ct", bundle=bundle).mask == 2
        except CovsegError:
            return np.zeros((512, 512, 1), bool)

    counts = np.zeros(2)
    for row in (folder / "mosmed/index.csv").read_text().splitlines()[1:]:
        image, mask = (folder / "mosmed" / cell for cell in row.split(",")[:2])
        item = Item(image=image, modality="ct", source="mosmed", patient=image.stem, masks=(Mask("lesion", mask),))
        found, wanted = lesion(image), item.read_masks(item.read_scan("ct").grid)["lesion"]
        counts += 2 * (found & wanted).sum(), found.sum() + wanted.sum()
    marked = [lesion(image).any() for image in folder.glob("mosmed/grades/0/*.png")]
    print(f"MosMed: pooled Dice {counts[0] / counts[1]:.3f}; {sum(marked)} of {len(marked)} normal slices marked")


if __name__ == "__main__":
    for part in (mosmed,) if "--mosmed" in sys.argv else (effusions, clear_lungs, one_study):
        part(Path(sys.argv[1]), sys.argv[2])
