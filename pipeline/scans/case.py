"""A case: something that was found among the inputs and can be read as one Scan."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from pipeline.errors import CovsegError, reading
from pipeline.scans import volumes
from pipeline.scans.files import InputFile
from pipeline.scans.identity import Identity
from pipeline.scans.read import read_file
from pipeline.scans.scan import Modality, Scan
from pipeline.storage import joint_hash

_DATA_FILE = re.compile(rb"^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Case:
    """A picture or a volume file. `source` is the file or folder that messages name."""

    source: Path
    files: tuple[InputFile, ...] = ()
    identity: Identity = field(default_factory=Identity)
    series: str = ""
    notes: tuple[str, ...] = ()

    is_dicom: ClassVar[bool] = False

    @property
    def states_modality(self) -> bool:
        """Whether `--modality` has no say. A volume file is a CT."""
        return self.source.name.lower().endswith(volumes.SUFFIXES)

    def read(self, modality: Modality | None) -> Scan:
        scan = self._read(modality)
        return replace(scan, notes=(*self.notes, *scan.notes))

    def _read(self, modality: Modality | None) -> Scan:
        with self.files[0].on_disk() as path:
            return read_file(path, modality)

    def content_hash(self) -> str:
        """The same for the same bytes, wherever they lie and whatever they are called."""
        files = list(self.files)
        if self.source.suffix.lower() in (".mhd", ".nhdr"):
            with reading(self.source, "a header"), files[0].open() as header:
                beside = [self.source.parent / name.decode() for name in _DATA_FILE.findall(header.read(2**16))]
            files += [InputFile(path) for path in beside if path.is_file()]
        return joint_hash(sorted(file.hash() for file in files))


@dataclass(frozen=True, kw_only=True)
class Refused(Case):
    """An input that is already known to be unusable. It fails when it is read, like any other."""

    reason: str

    def _read(self, modality: Modality | None) -> Scan:
        raise CovsegError(self.reason)
