import re
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from support import (
    BUNDLES,
    COVSEG,
    assert_masks_agree,
    config,
    dice,
    needs,
    radiograph,
    run,
    run_config,
    voxels,
)

import pipeline
from pipeline.bundle import SHIPPED, WEIGHTS, Bundle
from pipeline.graph import is_stamped, own_graph
from pipeline.inference import runtime
from pipeline.networks import eager


@pytest.mark.parametrize("name", ["ct_lesion", "xray_lesion"])
def test_the_shipped_graph_is_of_the_shipped_weights(name):
    assert own_graph(Bundle.shipped(name)) and is_stamped(Bundle.shipped(name)), "run python -m pipeline.networks NAME"


def test_a_graph_of_other_code_is_compiled_again(phantom_file, tmp_path, monkeypatch, capsys):
    bundle = shutil.copytree(SHIPPED / "ct_lesion", tmp_path / "mine")
    for module in ("pipeline.graph", "pipeline.inference.runtime"):
        monkeypatch.setattr(f"{module}.code_hash", lambda parts: "later")
    pipeline.segment(phantom_file, bundle=bundle, device="cpu")
    assert "Compiling" in capsys.readouterr().err


def test_auto_takes_the_cpu_where_there_is_a_driver_and_no_torch(monkeypatch):
    monkeypatch.setattr(runtime.ctypes, "CDLL", lambda name: SimpleNamespace(cuInit=lambda flags: 0))
    monkeypatch.setitem(sys.modules, "torch", None)
    assert not runtime.uses_cuda.__wrapped__("auto")


def test_each_segmenting_rank_takes_a_gpu_of_its_own(monkeypatch):
    taken = []
    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(eager, "on_device", lambda network, device: taken.append(device))
    eager.EagerNetwork.of_bundle(Bundle.shipped("md_net"), "cuda")
    assert taken == [torch.device("cuda", 1)]


def test_shipped_weights_are_float16_and_within_their_budget():
    for name in BUNDLES:
        path = SHIPPED / name / WEIGHTS
        assert path.stat().st_size <= 15e6 * (4 if name == "ct_ensemble" else 1)
        assert {tensor.dtype for tensor in torch.load(path).values()} <= {torch.float16, torch.int64}
    assert sum(path.stat().st_size for path in SHIPPED.glob("*/models/*")) <= 90e6


@pytest.mark.parametrize("name", ["ct_lesion", "ct_ensemble"])
def test_the_compiled_path_agrees_with_the_inference_config(name, phantom_file, tmp_path):
    run_config("inference", config(name, "inference"), input=phantom_file, output_dir=tmp_path, device="cpu")
    compiled = pipeline.segment(phantom_file, bundle=name, device="cpu")
    assert_masks_agree(voxels(tmp_path / "chest/mask.nii.gz"), compiled.labels)
    assert (compiled.disagreement() is not None) == (name == "ct_ensemble")
    assert name != "ct_ensemble" or 0.05 < compiled.disagreement().max() <= 0.51


@pytest.mark.parametrize("name", ["xray_lesion", "md_net"])
def test_and_so_it_does_for_a_picture(name, phantom, tmp_path):
    Image.fromarray(radiograph(phantom)).save(path := tmp_path / "film.png")
    run_config("inference", config(name, "inference"), input=path, output_dir=tmp_path / "out", device="cpu")
    in_torch = np.asarray(Image.open(tmp_path / "out/film/mask.png"))
    compiled = pipeline.segment(path, modality="xray", bundle=name, device="cpu").labels
    assert dice(in_torch > 0, compiled > 0) >= 0.995 and np.mean(in_torch != compiled) < 1e-4
    with pytest.raises(pipeline.CovsegError, match="exists"):
        run_config("inference", config(name, "inference"), input=path, output_dir=tmp_path / "out")


def test_changed_weights_are_compiled_again(phantom_file, tmp_path):
    bundle = shutil.copytree(SHIPPED / "ct_lesion", tmp_path / "mine")
    assert pipeline.segment(phantom_file, bundle=bundle, device="cpu").measurements["lesion_ml"] > 0
    weights = torch.load(bundle / WEIGHTS)
    weights["body.head.bias"][0] = -1000
    torch.save(weights, bundle / WEIGHTS)
    assert pipeline.segment(phantom_file, bundle=bundle, device="cpu").measurements["lesion_ml"] == 0


def test_weights_are_not_unpickled(phantom_file, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    bundle = shutil.copytree(SHIPPED / "ct_lesion", tmp_path / "mine")
    torch.save({"weight": Trap()}, bundle / WEIGHTS)
    with pytest.raises(pipeline.CovsegError, match=r"model\.pt"):
        pipeline.segment(phantom_file, bundle=bundle)
    assert not (tmp_path / "sprung").exists()


def test_segmenting_on_the_cpu_imports_neither_torch_nor_monai(phantom_file, tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        *COVSEG[1:],
        "segment",
        phantom_file,
        "--device",
        "cpu",
        "-o",
        tmp_path,
    ]
    imported = set(re.findall(r"\| +(\w+)", run(*command).stderr))
    assert "onnxruntime" in imported and not imported & {"torch", "monai"}


@needs("strace")
def test_segmenting_opens_no_network_connection(phantom_file, tmp_path):
    shutil.copy(phantom_file, second := tmp_path / "second.nii.gz")
    trace = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=%network,execve", "--output", tmp_path / "trace"]
    run(*trace, *COVSEG, "segment", phantom_file, second, "-o", tmp_path / "out")
    calls = (tmp_path / "trace").read_text()
    assert "execve" in calls and not re.search(r"(connect|sendto|sendm?msg)\(.*AF_INET", calls)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu(phantom_file):
    assert_masks_agree(
        *(pipeline.segment(phantom_file, device=device).labels for device in ("cuda", "cpu")), least=0.98
    )
