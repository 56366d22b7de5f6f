"""What a bundle declares about its model: what goes in, and what comes out. No other code knows a channel's number."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from pipeline.errors import CovsegError
from pipeline.scans import Grid, Modality

FORMAT_VERSION = 2
LUNG_LABEL, LESION_LABEL = 1, 2  # in every mask file; the lung label is the healthy part
Role = Literal["lung", "lesion", "other"]
_NAME = re.compile("[a-z][a-z0-9_]{0,31}")
# A class's name becomes a file's name, and the start of keys such as `effusion_ml`.
_TAKEN = {
    "background",
    "mask",
    "probability",
    "disagreement",
    "lobes",
    "involvement",
    "largest_lesion",
    "known",
    "unsure",
}
_TAKEN_BY_DENSITY = {"ground_glass", "consolidation"}


@dataclass(frozen=True)
class OutputClass:
    """One output channel, a logit of its own.

    The `lung` role is the whole lung with its lesions. Every class with the `lesion` role counts as lesion, and
    `other` is neither lung nor lesion. Such a class may be `volumes_only`, and then has no result for a lone slice.
    With a `peak`, a connected mark counts only if its probability passes that somewhere. In a volume, one of an
    `other` class counts only from `least_ml` up, and if its median density is at least `least_hu`.
    """

    name: str
    role: Role
    threshold: float = 0.5
    volumes_only: bool = False
    peak: float | None = None
    least_ml: float | None = None
    least_hu: float | None = None

    def __post_init__(self) -> None:
        if self.role not in ("lung", "lesion", "other"):
            raise CovsegError(f"the class {self.name} has the role '{self.role}'; use lung, lesion or other")
        if not all(0 <= level <= 1 for level in (self.threshold, self.peak or 0)):
            raise CovsegError(f"the threshold and the peak of the class {self.name} must be from 0 to 1")
        if self.role != "other" and (self.least_ml, self.least_hu) != (None, None):
            raise CovsegError(
                f"only the role other takes least_ml and least_hu; remove them from the class {self.name}"
            )
        is_taken = self.name in _TAKEN or (self.name in _TAKEN_BY_DENSITY and self.role != "lesion")
        if not _NAME.fullmatch(self.name) or is_taken:
            raise CovsegError(f"'{self.name}' cannot name this class; use another word of lower-case letters and _")
        if (self.name == "lung") != (self.role == "lung") or (self.name == "lesion" and self.role != "lesion"):
            raise CovsegError("the class with the role lung must be named lung, and a class named lesion be one")

    @property
    def key(self) -> str:
        """How its measurements' keys start."""
        return f"{self.name}_lesion" if self.role == "lesion" else self.name


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """The `covseg` entry of a bundle's metadata. docs/extending.md describes each field."""

    modality: Modality
    windows: tuple[tuple[float, float], ...]
    size: int
    crop_to_lungs: bool
    classes: tuple[OutputClass, ...]
    network: dict[str, Any]
    neighbours: int = 0
    neighbour_mm: float = 3.0
    pitch_mm: float | None = None
    mirrors_lone_slices: bool = False
    checks_content: bool = True  # false for a bundle of other anatomy than the chest
    cuts_margins: bool = True  # of a radiograph, in training and in segmenting
    finds_lungs: bool = True  # false after training without one lung mask

    def __post_init__(self) -> None:
        if self.size < 32 or self.size % 32:
            raise CovsegError(f"the size must be a multiple of 32, not {self.size}")
        if (self.modality == "ct") != bool(self.windows) or any(low >= high for low, high in self.windows):
            raise CovsegError("a CT bundle needs windows such as [[-1250, 250]], and an X-ray bundle takes none")
        if self.neighbours not in range(9 if self.modality == "ct" else 1):
            raise CovsegError("neighbours must be a whole number from 0 to 8, and 0 for X-rays")
        if len({own.name for own in self.classes}) < len(self.classes) or not self.channels("lesion"):
            raise CovsegError("the classes need names of their own, and at least one must have the role lesion")

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> "ModelSettings":
        """`classes` may also be the short form, from each name to its role."""
        given = dict(entry)
        if (version := given.pop("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise CovsegError(f"the bundle has the format version {version}; upgrade covseg")
        if version == 1:
            given = _from_version_1(given)
        listed = given["classes"]
        pairs = [{"name": name, "role": listed[name]} for name in listed] if isinstance(listed, dict) else listed
        classes = tuple(OutputClass(**own) for own in pairs)
        finds_lungs = given.get("finds_lungs", True) and any(own.role == "lung" for own in classes)
        windows = tuple((low, high) for low, high in given["windows"])
        given.update(classes=classes, windows=windows, finds_lungs=finds_lungs)
        return cls(**given)

    def as_json(self) -> dict[str, Any]:
        classes = [
            {key: value for key, value in asdict(own).items() if value is not None and value is not False}
            for own in self.classes
        ]
        lists = {"windows": list(map(list, self.windows)), "classes": classes}
        entry = {"format_version": FORMAT_VERSION, **asdict(self), **lists}
        if not self.mirrors_lone_slices:  # a bundle from before this field keeps its hash
            del entry["mirrors_lone_slices"]
        return entry

    def as_oldest_json(self) -> dict[str, Any]:
        """In version 1's words wherever they suffice, so that a model keeps the hash that stored results name."""
        has_plain_classes = [(own.name, own.peak) for own in self.classes] == [("lesion", None), ("lung", None)]
        if not has_plain_classes or len(self.input_names) > 1 or self.pitch_mm or self.mirrors_lone_slices:
            return self.as_json()
        kept = {key: getattr(self, key) for key in ("modality", "size", "crop_to_lungs", "network", "finds_lungs")}
        thresholds = {f"{own.name}_threshold": own.threshold for own in self.classes}
        return {"format_version": 1, "window": self.window, **kept, **thresholds}

    @property
    def window(self) -> tuple[float, float] | None:
        """The one that people are shown."""
        return self.windows[0] if self.windows else None

    @property
    def input_names(self) -> list[str]:
        """The input channels: each window of each slice, from the feet to the head."""
        windows = [f"{low:g} to {high:g} HU" for low, high in self.windows] or ["grey values"]
        offsets = range(-self.neighbours, self.neighbours + 1)
        slices = [f"the slice {offset * self.neighbour_mm:+g} mm up" if offset else "the slice" for offset in offsets]
        return [f"{window} of {own}" for own in slices for window in windows]

    def context(self, index: int, count: int, spacing: float) -> list[int]:
        """The slices that the network is shown for slice `index` of `count`. The ends repeat, and so do far slices."""
        step = max(1, round(self.neighbour_mm / spacing)) if spacing <= 2 * self.neighbour_mm else 0
        return [min(max(index + step * own, 0), count - 1) for own in range(-self.neighbours, self.neighbours + 1)]

    def slab(self, spacing: float) -> int:
        """How many slices of this spacing are averaged into one that the network sees."""
        return max(1, round((self.pitch_mm or 0) / spacing))

    def channels(self, *roles: Role) -> list[int]:
        return [channel for channel, own in enumerate(self.classes) if own.role in roles]

    @cached_property
    def labels(self) -> dict[str, int]:
        """Each class's value in a class map: 1 for healthy lung, then the lesion classes, then the others."""
        further = [self.classes[channel].name for channel in self.channels("lesion") + self.channels("other")]
        return {"lung": LUNG_LABEL} | {name: label for label, name in enumerate(further, LESION_LABEL)}

    @property
    def further_classes(self) -> list[OutputClass]:
        """Those that the three labels of a mask do not tell apart."""
        return [own for own in self.classes if own.name not in ("lung", "lesion")]

    def for_grid(self, grid: Grid) -> "ModelSettings":
        """For a lone slice, less the further classes that only a volume shows well enough for a number."""
        if grid.is_volume:
            return self
        return replace(self, classes=tuple(own for own in self.classes if own.role != "other" or not own.volumes_only))

    def as_mask(self, class_map: np.ndarray) -> np.ndarray:
        """0 background, 1 healthy lung, 2 lesion."""
        if len(self.labels) == LESION_LABEL:
            return class_map
        mask = np.minimum(class_map, LESION_LABEL)
        mask *= class_map < LESION_LABEL + len(self.channels("lesion"))
        return mask


def _from_version_1(entry: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had one window, and always a lesion and a lung output, and was trained on films with their margins."""
    window = entry.pop("window")
    classes = [{"name": name, "role": name, "threshold": entry.pop(f"{name}_threshold")} for name in ("lesion", "lung")]
    return entry | {"windows": [window] if window else [], "classes": classes, "cuts_margins": False}
