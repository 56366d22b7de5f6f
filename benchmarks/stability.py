"""How far involvement moves when a CT gets worse: python -m benchmarks.stability SCAN"""

import sys

import numpy as np
from scipy import ndimage

from pipeline import segment
from pipeline.scans import read_scan

if __name__ == "__main__":
    scan = read_scan(sys.argv[1])
    voxels, affine = scan.voxels.clip(-1024).astype(np.float32), scan.grid.affine
    pairs = voxels[..., : voxels.shape[2] // 2 * 2].reshape(*voxels.shape[:2], -1, 2)
    variants = {
        "as it is": (voxels, affine),
        "noise of 50 HU": (voxels + 50 * np.random.default_rng(0).standard_normal(voxels.shape, np.float32), affine),
        "blur of 1.5 pixels": (ndimage.gaussian_filter(voxels, (1.5, 1.5, 0)), affine),
        "slices twice as thick": (pairs.mean(axis=-1), affine @ np.diag([1, 1, 2, 1])),
    }
    shares = {name: segment(*variant).measurements["involvement_percent"] for name, variant in variants.items()}
    for name, share in shares.items():
        print(f"{name}: {share:.2f}% ({share / shares['as it is'] - 1:+.1%})")
