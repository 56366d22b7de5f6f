"""Cases in worker processes, so that a decoder's crash costs one case and not the cohort."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from pipeline.cohort.job import Job
from pipeline.inference.runtime import uses_cuda
from pipeline.results.summary import Outcome
from pipeline.threads import core_count

_MOST_WORKERS = 4  # each holds a whole scan in memory
_CRASHED = "crashed its process, so it is damaged or too large for the memory; export it again"


def run_jobs(jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome | None]]:
    """Yield outcomes as they come. A worker has one job at a time, so that a crash names its case."""
    if len(jobs) < 2:
        yield from ((job, job.run(progress=True)) for job in jobs)
        return
    count = 1 if uses_cuda(jobs[0].options.device) else min(core_count(), _MOST_WORKERS, len(jobs))
    waiting, workers = deque(jobs), [_Worker(core_count() // count) for _ in range(count)]
    try:
        for worker in workers:
            worker.begin(waiting.popleft())
        while busy := [worker for worker in workers if worker.job]:
            ready = wait([worker.connection for worker in busy])
            for worker in [worker for worker in busy if worker.connection in ready]:
                finished = worker.finish()
                if waiting:
                    worker.begin(waiting.popleft())
                yield finished
    finally:
        for worker in workers:
            worker.stop()


class _Worker:
    """A process that does jobs. A pool would do it too, but its threads rule out forking."""

    def __init__(self, cores: int) -> None:
        self.job: Job | None = None
        self._cores = cores
        self._start()

    def begin(self, job: Job) -> None:
        if not self._process.is_alive():
            self._start()
        self.job = job
        with suppress(ConnectionError):  # it has just died, which `finish` finds
            self.connection.send(job)

    def finish(self) -> tuple[Job, Outcome | None]:
        job, self.job = self.job, None
        assert job
        try:
            answer = self.connection.recv()
        except (EOFError, OSError):
            self.stop()
            return job, job.fail(f"{job.found.case.source}: {_CRASHED}")
        if isinstance(answer, Exception):
            raise answer
        return job, answer

    def stop(self) -> None:
        """A result folder is whole or absent, so this is safe at any moment."""
        self._process.kill()
        self._process.join()
        self.connection.close()

    def _start(self) -> None:
        # A fork has nothing to import, which saves a second. It is not safe beside threads or torch, or on macOS.
        may_fork = sys.platform == "linux" and threading.active_count() == 1 and "torch" not in sys.modules
        context = multiprocessing.get_context("fork") if may_fork else multiprocessing.get_context("spawn")
        self.connection, its_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(its_end, self._cores), daemon=True)
        self._process.start()
        its_end.close()


def _serve(connection: Connection, cores: int) -> None:
    os.environ["OMP_NUM_THREADS"] = str(cores)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):  # the parent has gone
        while True:
            job = connection.recv()
            try:
                answer = job.run()
            except Exception as error:  # no fault of the case, such as an output folder that cannot be locked
                answer = error
            connection.send(answer)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
