"""The teacher's half of self-training. The student is an ordinary run, whose augmentation is its noise."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.bundle import Bundle
from pipeline.datalist import UNSURE, Item, Mask, datalist_files, load_datalist, save_datalist
from pipeline.errors import ContentError, CovsegError
from pipeline.inference.cleanup import TISSUE, enclosed
from pipeline.inference.predict import predict
from pipeline.inference.prediction import Prediction
from pipeline.inference.runtime import Device, load_network
from pipeline.inference.window import to_hounsfield
from pipeline.model import LESION_LABEL, LUNG_LABEL, ModelSettings
from pipeline.ownership import OwnFiles
from pipeline.progress import Bar
from pipeline.results import masks
from pipeline.scans import Scan
from pipeline.segmenting import checked
from pipeline.storage import joint_hash
from pipeline.training import corrections

_UNSURE_LABEL = 200


def label_datalist(
    path: Path, teacher: Bundle, output: Path, *, lungs: bool, complete: bool = False, device: Device
) -> int:
    """Write a datalist whose unlabelled images have joined the training split, and return how many were labelled.

    With `lungs`, training items that lack a lung mask get the teacher's, and with `complete` every class of the
    teacher's that they lack. A picture that the content check refuses gets none. Validation and test stay as they are.
    """
    datalist, model = load_datalist(path), teacher.settings
    if output.resolve() == path.resolve():
        raise CovsegError(f"{output}: is the datalist to read; choose another name")
    datalist_files(output).check(output.name)
    if lungs and not model.finds_lungs:
        raise CovsegError(f"{teacher.root}: was trained without lung masks, so it cannot add any")
    held_out = {(item.source, item.patient) for split in ("validation", "test") for item in datalist[split]}
    offered = set(_values(model))
    wanted = {item: offered for item in datalist["unlabelled"] if (item.source, item.patient) not in held_out}
    for item in datalist["training"]:
        if lacking := (offered if complete else {"lung"} if lungs else set()) - {mask.name for mask in item.masks}:
            wanted[item] = lacking
    if not wanted:
        raise CovsegError(f"{path}: has no unlabelled image of a patient outside validation and test; add some")
    names = [masks.file_name(_mask_stem(item), is_picture=kind) for item in wanted for kind in (True, False)]
    files = OwnFiles(output.with_name(f"{output.stem}_model_labels"), dict.fromkeys(names, b""))
    files.check(*names)
    unlabelled, labelled = set(datalist["unlabelled"]), {}
    for item, lacking in Bar(wanted.items(), unit="image"):
        own = replace(item, masks=(), source=f"{item.source} (model-labelled)") if item in unlabelled else item
        try:
            added = _written_masks(own, lacking, teacher, files, device)
        except ContentError as error:
            Bar.write(f"Not labelled: {error}")
            continue
        labelled[item] = replace(own, masks=(*own.masks, *added), model_labelled=True, known_values=None)
    count = len(labelled)
    training = [labelled.pop(item, item) for item in datalist["training"]] + list(labelled.values())
    save_datalist(output, {**datalist, "training": training, "unlabelled": []})
    return count


def _values(model: ModelSettings) -> dict[str, tuple[int, ...]]:
    """Of each class that the model can label, in its class map."""
    lesions = tuple(model.labels[model.classes[channel].name] for channel in model.channels("lesion"))
    values = {name: (label,) for name, label in model.labels.items()} | {
        "lesion": lesions,
        "lung": (LUNG_LABEL, *lesions),
    }
    return {name: own for name, own in values.items() if name != "lung" or model.finds_lungs}


def _written_masks(item: Item, classes: set[str], teacher: Bundle, files: OwnFiles, device: Device) -> list[Mask]:
    model = teacher.settings
    scan = item.read_scan(model.modality)
    shown = checked(item.image, scan, model)
    class_map = _corrected(item, shown, predict(shown, model, load_network(teacher, device)))
    name = masks.file_name(_mask_stem(item), is_picture=scan.is_picture)
    with files.replacing(name) as partial:
        masks.write_mask(partial, class_map, scan.grid)
    values = {key: own for key, own in _values(model).items() if key in classes}
    if class_map.max() == _UNSURE_LABEL and not item.mask(UNSURE):
        values[UNSURE] = (_UNSURE_LABEL,)
    return [Mask(key, files.folder / name, own) for key, own in values.items()]


def _mask_stem(item: Item) -> str:
    return joint_hash([item.image])[:16]


def _corrected(item: Item, scan: Scan, prediction: Prediction) -> np.ndarray:
    grid, model = scan.grid, prediction.settings
    class_map = prediction.class_map()
    if scan.modality != "ct" or not model.finds_lungs:
        return class_map
    slices, labels = grid.to_slices(class_map), grid.to_slices(model.as_mask(class_map)).copy()
    hounsfield = to_hounsfield(scan.slices, scan.intensity)
    if not grid.is_volume:  # a teacher may take lettering around the body for vessels in a lung
        slices[0] *= enclosed(slices[0] > 0, hounsfield[0] > TISSUE)
        return class_map
    own = {name: grid.to_slices(mask) for name, mask in item.references(grid, model).items()}
    given = {"lesion": own["lesion"]} if "lesion" in own else {}
    inside = {"lung", "lesion", UNSURE, *(model.classes[channel].name for channel in model.channels("lesion"))}
    if others := [mask & ~given.get("lesion", np.False_) for name, mask in own.items() if name not in inside]:
        given["outside"] = np.logical_or.reduce(others)
    probability = grid.to_slices(prediction.lesion_probability())
    found = corrections.corrected_volume(
        hounsfield, grid.slice_spacing, labels > 0, labels == LESION_LABEL, probability, given
    )
    slices[(labels > 0) & ~found.lung] = 0
    slices[found.lung & ~found.lesion] = LUNG_LABEL
    slices[found.lesion & (labels != LESION_LABEL)] = LESION_LABEL
    slices[found.unsure] = _UNSURE_LABEL
    return class_map
