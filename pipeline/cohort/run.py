"""`covseg segment`: every case of the inputs, then the summary."""

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from pipeline.cohort.folder import ResultFolder, is_result
from pipeline.cohort.job import Job, Options
from pipeline.cohort.names import INDEX, SUMMARY, named_cases
from pipeline.cohort.shares import is_alone, own_share
from pipeline.cohort.workers import run_jobs
from pipeline.errors import CovsegError, UsageError
from pipeline.results.report.pages import write_index
from pipeline.results.summary import Outcome, write_summary
from pipeline.storage import cannot_write, joint_hash, read_json, remove_partial_files, write_json


def segment_cohort(inputs: Sequence[Path], options: Options, series: str | None = None) -> list[Outcome]:
    """Returns the outcomes of this process's share of the cases."""
    output = options.output
    if any(path.resolve() == output.resolve() for path in inputs):
        raise UsageError(f"{output}: is both an input and the output folder; choose another output folder")
    cases = named_cases(inputs, series, lambda folder: folder.resolve() == output.resolve() or is_result(folder))
    if options.lobes and len(cases) > 1:
        raise UsageError(f"--lobes is one scan's mask, but the inputs hold {len(cases)} cases")
    _check_output(output)
    jobs = [Job(name, case, options) for name, case in cases.items()]
    share = own_share(len(jobs))
    own, outcomes = jobs[share.rank :: share.ranks], []
    if share.ranks > 1:
        print(f"Process {share.rank + 1} of {share.ranks} takes {len(own)} of the {len(jobs)} cases.")
    for outcome in tqdm(
        run_jobs(own), total=len(own), unit="case", leave=False, disable=None if len(own) > 1 else True
    ):
        tqdm.write(_line(outcome), sys.stderr if outcome.error else sys.stdout)
        outcomes.append(outcome)
    failures = output / ".failures" / joint_hash([list(cases), share.ranks])[:16]
    if share.ranks > 1:
        write_json(failures / f"{share.rank}.json", [vars(outcome) for outcome in outcomes if outcome.error])
    _summarise(output, outcomes, [failures / f"{rank}.json" for rank in range(share.ranks) if rank != share.rank])
    if is_alone():
        _remove_work_folder(output)
    return outcomes


def _check_output(output: Path) -> None:
    try:
        output.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output).close()
        for name, mark in ((SUMMARY, b"right_involvement_percent"), (INDEX, b"covseg</title>")):
            if (output / name).exists() and mark not in (output / name).read_bytes():
                raise CovsegError(f"{output / name}: is not covseg's and would be replaced; choose another folder")
    except OSError as error:
        raise cannot_write(output, error) from error


def _line(outcome: Outcome) -> str:
    if outcome.error:
        return f"covseg: {outcome.error}"
    found = outcome.measurements
    if found["involvement_percent"] is None:
        result = found["notes"][-1]
    else:
        volumes = "" if found["lung_ml"] is None else f" ({found['lesion_ml']:.0f} of {found['lung_ml']:.0f} mL)"
        result = f"{found['involvement_percent']:.1f}% of the lungs involved{volumes}"
    return f"{outcome.case}: {result}" + (" [finished earlier]" if outcome.was_finished else "")


def _summarise(output: Path, own: Sequence[Outcome], others_failures: Sequence[Path]) -> None:
    """List this run's cases and every other result in the folder.

    Ranks never wait for each other. Each writes what it sees and looks again, so the last write is complete.
    """
    written = None
    while True:
        failed = [Outcome(**entry) for path in others_failures if path.exists() for entry in read_json(path)]
        known = {outcome.case: outcome for outcome in [*failed, *own]}
        current = sorted([*known.values(), *_other_results(output, set(known))], key=lambda outcome: outcome.case)
        if current == written:
            return
        write_summary(output / SUMMARY, current)
        if len(current) > 1 or (output / INDEX).exists():
            write_index(output / INDEX, current)
        written = current


def _other_results(output: Path, known: set[str]) -> Iterator[Outcome]:
    for path in output.iterdir():
        with contextlib.suppress(CovsegError, OSError):
            if path.name not in known and is_result(path) and (record := ResultFolder(path).record()):
                yield Outcome(path.name, record["input"], record)


def _remove_work_folder(output: Path) -> None:
    remove_partial_files(output, [SUMMARY, INDEX])
    for leftover in output.glob(".work/.gone-*"):
        shutil.rmtree(leftover, ignore_errors=True)
    with contextlib.suppress(OSError):  # another run may be using it
        (output / ".work").rmdir()
