import os
import resource
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import highdicom
import monai.bundle
import numpy as np
import pytest
from dicom_files import ct_series, save, save_series, xray
from support import BUNDLES, assert_masks_agree, config, covseg, radiograph, run

import pipeline
from pipeline.bundle import SHIPPED, Bundle

needs_sdk = pytest.mark.skipif(not find_spec("holoscan") and not os.environ.get("CI"), reason="needs .[deploy]")


def large_stack():
    resource.setrlimit(resource.RLIMIT_STACK, (32 * 2**20, resource.getrlimit(resource.RLIMIT_STACK)[1]))


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    return tmp_path_factory.mktemp("exports")


def exported(exports, name):
    assert (exports / name).exists() or covseg("export", name, "-o", exports / name) == 0
    return exports / name


@pytest.mark.parametrize("name", BUNDLES)
def test_export(exports, name, tmp_path):
    """The command runs MONAI's `ckpt_export`, and fails unless each file matches PyTorch."""
    folder = exported(exports, name)
    assert {"model/extra/inference.json", "model/extra/metadata.json"} <= set(
        zipfile.ZipFile(folder / "model.ts").namelist()
    )
    zipfile.ZipFile(folder / f"{name}.zip").extractall(tmp_path)
    assert (
        Bundle.open(tmp_path / name).hash == Bundle.shipped(name).hash and (tmp_path / name / "docs/README.md").exists()
    )


@pytest.mark.parametrize("name", BUNDLES)
def test_monais_own_checks(name):
    monai.bundle.verify_net_in_out("network_def", config(name, "metadata"), config(name, "inference"), device="cpu")
    for kind, file in (("train", "train"), ("infer", "inference")):
        workflow = monai.bundle.ConfigWorkflow(config(name, file), workflow_type=kind, bundle_root=str(SHIPPED / name))
        workflow.initialize()
        assert workflow.check_properties() == []


@needs_sdk
def test_an_exported_bundle_runs_in_the_stock_operator(exports, phantom, tmp_path):
    folder = save_series(ct_series(phantom.hounsfield, phantom.affine), tmp_path / "ct")
    application, model = Path(__file__).with_name("stock_application.py"), exported(exports, "ct_lesion") / "model.ts"
    run(sys.executable, application, folder, model, tmp_path / "mask.npy", preexec_fn=large_stack)
    assert_masks_agree(np.load(tmp_path / "mask.npy").T, pipeline.segment(folder).labels)


@needs_sdk
def test_our_application_writes_a_seg_and_an_sr_for_ct_and_xray(phantom, tmp_path):
    slices, film = ct_series(phantom.hounsfield, phantom.affine), xray(radiograph(phantom))
    inputs = {
        "ct": (save_series(slices, tmp_path / "in/ct"), slices),
        "film": (save(film, tmp_path / "in/film.dcm"), [film]),
    }
    command = [sys.executable, "-m", "pipeline.deploy.app", "-i", tmp_path / "in", "-o", tmp_path / "out"]
    run(*command, preexec_fn=large_stack, cwd=tmp_path)
    for name, (path, images) in inputs.items():
        seg = highdicom.seg.segread(tmp_path / "out" / name / "seg.dcm")
        uids = [image.SOPInstanceUID for image in images]
        labels = seg.get_pixels_by_source_instance(uids, combine_segments=True, assert_missing_frames_are_empty=True)
        np.testing.assert_array_equal(labels.T, pipeline.segment(path).mask)
        assert (
            labels.any()
            and highdicom.sr.srread(tmp_path / "out" / name / "sr.dcm").StudyInstanceUID == seg.StudyInstanceUID
        )
