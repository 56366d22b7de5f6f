import os
import resource
import signal
import subprocess
import sys
from dataclasses import dataclass

import nibabel
import numpy as np
import pytest
from dicom_files import PATIENT, ct_series, save, save_series, xray
from PIL import Image
from support import (
    COVSEG,
    SMALL,
    contents,
    covseg,
    load_json,
    other_bundle,
    radiograph,
    run,
    small_scan,
    summary,
    voxels,
)

from data_prep.phantom import save_volume
from pipeline.cohort import workers
from pipeline.cohort.names import found_cases
from pipeline.cohort.options import Options
from pipeline.cohort.segment_job import SegmentJob


def test_a_mixed_nested_folder_with_a_bad_case(phantom, tmp_path, capsys):
    inputs = tmp_path / "in"
    small_scan(inputs / "a/scan.nii.gz")
    small_scan(inputs / "b/scan.nii.gz")
    small_scan(inputs / "b/SCAN.nii")
    save_series(ct_series(SMALL.hounsfield, SMALL.affine), inputs / "deep/er")
    save(xray(radiograph(phantom)), inputs / "film.dcm")
    Image.fromarray(radiograph(phantom)).save(inputs / "picture.png")
    (inputs / "cut.nii.gz").write_bytes((inputs / "a/scan.nii.gz").read_bytes()[:999])
    output = inputs / "out"
    for _ in range(2):  # the second time, the output folder has something in it
        assert covseg("segment", inputs, tmp_path / "nowhere", "--modality", "xray", "-o", output) == 1
        table = summary(output)
        assert len(table) == 8 and {name for name, row in table.items() if row["status"] == "failed"} == {
            "cut",
            "nowhere",
        }
        errors = capsys.readouterr().err.splitlines()
        assert len(errors) == 2 and any("nowhere: does not exist" in line for line in errors)
    assert table["a_scan"]["lesion_ml"] == table["deep_er"]["lesion_ml"] != ""
    mask = Image.open(output / "picture/mask.png")
    assert (mask.mode, mask.size, table["picture"]["lung_ml"]) == ("P", (240, 200), "")
    np.testing.assert_array_equal(mask, Image.open(output / "film/mask.png"))


def test_the_mask_and_probabilities_are_on_the_inputs_grid(phantom, phantom_file, tmp_path):
    assert covseg("segment", phantom_file, "--probabilities", "-o", tmp_path) == 0
    mask = nibabel.load(tmp_path / "chest/mask.nii.gz")
    np.testing.assert_allclose(mask.affine, phantom.affine)
    np.testing.assert_array_equal(voxels(tmp_path / "chest/probability.nii.gz") > 0.5, mask.get_fdata() == 2)
    found = load_json(tmp_path / "chest/measurements.json")
    assert found["lesion_ml"] == pytest.approx(
        (mask.get_fdata() == 2).sum() * np.prod(mask.header.get_zooms()) / 1000, abs=0.01
    )


def test_finished_changed_and_overwritten_cases(tmp_path, capsys):
    scan, output = small_scan(tmp_path / "scan.nii"), tmp_path / "out"
    assert covseg("segment", scan, "-o", output) == 0
    (output / "scan/notes.txt").write_text("mine")
    stamp = (output / "scan/mask.nii.gz").stat().st_mtime_ns
    assert covseg("segment", scan, "-o", output) == 0
    assert covseg("segment", scan, "--probabilities", "-o", output) == 0
    assert (output / "scan/mask.nii.gz").stat().st_mtime_ns == stamp
    (output / "scan/probability.nii.gz").unlink()
    first = contents(output / "scan")

    bundle, row = other_bundle(tmp_path), summary(output)["scan"]
    assert covseg("segment", scan, "--bundle", bundle, "-o", output) == 1
    assert "another bundle" in capsys.readouterr().err and summary(output)["scan"] == row
    save_volume(scan, SMALL.hounsfield[::-1], SMALL.affine)
    assert covseg("segment", scan, "-o", output) == 1
    assert (
        "another input" in capsys.readouterr().err
        and summary(output)["scan"] == row
        and contents(output / "scan") == first
    )

    assert covseg("segment", scan, "--overwrite", "-o", output) == 0
    assert contents(output / "scan") != first and (output / "scan/notes.txt").read_text() == "mine"
    assert sorted(path.name for path in output.glob("[!.]*")) == ["scan", "summary.csv"]


def test_a_later_run_keeps_earlier_cases_in_the_summary(tmp_path):
    for name in "ab":
        assert covseg("segment", small_scan(tmp_path / f"{name}.nii"), "-o", tmp_path / "out") == 0
    assert list(summary(tmp_path / "out")) == ["a", "b"]


