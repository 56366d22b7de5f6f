"""One case, from its files to its result folder."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.bundle import DEFAULTS, LESION, Bundle
from pipeline.cohort.folder import FORMAT_VERSION, MEASUREMENTS, SEG, SR, ResultFolder
from pipeline.errors import CovsegError, one_line
from pipeline.inference.predict import DISAGREEMENT
from pipeline.inference.runtime import Device
from pipeline.results import masks
from pipeline.results.lobes import lobe_files
from pipeline.results.report.pages import REPORT, write_report
from pipeline.results.segmentation import Segmentation, segment_scan
from pipeline.results.summary import Outcome
from pipeline.scans import Modality
from pipeline.scans.case import Case, Refused
from pipeline.storage import file_hash, joint_hash, json_bytes
from pipeline.version import VERSION


@dataclass(frozen=True, kw_only=True)
class Options:
    output: Path
    modality: Modality | None = None
    bundle: Bundle | None = None
    device: Device = "auto"
    dicom: bool = False
    probabilities: bool = False
    lobes: Path | None = None
    overwrite: bool = False
    notes: tuple[str, ...] = ()

    def bundle_for(self, modality: Modality) -> Bundle:
        return self.bundle or _default_bundle(modality)


@cache
def _default_bundle(modality: Modality) -> Bundle:
    return Bundle.shipped(DEFAULTS[modality])


@dataclass(frozen=True)
class Job:
    name: str
    case: Case
    options: Options

    @property
    def input(self) -> str:
        return self.case.identity.redact(str(self.case.source))

    def failure(self, reason: str) -> Outcome:
        return Outcome(self.name, self.input, error=self.case.identity.redact(reason))

    def run(self, progress: bool = False) -> Outcome:
        """Never raises: whatever goes wrong is this case's outcome."""
        try:
            return self._run(progress)
        except CovsegError as error:
            return self.failure(one_line(error))
        except MemoryError:
            return self.failure(f"{self.case.source}: there is not enough memory for it")
        except Exception as error:
            return self.failure(f"{self.case.source}: unexpected {type(error).__name__}: {one_line(error)}")

    def _run(self, progress: bool) -> Outcome:
        options, folder = self.options, ResultFolder(self.options.output / self.name)
        folder.tidy()
        if isinstance(self.case, Refused):
            raise CovsegError(self.case.reason)
        hashes = {
            "input_hash": self.case.content_hash(),
            "lobes_hash": options.lobes and joint_hash(map(file_hash, lobe_files(options.lobes))),
        }
        folder.check_replaceable()
        finished = None if options.overwrite else folder.record()
        if finished:
            self._check_unchanged(finished, hashes)
            if all(any(folder.path.glob(pattern)) for pattern in self._wanted_files()):
                return Outcome(self.name, self.input, finished, was_finished=True)
        scan = self.case.read(options.modality)
        bundle = options.bundle_for(scan.modality)
        result = segment_scan(self.case.source, scan, bundle, options.device, lobes=options.lobes, progress=progress)
        record = finished or self._record(result, hashes)
        with folder.staging(replace=not finished) as staged:
            self._write(staged, result, record)
        return Outcome(self.name, self.input, record)

    def _check_unchanged(self, finished: dict[str, Any], hashes: dict[str, Any]) -> None:
        modality = (None if self.case.states_modality else self.options.modality) or finished["modality"]
        changes = {
            "another input": finished["input_hash"] != hashes["input_hash"],
            "another bundle": finished["bundle"]["hash"] != self.options.bundle_for(modality).hash,
            "other lobes, or none": hashes["lobes_hash"] not in (None, finished["lobes_hash"]),
        }
        if changed := [what for what, differs in changes.items() if differs]:
            raise CovsegError(
                f"{self.options.output / self.name}: holds a result from {' and '.join(changed)} and was left as it "
                "is; use --overwrite to replace it, or another output folder"
            )

    def _wanted_files(self) -> Iterator[str]:
        yield from ("mask.*", REPORT)
        yield from ("probability.*",) if self.options.probabilities else ()
        yield from (SEG, SR) if self.options.dicom and self.case.is_dicom else ()

    def _record(self, result: Segmentation, hashes: dict[str, Any]) -> dict[str, Any]:
        notes = [*self.options.notes, *result.measurements["notes"]]
        if self.options.dicom and not self.case.is_dicom:
            notes.append("The input is not DICOM, so no SEG or SR was written.")
        about = {"case": self.name, "input": self.input, "series_uid": self.case.series or None, **hashes}
        return {"format_version": FORMAT_VERSION, "covseg": VERSION, **about, **result.measurements, "notes": notes}

    def _write(self, folder: Path, result: Segmentation, record: dict[str, Any]) -> None:
        scan = result.scan

        def path(name: str) -> Path:
            return folder / masks.file_name(name, is_picture=scan.is_picture)

        masks.write_mask(path("mask"), result.mask, scan.grid)
        write_report(folder, result, record)
        (folder / MEASUREMENTS).write_bytes(json_bytes(record))
        if self.options.probabilities:
            masks.write_probability(path("probability"), result.prediction.probability(LESION), scan.grid)
            if result.prediction.has_disagreement:
                masks.write_probability(path("disagreement"), result.prediction.probability(DISAGREEMENT), scan.grid)
        if self.options.dicom and self.case.is_dicom:
            from pipeline.results.dicom.write import write_dicom

            write_dicom(result, folder / SEG, folder / SR)
