"""Let nnU-Net v2 plan a 2D network for a scan, and save it untrained: nnunet_model.py SCAN.nii.gz FOLDER

Run with the Python of nnU-Net's own environment. The weights are random, which does not change the time.
"""

import json
import os
import shutil
import sys
from pathlib import Path


def main(scan: Path, folder: Path) -> None:
    os.environ.update({f"nnUNet_{part}": str(folder / part) for part in ("raw", "preprocessed", "results")})
    import SimpleITK
    import torch
    from nnunetv2.experiment_planning.plan_and_preprocess_api import extract_fingerprints, plan_experiments
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

    raw, model = folder / "raw/Dataset001_Chest", folder / "model"
    for part in (raw / "imagesTr", raw / "labelsTr", model / "fold_0"):
        part.mkdir(parents=True)
    shutil.copy(scan, raw / "imagesTr/chest_0000.nii.gz")
    SimpleITK.WriteImage(SimpleITK.ReadImage(scan) > -500, raw / "labelsTr/chest.nii.gz")
    labels = {"background": 0, "lung": 1, "lesion": 2}
    dataset = {"channel_names": {"0": "CT"}, "labels": labels, "numTraining": 1, "file_ending": ".nii.gz"}
    for place in (raw, model):
        (place / "dataset.json").write_text(json.dumps(dataset))
    extract_fingerprints([1], num_processes=1, check_dataset_integrity=False, verbose=False)
    plan_experiments([1])
    plans = shutil.copy(folder / "preprocessed" / raw.name / "nnUNetPlans.json", model / "plans.json")
    planned = json.loads(Path(plans).read_text())["configurations"]["2d"]["architecture"]
    network = get_network_from_plans(
        planned["network_class_name"],
        planned["arch_kwargs"],
        planned["_kw_requires_import"],
        1,
        len(labels),
        deep_supervision=False,
    )
    checkpoint = {
        "network_weights": network.state_dict(),
        "trainer_name": "nnUNetTrainer",
        "init_args": {"configuration": "2d"},
        "inference_allowed_mirroring_axes": None,
    }
    torch.save(checkpoint, model / "fold_0/checkpoint_final.pth")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
