"""What a run says on the terminal, which several processes may share."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from pipeline.progress import Bar
from pipeline.results.summary import Outcome


def say(text: str, stream: TextIO | None = None) -> None:
    """One write, newline included, so that another process's lines cannot come in between."""
    stream = stream or sys.stdout
    with Bar.external_write_mode(stream):
        stream.write(text + "\n")
        stream.flush()


def conclude(outcomes: Sequence[Outcome], output: Path) -> int:
    """Say how a run ended. Returns its exit status."""
    failed = sum(bool(outcome.error) for outcome in outcomes)
    say(f"{len(outcomes) - failed} ok, {failed} failed. The results are in {output}")
    return int(failed > 0)


def show(outcome: Outcome) -> None:
    """The number, and under it whatever was noticed."""
    if outcome.error:
        say(f"covseg: {outcome.error}", sys.stderr)
        return
    found, result = outcome.measurements, "no number"
    if found["involvement_percent"] is not None:
        volumes = "" if found["lung_ml"] is None else f" ({found['lesion_ml']:.0f} of {found['lung_ml']:.0f} mL)"
        result = f"{found['involvement_percent']:.1f}% of the lungs involved{volumes}"
    if found.get("severity_score") is not None:
        estimated = " from lobes estimated by shape" if found.get("lobes_from") == "shape" else ""
        result += f", severity score {found['severity_score']}{estimated}"
    first = (
        f"{outcome.case}: {result}"
        + " [edited]" * bool(found.get("edited"))
        + (" [finished earlier]" if outcome.was_finished else "")
    )
    say("\n  ".join([first, *found["notes"]]))
