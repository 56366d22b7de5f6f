import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import layouts
import pytest
import torch
from filelock import FileLock
from support import TINY, bundle_arguments, config, contents, covseg, dice, load_json, rows, run, run_config

import pipeline
from pipeline.bundle import METADATA, SHIPPED, WEIGHTS
from pipeline.datalist import load_datalist, save_datalist
from pipeline.errors import CovsegError

TRAIN = config("ct_lesion", "train")


def train(datalist, output, config_file=TRAIN, **overrides):
    run_config("training", config_file, **{**TINY, "datalist": datalist, "output_dir": output, **overrides})
    return rows(output / "history.csv") if (output / "history.csv").exists() else None


@pytest.fixture(scope="module")
def learned(phantom_datalist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("learned")
    settings = TINY | {"max_epochs": 3, "epoch_size": 400, "patch": 1.0, "learning_rate": 0.01, "validation_size": 48}
    arguments = bundle_arguments("training", TRAIN, datalist=phantom_datalist, output_dir="run", **settings)
    return folder / "run", run(sys.executable, *arguments, cwd=folder)


def test_the_network_learns_and_the_run_is_a_bundle(learned, phantom, phantom_file):
    folder, done = learned
    history = rows(folder / "history.csv")
    assert float(history[-1]["training_loss"]) < 0.6 * float(history[0]["training_loss"])
    labels = pipeline.segment(phantom_file, bundle=folder).labels
    assert dice(labels > 0, phantom.labels > 0) > 0.85 and dice(labels == 2, phantom.labels == 2) > 0.4
    assert "max_epochs: 3" in done.stdout and "Epoch 3/3" in done.stdout
    assert (folder / "curves.png").exists() and any(folder.glob("tensorboard/events.*"))
    assert load_json(folder / METADATA)["covseg"]["size"] == 64


def test_training_runs_without_simpleitk_pydicom_or_onnx(phantom_datalist, tmp_path):
    absent = ["SimpleITK", "pydicom", "onnxruntime", "onnx", "imagecodecs", "highdicom", "isal", "monai.deploy"]
    script = f"import runpy, sys; sys.modules.update(dict.fromkeys({absent}))\n"
    script += "runpy.run_module('monai.bundle', run_name='__main__')"
    settings = TINY | {"max_epochs": 1, "datalist": phantom_datalist, "output_dir": tmp_path}
    run(sys.executable, "-c", script, *bundle_arguments("training", TRAIN, **settings)[2:])
    assert (tmp_path / WEIGHTS).exists()


def test_a_moved_run_still_uses_its_own_weights(learned, phantom_datalist, tmp_path):
    moved = shutil.copytree(learned[0], tmp_path / "moved")
    run_config("run", str(moved / "configs/evaluate.json"), datalist=phantom_datalist, output_dir=tmp_path / "scores")
    scores = load_json(tmp_path / "scores/summary.json")
    assert scores["about"]["bundle"] == "moved" and scores["sources"]["phantom"]["pooled_dice"] > 0.3


def test_extending_a_run_gives_what_one_run_gives(phantom_datalist, tmp_path):
    train(phantom_datalist, tmp_path / "whole", schedule="constant", max_epochs=3)
    train(phantom_datalist, tmp_path / "parts", schedule="constant", max_epochs=1)
    cache = contents(pipeline.storage.cache_folder() / "slices")
    assert len(train(phantom_datalist, tmp_path / "parts", schedule="constant", max_epochs=3)) == 3
    torch.testing.assert_close(
        *(torch.load(tmp_path / name / "checkpoint.pt")["network"] for name in ("whole", "parts"))
    )
    assert contents(pipeline.storage.cache_folder() / "slices") == cache
    with pytest.raises(CovsegError, match="another size"):
        train(phantom_datalist, tmp_path / "parts", size=96)


def test_loader_workers_change_nothing(phantom_datalist, tmp_path):
    for workers in (0, 2):
        train(phantom_datalist, tmp_path / str(workers), workers=workers)
    torch.testing.assert_close(*(torch.load(tmp_path / name / WEIGHTS) for name in "02"))


def test_two_runs_never_train_in_one_folder(phantom_datalist, tmp_path):
    with FileLock(tmp_path / ".covseg-training.lock"), pytest.raises(CovsegError, match="another run is training"):
        train(phantom_datalist, tmp_path)


def test_a_run_resumes_from_its_own_config_with_its_own_settings(phantom_datalist, tmp_path):
    train(phantom_datalist, tmp_path, max_epochs=1, learning_rate=0.005)
    own = tmp_path / "configs/train.json"
    run_config("training", str(own), datalist=phantom_datalist, output_dir=tmp_path, max_epochs=2)
    assert len(rows(tmp_path / "history.csv")) == 2 and load_json(own)["learning_rate"] == 0.005


def test_a_diverging_loss_stops_the_run_with_its_last_good_state(phantom_datalist, tmp_path):
    train(phantom_datalist, tmp_path, max_epochs=1)
    before = {name: (tmp_path / name).read_bytes() for name in ("checkpoint.pt", WEIGHTS)}
    with pytest.raises(CovsegError, match="not finite in epoch 2"):
        train(phantom_datalist, tmp_path, max_epochs=4, learning_rate=1e30)
    assert before == {name: (tmp_path / name).read_bytes() for name in before}


def test_a_run_never_writes_into_a_finished_bundle(phantom_datalist, tmp_path):
    for folder in (SHIPPED / "ct_lesion", shutil.copytree(SHIPPED / "ct_lesion", tmp_path / "copy")):
        before = contents(folder)
        with pytest.raises(CovsegError, match="choose another --output_dir"):
            train(phantom_datalist, folder)
        assert contents(folder) == before


@pytest.mark.parametrize("name", ["LICENSE", "history.csv", "configs/train.json"])
def test_nor_over_a_file_of_the_users(phantom_datalist, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(CovsegError, match="is not covseg's"):
        train(phantom_datalist, tmp_path)
    assert list(contents(tmp_path).values()) == [b"mine"]


def test_another_fold_is_noticed_although_every_image_has_the_same_name(phantom_datalist, tmp_path):
    datalist = load_datalist(phantom_datalist)
    for items in datalist.values():
        for at, item in enumerate(items):
            (folder := tmp_path / item.patient).mkdir()
            items[at] = replace(item, image=Path(shutil.copy(item.image, folder / "ct.nii.gz")))
    save_datalist(tmp_path / "plain.json", datalist)
    for fold in (1, 2):
        covseg("prepare", "merge", tmp_path / "plain.json", "--fold", f"{fold}/2", "-o", tmp_path / f"{fold}.json")
    train(tmp_path / "1.json", tmp_path / "run", max_epochs=1)
    with pytest.raises(CovsegError, match="another split"):
        train(tmp_path / "2.json", tmp_path / "run", max_epochs=1)


def test_changed_preprocessing_takes_effect(phantom_datalist, tmp_path):
    plain = train(phantom_datalist, tmp_path / "plain", max_epochs=1)
    changed = train(
        phantom_datalist,
        tmp_path / "changed",
        max_epochs=1,
        **{"train::preprocessing::transforms::1::ct::b_max": 0.5},
    )
    assert plain[0]["training_loss"] != changed[0]["training_loss"]


def test_fine_tuning_starts_from_a_shipped_bundle(phantom_datalist, tmp_path):
    history = train(phantom_datalist, tmp_path, initial_bundle="ct_lesion", size=128, learning_rate=1e-5, max_epochs=1)
    assert float(history[0]["validation_lung_dice"]) > 0.8


def test_without_lung_masks_involvement_is_unknown(phantom_datalist, phantom_file, tmp_path):
    content = load_json(phantom_datalist)
    for item in content["training"]:
        del item["lung_mask"]
    (tmp_path / "list.json").write_text(json.dumps(content))
    train(tmp_path / "list.json", tmp_path / "run", dataset_dir=phantom_datalist.parent, max_epochs=1)
    found = pipeline.segment(phantom_file, bundle=tmp_path / "run").measurements
    assert found["involvement_percent"] is None and "without lung masks" in found["notes"][-1]


def test_the_papers_md_net_recipe_and_a_baseline_by_setting(tmp_path):
    images = {
        (split, "COVID-19", f"{split}{n}.png"): layouts.texture(n + 9 * len(split))
        for split in ("Train", "Val", "Test")
        for n in range(8)
    }
    covseg("prepare", "covid-qu-ex", layouts.covid_qu_ex(tmp_path, images), "-o", tmp_path / "list.json")
    files = [config("md_net", "train"), config("md_net", "paper")]
    train(
        tmp_path / "list.json",
        tmp_path / "run",
        files,
        max_epochs=1,
        epoch_size=None,
        architecture="attention_unet",
        width=4,
    )
    assert load_json(tmp_path / "run" / METADATA)["covseg"]["network"]["architecture"] == "attention_unet"
    assert load_json(tmp_path / "run/configs/train.json")["schedule"] == "constant"


def test_the_whole_ensemble_run_and_self_training_on_a_cc_ccii_tree(tmp_path):
    datalist, output = tmp_path / "list.json", tmp_path / "ensemble"
    covseg("prepare", "cc-ccii", layouts.cc_ccii(tmp_path, scans=4), "-o", datalist)
    small = {"size": 128, "encoder": "mobilenetv3_small_050", "batch_size": 2, "epoch_size": 2, "max_epochs": 1}
    files = [config("ct_ensemble", "train"), config("ct_ensemble", "paper")]
    train(datalist, output, files, **small)
    grid, weights = rows(output / "weight_search.csv"), load_json(output / METADATA)["covseg"]["network"]["weights"]
    chosen = next(row for row in grid if [float(value) for value in row.values()][:4] == weights)
    assert len(grid) == 286 and float(chosen["iou"]) == max(float(row["iou"]) for row in grid)
    assert (output / "weight_search.png").exists()
    torch.testing.assert_close(
        *(
            torch.load(folder / WEIGHTS)[f"body.{prefix}segmentation_head.0.weight"]
            for folder, prefix in ((output, "members.fpn."), (output / "members/fpn", ""))
        )
    )
    stamp = (output / "members/pan/checkpoint.pt").stat().st_mtime_ns
    shutil.rmtree(output / "members/unet")
    train(datalist, output, files, **small, weights=[1, 0, 0, 0])  # as after a release with other mixing weights
    assert (output / "members/pan/checkpoint.pt").stat().st_mtime_ns == stamp and (
        output / "members/unet" / WEIGHTS
    ).exists()

    assert covseg("label", datalist, "--bundle", output, "-o", tmp_path / "student.json") == 0
    before, after = load_datalist(datalist), load_datalist(tmp_path / "student.json")
    assert [item.image for item in after["training"] if item.model_labelled] == [
        item.image for item in before["unlabelled"]
    ]
    assert (after["validation"], after["test"], after["unlabelled"]) == (before["validation"], before["test"], [])
    assert len(train(tmp_path / "student.json", tmp_path / "student", max_epochs=1)) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_gpu_trains_with_mixed_precision(phantom_datalist, tmp_path):
    train(phantom_datalist, tmp_path)
    assert torch.load(tmp_path / "checkpoint.pt")["scaler"]["scale"] > 0
