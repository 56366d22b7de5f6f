"""`covseg segment`, and `covseg measure --mask`: every case of the inputs, then the table."""

import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.cohort.folder import bundle_hash, results_in
from pipeline.cohort.job import Job
from pipeline.cohort.launch import Launch
from pipeline.cohort.measure_jobs import MaskJob
from pipeline.cohort.names import Found, found_cases, place
from pipeline.cohort.options import Options
from pipeline.cohort.register import registered
from pipeline.cohort.segment_job import SegmentJob
from pipeline.cohort.state import State
from pipeline.cohort.table import TABLES, table_files, write_table
from pipeline.cohort.terminal import show
from pipeline.cohort.visit import pairing_key
from pipeline.cohort.workers import run_jobs
from pipeline.errors import UsageError
from pipeline.progress import Bar
from pipeline.results.summary import Outcome
from pipeline.scans import Modality
from pipeline.storage import cannot_write


def segment_cohort(inputs: Sequence[Path], options: Options, series: str | None = None) -> list[Outcome]:
    """Returns the outcomes of the cases that this process took."""
    cases, shared = _enrolled(inputs, options, series, {"--lobes": options.lobes})
    launch = Launch.from_environment([inputs, series, repr(options)])
    if options.bundle:
        _ = options.bundle.hash  # each job's copy then holds it, and need not read the weights again
    shared |= {"launch": launch, "other_models": _other_models(options, cases)}
    jobs = [SegmentJob(name=name, found=own, options=_as_listed(options, own), **shared) for name, own in cases.items()]
    start = launch.start(len(jobs))
    return work_through(jobs[start:] + jobs[:start], options.output)


def measure_mask(scan: Path, mask: Path, options: Options, series: str | None = None) -> list[Outcome]:
    """Give one scan a result from `mask`."""
    cases, shared = _enrolled([scan], options, series, {"--mask": mask})
    jobs = [
        MaskJob(name=name, found=own, options=_as_listed(options, own), mask=mask, **shared)
        for name, own in cases.items()
    ]
    return work_through(jobs, options.output)


def work_through(jobs: Sequence[Job], output: Path) -> list[Outcome]:
    """Do the jobs, saying how each ended, and then write the table."""
    outcomes, launch = [], jobs[0].launch if jobs else Launch()
    progress = Bar(_outcomes(jobs), total=len(jobs), unit="case", is_wanted=len(jobs) > 1)
    for outcome in progress:
        if not (launch.member and outcome.was_finished):  # most likely by another process, which has said so
            show(outcome)
        outcomes.append(outcome)
    write_table(State(output))
    return outcomes


def _enrolled(
    inputs: Sequence[Path], options: Options, series: str | None, masks: Mapping[str, Path | None]
) -> tuple[dict[str, Found], dict[str, Any]]:
    """The cases under their names, and what their jobs share. `masks` are the options that fit one scan alone."""
    output, state = options.output, State(options.output)
    if any(path.resolve() == output.resolve() for path in inputs):
        raise UsageError(f"{output}: is both an input and the output folder; choose another output folder")
    table_files(output).check(*TABLES)
    found, identity = found_cases(inputs, output, series)
    for option, mask in masks.items():
        if mask and len(found) > 1:
            raise UsageError(f"{option} is one scan's mask, but the inputs hold {len(found)} cases")
    _check_writable(output)
    cases = registered(state, found, picked=bool(series))
    _forget_failures_that_are_gone(state, cases, inputs)
    with state.lock(".register"):
        return cases, {"identity": identity, "key": pairing_key(state.folder / "key.json")}


def _as_listed(options: Options, found: Found) -> Options:
    row = found.row
    return (
        replace(options, modality=row.modality or options.modality, lobes=row.lobes or options.lobes)
        if row
        else options
    )


def _outcomes(jobs: Sequence[Job]) -> Iterator[Outcome]:
    """First the cases that are free, then those that others had, which waits for them.

    So no process ends, and makes its launcher stop the others, before every case is done.
    """
    taken = []
    for job, outcome in run_jobs(jobs):
        if outcome:
            yield outcome
        elif not job.launch.is_done_by_another(State(job.options.output), job.name):
            taken.append(replace(job, waits=True))
    yield from (outcome for _, outcome in run_jobs(taken) if outcome)


def _check_writable(output: Path) -> None:
    try:
        output.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output).close()
    except OSError as error:
        raise cannot_write(output, error) from error


def _forget_failures_that_are_gone(state: State, cases: Collection[str], inputs: Sequence[Path]) -> None:
    """A failure keeps its row until its case succeeds or has left its input. A mistyped path does not stay."""
    roots = set(map(place, inputs))
    for name, failure in state.failures().items():
        if name not in cases and not failure.withdraws and (failure.is_missing or failure.root in roots):
            state.note_failure(name, None)


def _other_models(options: Options, cases: Collection[str]) -> Mapping[Modality, str]:
    others = {}
    for name, record in results_in(options.output, but=cases if options.overwrite else ()):
        bundle = options.bundle_for(record["modality"])
        if bundle.settings.modality == record["modality"] and bundle_hash(record) not in (None, bundle.hash):
            others[record["modality"]] = name
    return others
