"""A result folder's name for each case."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from pipeline.scans import pictures, volumes
from pipeline.scans.case import Case
from pipeline.scans.discovery import find_cases
from pipeline.storage import joint_hash

SUMMARY, INDEX = "summary.csv", "index.html"
_SUFFIX = re.compile("(?i)(" + "|".join(map(re.escape, (*pictures.SUFFIXES, *volumes.SUFFIXES, ".dcm", ".zip"))) + ")$")
_LONGEST = 150  # bytes


def named_cases(inputs: Sequence[Path], series: str | None, skip: Callable[[Path], bool]) -> dict[str, Case]:
    """Each case once, under its path within its input. Names that would clash all get a tag from their full path."""
    found: dict[object, tuple[str, Case]] = {}
    for root in inputs:
        for case in find_cases(root, series, skip):
            key = os.path.abspath(case.source), case.series, len(case.files)  # noqa: PTH100 (links keep their names)
            found.setdefault(key, (_name(root, case), case))
    uses = Counter([SUMMARY, INDEX, *(name.casefold() for name, _ in found.values())])
    return {
        name if uses[name.casefold()] == 1 else f"{name}-{joint_hash([key])[:8]}": case
        for key, (name, case) in found.items()
    }


def _name(root: Path, case: Case) -> str:
    within = case.source.relative_to(root).parts if case.source.is_relative_to(root) else ()
    parts = within or (Path(os.path.abspath(case.source)).name,)  # noqa: PTH100
    name = "_".join(_SUFFIX.sub("", part) for part in parts)
    if case.identity.redact(name) != name:
        return f"case-{joint_hash([case.series])[:8]}"
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name.encode(errors="replace")[-_LONGEST:].decode(errors="ignore"))
    return name.lstrip("=+-@. ").rstrip(". ") or "case"
