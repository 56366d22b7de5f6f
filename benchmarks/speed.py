"""Time covseg and its peers as whole processes: python -m benchmarks.speed --ct SERIES --xray IMAGE"""

import argparse
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import inputs
from benchmarks.timing import Command, time_all
from pipeline.bundle import METADATA, SHIPPED
from pipeline.storage import read_json, write_json

PYTHON, COVSEG, PEERS = sys.executable, Path(sys.executable).with_name("covseg"), Path(__file__).with_name("peers")
DEPLOY_PYTHON = Path(sys.prefix) / "deploy/bin/python"  # from `make deploy`
Commands = dict[str, Command]


@dataclass(frozen=True)
class Bench:
    """Each method gives the commands of one comparison; ratios are to the first."""

    series: Path
    radiograph: Path | None
    nnunet: Path | None
    chosen: Path | None
    folder: Path

    @property
    def output(self) -> Path:
        return self.folder / "out"

    def ct(self) -> Commands:
        series = self._series(255)
        commands = {
            "covseg": self._segment(series),
            "SimpleITK, reading only": [PYTHON, PEERS / "read_only.py", series],
        }
        return commands | {"eager bundle": self._eager("ct_lesion", series)} | self._nnunet()

    def long(self) -> Commands:
        return {f"covseg, {count} slices": self._segment(self._series(count)) for count in (255, 2550)}

    def ensemble(self) -> Commands:
        compiling = self._segment(self._series(8), "--bundle", "ct_ensemble", output=self.folder / "compiling")
        subprocess.run(compiling, check=True, capture_output=True)
        series = self._series(255)
        return {
            "covseg": self._segment(series, "--bundle", "ct_ensemble"),
            "eager bundle": self._eager("ct_ensemble", series),
        }

    def xray(self) -> Commands:
        return {
            "covseg": self._segment(self._pictures(1, 1024), "--modality", "xray"),
            "import monai": [PYTHON, "-c", "import monai"],
        }

    def xrays(self) -> Commands:
        folder = self._pictures(500, 256)
        return {
            "covseg": self._segment(folder, "--modality", "xray"),
            "eager bundle": self._eager("xray_lesion", folder),
        }

    def study(self) -> Commands:
        if self.chosen is None:
            return {}
        return {"the chosen series": self._segment(self.chosen), "its whole study": self._segment(self.chosen.parent)}

    def ct_checks(self) -> Commands:
        """A bundle without checks gets no lobes either, so this overstates what the checks cost."""
        return self._checks(self._series(255), "ct_lesion")

    def xray_checks(self) -> Commands:
        return self._checks(self._pictures(500, 256), "xray_lesion")

    def rows(self) -> Commands:
        """Case lists in which each patient has two visits."""
        pictures, commands = sorted(self._pictures(5000, 256).iterdir()), {}
        for count in (500, 5000):
            rows = (f"{path},p{at // 2},2021-0{1 + at % 2}-01\n" for at, path in enumerate(pictures[:count]))
            (listed := self.folder / f"{count}.csv").write_text("image,patient,date\n" + "".join(rows))
            commands[f"{count} rows"] = self._segment(listed)
        return commands

    def interfaces(self) -> Commands:
        series = self._series(255)
        volumes = {count: inputs.nifti(self.series, self.folder / f"{count}.nii.gz", count) for count in (40, 1000)}
        deploy = [DEPLOY_PYTHON, "-m", "pipeline.deploy.app", "-i", series, "-o", self.output]
        return {
            "segment, 255 slices": self._segment(series),
            "the Python call": [
                PYTHON,
                "-c",
                "import sys, pipeline; pipeline.segment(sys.argv[1], device='cpu')",
                series,
            ],
            "segment --dicom": self._segment(series, "--dicom"),
            "measure, 255 slices": [COVSEG, "measure", series, "--mask", self._mask_of(series), "-o", self.output],
            **{f"segment, NIfTI of {count} slices": self._segment(path) for count, path in volumes.items()},
            "segment, a 4,000-pixel X-ray": self._segment(self._pictures(1, 4000), "--modality", "xray"),
            "evaluate, 255 slices": [COVSEG, "evaluate", self._datalist(), "--device", "cpu", "-o", self.output],
            "export ct_lesion": [COVSEG, "export", "ct_lesion", "-o", self.output],
            "--help": [COVSEG, "--help"],
        } | ({"the Deploy application": deploy} if DEPLOY_PYTHON.exists() else {})

    def _mask_of(self, series: Path) -> Path:
        masks = self.folder / "masks"
        subprocess.run(self._segment(series, output=masks), check=True, capture_output=True)
        return masks / series.name / "mask.nii.gz"

    def _checks(self, source: Path, bundle: str) -> Commands:
        """A shipped bundle, against a copy that declares that it wants no checks."""
        root = shutil.copytree(SHIPPED / bundle, self.folder / bundle)
        metadata = read_json(root / METADATA)
        metadata["covseg"] |= {"checks_content": False, "cuts_margins": False}
        write_json(root / METADATA, metadata)
        return {
            "without checks": self._segment(source, "--bundle", str(root)),
            "with": self._segment(source, "--bundle", bundle),
        }

    def _datalist(self) -> Path:
        """One volume. Its own labels are the reference, since only the time counts."""
        folder = self.folder / "scored"
        folder.mkdir()
        scan = inputs.nifti(self.series, folder / "scan.nii.gz", 255)
        (folder / "cases.csv").write_text(
            "image,lesion_mask,lesion_values,split\nscan.nii.gz,out/scan/mask.nii.gz,2,test\n"
        )
        for command in (
            ["segment", str(scan), "-o", f"{folder}/out"],
            ["prepare", "csv", f"{folder}/cases.csv", "--modality", "ct", "-o", f"{folder}/data.json"],
        ):
            subprocess.run([COVSEG, *command], check=True, capture_output=True)
        return folder / "data.json"

    def _series(self, count: int) -> Path:
        folder = self.folder / f"series-{count}"
        return folder if folder.exists() else inputs.ct_series(self.series, folder, count)

    def _pictures(self, count: int, side: int) -> Path:
        if self.radiograph is None:
            sys.exit("this comparison needs --xray")
        folder = self.folder / f"pictures-{count}-{side}"
        return folder if folder.exists() else inputs.radiographs(self.radiograph, folder, count, side)

    def _segment(self, source: Path, *options: str, output: Path | None = None) -> Command:
        return [COVSEG, "segment", source, "--device", "cpu", *options, "-o", output or self.output]

    def _eager(self, bundle: str, source: Path) -> Command:
        overrides = ["--input", source, "--output_dir", self.output, "--device", "cpu"]
        return [
            PYTHON,
            "-m",
            "monai.bundle",
            "run",
            "--config_file",
            SHIPPED / bundle / "configs/inference.json",
            *overrides,
        ]

    def _nnunet(self) -> Commands:
        if self.nnunet is None:
            return {}
        (scans := self.folder / "nnunet/scans").mkdir(parents=True)
        scan = inputs.nifti(self.series, scans / "chest_0000.nii.gz", 255)
        subprocess.run(
            [self.nnunet / "bin/python", PEERS / "nnunet_model.py", scan, scans.parent], check=True, capture_output=True
        )
        options = ["-f", "0", "--disable_tta", "-device", "cpu", "-npp", "1", "-nps", "1"]
        program = self.nnunet / "bin/nnUNetv2_predict_from_modelfolder"
        return {
            "nnU-Net 2D, untrained": [program, "-i", scans, "-o", self.output, "-m", scans.parent / "model", *options]
        }


