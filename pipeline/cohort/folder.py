"""A case's result folder, which appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import CovsegError
from pipeline.storage import cannot_write, read_json

FORMAT_VERSION = 1
MEASUREMENTS = "measurements.json"
SEG, SR = "seg.dcm", "sr.dcm"
_OWN_STEMS = {"mask", "measurements", "report", "thumbnail", "seg", "sr", "probability", "disagreement"}
_OWN_SUFFIXES = {"nii.gz", "png", "json", "html", "jpg", "dcm"}


def is_result(folder: Path) -> bool:
    return (folder / MEASUREMENTS).is_file() and (folder / "report.html").is_file()


@dataclass(frozen=True)
class ResultFolder:
    """Files are made under the hidden `.work` folder beside it, and come into place by one rename."""

    path: Path

    @property
    def _work(self) -> Path:
        return self.path.parent / ".work" / self.path.name

    def record(self) -> dict[str, Any] | None:
        """The content of measurements.json, if the case is finished."""
        if not self.path.exists() or (self.path.is_dir() and not any(self.path.iterdir())):
            return None
        record = read_json(self.path / MEASUREMENTS) if (self.path / MEASUREMENTS).is_file() else None
        if not isinstance(record, dict) or not {"input_hash", "bundle", "notes"} <= record.keys():
            raise CovsegError(
                f"{self.path}: exists and is not a covseg result; move it or choose another output folder"
            )
        return record

    def check_replaceable(self) -> None:
        """With --overwrite, a damaged result may go, but never a folder of something else."""
        if not (self.path / MEASUREMENTS).is_file() and not (self.path / "report.html").is_file():
            self.record()

    @contextmanager
    def staging(self, *, replace: bool) -> Iterator[Path]:
        """Yield an empty folder to fill. It then replaces the result, or else adds the files that the result lacks."""
        staged = self._work / f"new-{os.getpid()}"
        try:
            staged.mkdir(parents=True)
            yield staged
            for file in staged.iterdir():
                with file.open("r+b") as written:
                    os.fsync(written.fileno())
            if replace:
                if self.path.exists():
                    self.path.rename(self._work / "old")
                staged.rename(self.path)
            else:
                for file in staged.iterdir():
                    if file.name in (SEG, SR) or not (self.path / file.name).exists():  # those two refer to each other
                        file.replace(self.path / file.name)
        except OSError as error:
            raise cannot_write(self.path, error) from error
        finally:
            self.tidy()

    def tidy(self) -> None:
        """Finish or undo what an interrupted run left. Files that the user added to a result are carried over."""
        if not self._work.exists():
            return
        old = self._work / "old"
        if old.exists() and not self.path.exists():
            old.rename(self.path)
        for file in old.iterdir() if old.exists() else ():
            stem, _, suffix = file.name.partition(".")
            if stem not in _OWN_STEMS or suffix not in _OWN_SUFFIXES:
                file.rename(self.path / file.name)
        # Renamed first, so that a run still working there fails rather than publishing what is left.
        shutil.rmtree(self._work.rename(self._work.with_name(f".gone-{os.getpid()}")))