def test_a_folder_of_something_else_is_never_replaced(tmp_path):
    before = contents(folder := save_series(ct_series(SMALL.hounsfield, SMALL.affine), tmp_path / "ct"))
    assert covseg("segment", folder, "--overwrite", "-o", tmp_path) == 1
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["summary.csv", "index.html"])
def test_nor_is_a_file_of_the_users_own(tmp_path, name):
    (tmp_path / name).write_text("case,mine")
    assert covseg("segment", small_scan(tmp_path / "in/scan.nii"), "-o", tmp_path) == 1
    assert (tmp_path / name).read_text() == "case,mine"


def test_bad_usage(tmp_path):
    scans = [small_scan(tmp_path / name) for name in ("a.nii", "b.nii")]
    assert covseg("segment", tmp_path, "-o", tmp_path) == 2
    assert covseg("segment", scans[0], "--bundle", "nonsense", "-o", tmp_path / "out") == 2
    assert covseg("segment", *scans, "--lobes", scans[0], "-o", tmp_path / "out") == 2


def test_patient_identity_and_formulas_stay_out(tmp_path):
    slices = ct_series(SMALL.hounsfield, SMALL.affine, SeriesDescription="Quillfeather chest")
    save_series(slices, tmp_path / "in/QUILLFEATHER_ZEBULON_1957-03-14")
    (save_series(ct_series(SMALL.hounsfield), tmp_path / "in/MRN7391846") / "001.dcm").write_bytes(b"")
    small_scan(tmp_path / "in/=1+1.nii")
    done = subprocess.run(
        [*COVSEG, "segment", "=1+1.nii", ".", "-o", "../out"], cwd=tmp_path / "in", capture_output=True
    )
    table = summary(tmp_path / "out")
    assert done.returncode == 1 and sorted(row["status"] for row in table.values()) == ["failed", "ok", "ok"]
    assert table["1+1"]["input"] == "'=1+1.nii"
    for path, content in contents(tmp_path / "out").items():
        for secret in (
            "quillfeather",
            "zebulon",
            "1957-03-14",
            PATIENT["PatientID"].lower(),
            PATIENT["PatientBirthDate"],
        ):
            assert secret not in str(path).lower() and secret.encode() not in content.lower()


def test_a_full_disk_leaves_the_earlier_result_whole(tmp_path):
    def small_files_only():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    scan, output = small_scan(tmp_path / "scan.nii"), tmp_path / "out"
    assert covseg("segment", scan, "-o", output) == 0
    before = contents(output / "scan")
    command = [*COVSEG, "segment", scan, "--overwrite", "-o", output]
    done = subprocess.run(command, preexec_fn=small_files_only, capture_output=True, text=True)
    assert done.returncode == 1 and "cannot be written" in done.stderr and "Traceback" not in done.stderr
    assert contents(output / "scan") == before


def test_a_read_only_output_folder(tmp_path):
    scan, output = small_scan(tmp_path / "scan.nii"), tmp_path / "out"
    output.mkdir(mode=0o555)
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    done = subprocess.run([*as_a_user, *COVSEG, "segment", scan, "-o", output], capture_output=True, text=True)
    assert done.returncode == 1 and "cannot be written (Permission denied)" in done.stderr
    assert len(done.stderr.splitlines()) == 1


@dataclass(frozen=True)
class Crash:
    """Ends the worker that unpickles it, as a decoder's segmentation fault would."""

    def __reduce__(self):
        return os._exit, (1,)


def test_a_crash_costs_one_case(tmp_path):
    (found,), _ = found_cases([small_scan(tmp_path / "scan.nii")], tmp_path / "out")
    jobs = [
        SegmentJob(name=name, found=found, options=Options(output=tmp_path, findings=(Crash(),) * (name == "b")))
        for name in "abcd"
    ]
    assert {job.name for job, outcome in workers.run_jobs(jobs) if not outcome.error} == {"a", "c", "d"}


WATCHED = """
import os, sys
from pipeline.cli import main

def watch(event, arguments):
    path = str(arguments[0]) if event == "open" else ""
    if path.endswith("model.pt"):
        print("read the weights", flush=True)
    if path.endswith("b.nii") and os.getpid() != parent:
        os._exit(1)

parent = os.getpid()
sys.addaudithook(watch)
main(sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux alone")
def test_forked_workers_share_the_bundles_hash_and_outlast_a_crash(tmp_path):
    """Only a fork inherits the hook."""
    scans = [small_scan(tmp_path / f"{name}.nii") for name in "abcd"]
    done = run(sys.executable, "-c", WATCHED, "segment", *scans, "--bundle", "ct_lesion", "-o", tmp_path / "out")
    assert done.stdout.count("read the weights") == 1
    assert "3 ok, 1 failed" in done.stdout and "b.nii: crashed its process" in done.stderr


def test_the_demo_says_that_it_is_a_phantom(tmp_path, capsys):
    assert covseg("demo", "-o", tmp_path) == 0
    assert (
        "generated phantom" in capsys.readouterr().out
        and "generated phantom" in (tmp_path / "phantom/report.html").read_text()
    )