OF_CT = ["ct", "ct_checks", "study", "long", "ensemble"]
COMPARISONS = [*OF_CT, "xray", "xrays", "xray_checks", "rows", "interfaces"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ct", type=Path, required=True, help="a folder with one axial chest CT series")
    parser.add_argument("--xray", type=Path, help="a chest radiograph")
    parser.add_argument("--nnunet", type=Path, metavar="VENV", help="a virtual environment that holds nnunetv2")
    parser.add_argument(
        "--study", type=Path, metavar="SERIES", help="the series that covseg picks in its study's folder"
    )
    parser.add_argument("--only", nargs="+", choices=COMPARISONS, help="by default all, or with no --xray those of CT")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    print("| Comparison | Process | Runs | Median seconds | Ratio to the first | Peak MB |\n|---|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        bench = Bench(arguments.ct, arguments.xray, arguments.nnunet, arguments.study, Path(folder))
        for comparison in arguments.only or (COMPARISONS if arguments.xray else OF_CT):
            timings = time_all(getattr(bench, comparison)(), bench.output, arguments.runs)
            for name, (seconds, megabytes, runs) in timings.items():
                first = next(iter(timings.values())).seconds
                print(
                    f"| {comparison} | {name} | {runs} | {seconds:.2f} | {seconds / first:.2f} | {megabytes:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
