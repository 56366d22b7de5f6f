"""A run's output folder as a bundle of its own."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.bundle import METADATA, SHIPPED, WEIGHTS, Bundle, ModelSettings
from pipeline.errors import CovsegError
from pipeline.storage import read_json, remove_partial_files, write_bytes, write_json

CHECKPOINT = Path("checkpoint.pt")


@dataclass(frozen=True, kw_only=True)
class Run:
    """What a train config has settled. `recipe` holds its top-level settings, overrides included."""

    bundle_root: str
    output_dir: str | None
    datalist: str | None
    model: ModelSettings
    recipe: dict[str, Any]

    @property
    def folder(self) -> Path:
        if not self.output_dir:
            raise CovsegError("give --output_dir RUN, the folder that becomes the trained bundle")
        return Path(str(self.output_dir)).resolve()

    def check_folder(self, *, resumable: Path = CHECKPOINT) -> None:
        """Refuse a folder in which training would replace something that it did not make."""
        if self.folder.is_relative_to(SHIPPED.resolve()):
            raise CovsegError(f"{self.folder}: is inside the shipped bundles; choose another --output_dir")
        if (self.folder / WEIGHTS).exists() and not (self.folder / resumable).exists():
            raise CovsegError(
                f"{self.folder}: holds a trained bundle and no checkpoint; choose another --output_dir, "
                "and name this one with --initial_bundle to train on from it"
            )

    def describe(self) -> str:
        settings = {"datalist": self.datalist, "output_dir": str(self.folder), **vars(self.model), **self.recipe}
        return "\n".join(["Settings in force:", *(f"  {key}: {json.dumps(value)}" for key, value in settings.items())])

    def write_configs(self, *, finds_lungs: bool) -> None:
        """Copy the source bundle's configs and licence, with the settings in force written in."""
        source = Bundle.open(self.bundle_root)
        for part in (".", "configs", "docs", "models"):
            remove_partial_files(self.folder / part)
        for path in sorted((source.root / "configs").glob("*.json")):
            content = read_json(path)
            if path.name == METADATA.name:
                content = self._metadata(content, finds_lungs)
            elif path.name == "train.json":
                content |= self.recipe
            write_json(self.folder / "configs" / path.name, content)
        write_bytes(self.folder / "LICENSE", (source.root / "LICENSE").read_bytes())
        if not (self.folder / "docs/README.md").exists():
            card = (
                f"# {self.folder.name}\n\nA covseg bundle trained from the configs of `{source.name}`. "
                "Its settings are in `configs/`, and its scores by epoch in `history.csv`.\n\n"
                "Research use only; not a medical device. Add the training data, its terms and test figures here.\n"
            )
            write_bytes(self.folder / "docs/README.md", card.encode())

    def _metadata(self, metadata: dict[str, Any], finds_lungs: bool) -> dict[str, Any]:
        tensors = metadata["network_data_format"]
        for tensor in (tensors["inputs"]["image"], tensors["outputs"]["pred"]):
            tensor["spatial_shape"] = [self.model.size] * 2
        data_source = f"The datalist {Path(str(self.datalist)).name}"
        settings = vars(self.model) | {"finds_lungs": finds_lungs}
        return metadata | {"name": self.folder.name, "data_source": data_source, "covseg": settings}
