"""One case, from its files to its result folder: what every way of making a result has in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from pipeline.anatomy.lobes import lobe_files
from pipeline.cohort.contents import write_description, write_maps
from pipeline.cohort.folder import FORMAT_VERSION, VISIT, ResultFolder, short_hashes
from pipeline.cohort.launch import Launch
from pipeline.cohort.names import Found, place, without_identity
from pipeline.cohort.options import Options
from pipeline.cohort.state import Failure, State
from pipeline.cohort.visit import Visit
from pipeline.errors import CovsegError, one_line
from pipeline.findings import look, with_findings
from pipeline.results.segmentation import Segmentation
from pipeline.results.summary import Outcome
from pipeline.scans.identity import Identity
from pipeline.storage import file_hash, joint_hash, json_bytes
from pipeline.threads import in_threads
from pipeline.version import VERSION


class WithdrawalError(CovsegError):
    """The files behind a stored result are now refused, so that result is no longer believed."""


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """`key` is the output folder's secret for pairing visits."""

    name: str
    found: Found
    options: Options
    identity: Identity = field(default_factory=Identity)
    launch: Launch = field(default_factory=Launch)
    key: bytes = field(default=b"", repr=False)
    waits: bool = False

    @property
    def _state(self) -> State:
        return State(self.options.output)

    @cached_property
    def folder(self) -> ResultFolder:
        return ResultFolder(self.options.output / self.name)

    def run(self, progress: bool = False) -> Outcome | None:
        """Whatever goes wrong with the case is its outcome. None if another process has it, or has just had it."""
        with self._state.lock(self.name, wait=self.waits) as is_free:
            if not is_free or self.launch.is_done_by_another(self._state, self.name):
                return None
            source = self.found.case.source
            try:
                self.folder.tidy()
                outcome = self._run(progress)
                self._state.note_failure(self.name, None)
            except CovsegError as error:
                outcome = self.fail(one_line(error), withdraws=isinstance(error, WithdrawalError))
            except MemoryError:
                outcome = self.fail(f"{source}: there is not enough memory for it; free some, or crop it to the chest")
            except Exception as error:
                detail = "" if self.identity.is_in(str(error)) else f" ({one_line(error)})"
                outcome = self.fail(f"{source}: met an unexpected {type(error).__name__}{detail}; please report this")
            with suppress(CovsegError):  # a full disk
                self.launch.note_done(self._state, self.name)
            return outcome

    def fail(self, reason: str, *, withdraws: bool = False) -> Outcome:
        found, files = self.found, []
        message = without_identity(reason, found, self.identity)
        with suppress(CovsegError):
            files = short_hashes(found.case)
        earlier = self._state.failure(self.name)
        failure = Failure(
            input=found.shown,
            message=message,
            root=place(found.given),
            files=files,
            withdraws=withdraws or bool(earlier and earlier.withdraws),
            is_missing=not found.given.exists(),
            visit=self.visit(is_same_scan=not earlier).as_json(),
        )
        with suppress(CovsegError):  # a full disk, which the message already says
            self._state.note_failure(self.name, failure)
        return Outcome(self.name, found.shown, error=message)

    @abstractmethod
    def _run(self, progress: bool) -> Outcome: ...

    def visit(self, *, is_same_scan: bool) -> Visit:
        """What a case list said of the scan stays until another list says otherwise."""
        row, failure = self.found.row, self._state.failure(self.name)
        earlier = self.folder.visit() if is_same_scan else Visit.from_json(failure.visit if failure else {})
        return Visit.of(row.listed if row else earlier.listed, self.found.case.examination(), self.key)

    def hashes(self) -> dict[str, Any]:
        lobes = self.options.lobes
        return {
            "input_hash": self.found.case.content_hash(),
            "lobes_hash": lobes and joint_hash(map(file_hash, lobe_files(lobes))),
        }

    def check_unchanged(self, stored: dict[str, Any], hashes: dict[str, Any], further: Mapping[str, bool]) -> None:
        """`further` says of other things whether they differ."""
        changes = {
            "another input": stored["input_hash"] != hashes["input_hash"],
            **further,
            "other lobes, or none": hashes["lobes_hash"] not in (None, stored["lobes_hash"]),
        }
        if changed := [what for what, differs in changes.items() if differs]:
            raise CovsegError(
                f"{self.folder.path}: holds a result from {' and '.join(changed)} and was left as it "
                "is; use --overwrite to replace it, or another output folder"
            )

    def recorded(self, result: Segmentation, hashes: dict[str, Any]) -> Segmentation:
        """`result` with the whole content of measurements.json as its measurements."""
        case, grid, findings = self.found.case, result.scan.grid, list(self.options.findings)
        if self.options.dicom and not case.is_dicom:
            findings.append(look("not_dicom", "The input is not DICOM, so no SEG or SR was written."))
        about = {"case": self.name, "input": self.found.shown, "series_uid": case.series or None, **hashes}
        about["slice_spacing_mm"] = round(grid.slice_step, 3) if grid.is_volume and grid.in_millimetres else None
        record = {"format_version": FORMAT_VERSION, "covseg": VERSION, **about, **result.measurements}
        return replace(result, measurements=with_findings(record, findings))

    def write(self, result: Segmentation, visit: Visit, *, replace: bool) -> None:
        """Replace the stored result, or else add the files that it lacks."""
        with self.folder.staging(replace=replace) as staged:
            maps = partial(write_maps, staged, result, with_probabilities=self.options.probabilities)
            description = partial(write_description, staged, self.found, self.options, result)
            in_threads(lambda write: write(), [maps, description])
            (staged / VISIT).write_bytes(json_bytes(visit.as_json()))
