"""The cases of an inference config: found and named as `covseg segment` does, and saved as masks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from monai.engines import SupervisedEvaluator
from monai.transforms import MapTransform

from pipeline.cohort.names import found_cases
from pipeline.cohort.register import registered
from pipeline.cohort.state import State
from pipeline.components.loading import grid_of
from pipeline.errors import CovsegError, ending_the_command
from pipeline.model import ModelSettings
from pipeline.ownership import OwnFiles
from pipeline.results import masks


@ending_the_command()
def input_cases(*, inputs: str | Sequence[str] | None, output_dir: str | None) -> list[dict[str, str]]:
    """The data for a `Dataset`: each case in the files and folders `inputs`, with its name in `output_dir`."""
    paths = [Path(str(path)) for path in np.atleast_1d(inputs or [])]
    if not paths or not output_dir:
        return []
    output = Path(str(output_dir))
    output.mkdir(parents=True, exist_ok=True)
    cases = registered(State(output), found_cases(paths, output)[0], picked=False)
    return [{"image": str(found.case.source), "case": name} for name, found in cases.items()]


@ending_the_command()
def infer(*, evaluator: SupervisedEvaluator) -> None:
    """Run `evaluator`, which must have cases."""
    if not evaluator.state.epoch_length:
        raise CovsegError("give --input SCAN and --output_dir OUT")
    evaluator.run()


class SaveImageMaskd(MapTransform):
    """Write the class map under `keys` as `<output_dir>/<case>/mask.*`, and a file for each further class of `model`.

    `overwrite` lets it replace its own earlier masks. MONAI Deploy drops this step, because its name holds "SaveImage".
    MONAI Label keeps it and names no case, so nothing is then written.
    """

    def __init__(self, keys: str, *, model: ModelSettings, output_dir: str | None, overwrite: bool) -> None:
        super().__init__(keys)
        self.model, self.output_dir, self.overwrite = model, output_dir, overwrite

    def __call__(self, data: dict[Any, Any]) -> dict[Any, Any]:
        if "case" not in data:
            return data
        image, folder = data["image"], Path(str(self.output_dir)) / data["case"]
        class_map, grid = data[self.keys[0]].numpy()[0], grid_of(image)
        for stem, relabel in masks.mask_files(self.model.for_grid(grid)).items():
            name = masks.file_name(stem, is_picture=bool(image.meta["is_picture"]))
            if (folder / name).exists() and not self.overwrite:
                raise CovsegError(f"{folder / name}: exists; give --overwrite True to replace it")
            with OwnFiles(folder, {name: b""}).replacing(name) as partial:
                masks.write_mask(partial, class_map, grid, relabel)
        return data
