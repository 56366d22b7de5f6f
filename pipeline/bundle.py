"""A bundle folder, and the settings in its metadata that every way of running it shares."""

import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline.errors import CovsegError, UsageError, reading
from pipeline.scans import Modality
from pipeline.storage import file_hash, joint_hash, read_json

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parents[1] / "bundles"
DEFAULTS: dict[Modality, str] = {"ct": "ct_lesion", "xray": "xray_lesion"}
METADATA = Path("configs/metadata.json")
WEIGHTS = Path("models/model.pt")
LESION, LUNG = 0, 1  # the networks' output channels


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """The `covseg` entry of a bundle's metadata."""

    modality: Modality
    window: tuple[float, float] | None
    size: int
    crop_to_lungs: bool
    lesion_threshold: float
    lung_threshold: float
    network: dict[str, Any]
    finds_lungs: bool = True  # false after training without one lung mask
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if self.format_version > FORMAT_VERSION:
            raise CovsegError(f"the bundle has the format version {self.format_version}; upgrade covseg")
        if self.size < 32 or self.size % 32:
            raise CovsegError(f"the size must be a multiple of 32, not {self.size}")


@dataclass(frozen=True)
class Bundle:
    root: Path

    @classmethod
    def open(cls, name_or_folder: Path | str) -> "Bundle":
        """A folder, or else the shipped bundle of that name."""
        for root in (Path(name_or_folder), SHIPPED / name_or_folder):
            if (root / METADATA).is_file():
                return cls(root.resolve())
        names = ", ".join(sorted(path.parents[1].name for path in SHIPPED.glob(f"*/{METADATA.as_posix()}")))
        raise UsageError(f"{name_or_folder}: is not a bundle; give a folder with {METADATA}, or one of {names}")

    @classmethod
    def shipped(cls, name: str) -> "Bundle":
        return cls.open(SHIPPED / name)

    @property
    def name(self) -> str:
        return self.root.name

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return read_json(self.root / METADATA)

    @cached_property
    def settings(self) -> ModelSettings:
        with reading(self.root / METADATA, "the metadata of a covseg bundle"):
            return ModelSettings(**self.metadata["covseg"])

    @property
    def weights(self) -> Path:
        if not (self.root / WEIGHTS).is_file():
            raise CovsegError(f"{self.root}: has no {WEIGHTS}; train it with `python -m monai.bundle run training`")
        return self.root / WEIGHTS

    @cached_property
    def network_hash(self) -> str:
        """Changes with whatever a compiled graph depends on."""
        return joint_hash([file_hash(self.weights), self.settings.network, self.settings.size])

    @cached_property
    def hash(self) -> str:
        """Changes with whatever a mask depends on."""
        return joint_hash([self.network_hash, vars(self.settings)])


def running_root() -> str:
    """The bundle whose config is being run. MONAI passes no root, but puts it second on `sys.path`."""
    return next((folder for folder in sys.path[1:] if (Path(folder) / METADATA).is_file()), ".")
