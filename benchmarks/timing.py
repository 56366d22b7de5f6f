"""Whole processes, timed in turn so that all see the same machine."""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

Command = Sequence[Any]  # text and paths


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    runs: int


def time_all(commands: Mapping[str, Command], output: Path, runs: int, patience: float = 60) -> dict[str, Timing]:
    """Median seconds and peak memory. `output` is emptied before each run. One slower than `patience` runs once."""
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            if not samples[name] or samples[name][0][0] < patience:
                shutil.rmtree(output, ignore_errors=True)
                samples[name].append(_once(command, output.with_suffix(".log")))
    return {
        name: Timing(statistics.median(seconds for seconds, _ in own), max(peak for _, peak in own), len(own))
        for name, own in samples.items()
    }


def _once(command: Command, log: Path) -> tuple[float, float]:
    """GNU time starts the command, because a child of this process would inherit its peak memory."""
    peak = log.with_suffix(".peak")
    started = time.perf_counter()
    with log.open("wb") as file:
        done = subprocess.run(["time", "--format=%M", f"--output={peak}", *command], stdout=file, stderr=file)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read_text()[-3000:]}")
    return time.perf_counter() - started, int(peak.read_text()) / 1024
