"""Score a folder of masks that another tool made, as a bundle's would be."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.bundle import DEFAULTS, Bundle
from pipeline.datalist import UNSURE, Item
from pipeline.evaluation.evaluation import Evaluation
from pipeline.evaluation.mask_labels import Meanings
from pipeline.evaluation.scorer import Scorer
from pipeline.model import LESION_LABEL, ModelSettings, OutputClass
from pipeline.progress import Bar
from pipeline.scans import Modality
from pipeline.scans.mask_classes import painted
from pipeline.scans.masks import read_mask_file
from pipeline.scans.segments import is_part_of
from pipeline.storage import file_hash, joint_hash


def further_classes(items: Sequence[Item]) -> list[str]:
    """Those beyond lung and lesion that there are references for."""
    return sorted({mask.name for item in items for mask in item.masks} - {"lung", "lesion", UNSURE})


def score_masks(
    folder: Path, masks: Mapping[Path, Path], given: Mapping[int, str], items: Sequence[Item], split: str
) -> Evaluation:
    """`masks` has each image's file in `folder`, and `given` the user's labels."""
    further = further_classes(items)
    model, meanings = _model(items[0].modality, further), Meanings(folder, given, further)
    scorer = Scorer(model, items, split)

    def score(item: Item) -> None:
        scan = item.read_scan(model.modality)
        file = read_mask_file(masks[item.image], scan)
        labels = {value: _label(name, model) for value, name in meanings.of(file).items()}
        class_map = painted(file, labels)
        del file  # a volume's worth of memory
        scorer.add(item, scan, class_map)

    for item in Bar(items, desc=folder.name, unit="case"):
        score(item)
    about = {
        "bundle": folder.resolve().name,
        "hash": joint_hash(map(file_hash, masks.values())),
        "labels": meanings.summary(),
    }
    classes = {name for _, name in meanings.declared} or {"lesion"}
    return scorer.finish(about, classes | {"lesion" for name in classes if is_part_of(name, "lesion")})


def _model(modality: Modality, further: Collection[str]) -> ModelSettings:
    """One with every class that could be scored. The shipped bundle lends the window of the overlays."""
    classes = [OutputClass(name, "lesion" if is_part_of(name, "lesion") else "other") for name in ("lesion", *further)]
    return replace(Bundle.shipped(DEFAULTS[modality]).settings, classes=(*classes, OutputClass("lung", "lung")))


def _label(name: str, model: ModelSettings) -> int:
    """Without references of its own, a kind of lesion is just lesion, and any other class background."""
    return model.labels.get(name, LESION_LABEL if is_part_of(name, "lesion") else 0)
