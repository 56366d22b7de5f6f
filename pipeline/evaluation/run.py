"""`covseg evaluate`: score bundles as `covseg segment` runs them, and masks made elsewhere, and compare them."""

import time
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from pipeline.bundle import DEFAULTS, Bundle
from pipeline.checks.chest import check_chest
from pipeline.datalist import Item, load_datalist, load_split, split_name
from pipeline.errors import ContentError, UsageError
from pipeline.evaluation import comparison
from pipeline.evaluation.evaluation import COMPARISON_FILES, SCORE_FILES, Evaluation, evaluation_files, pooled
from pipeline.evaluation.mask_folder import further_classes, score_masks
from pipeline.evaluation.mask_labels import given_labels
from pipeline.evaluation.mask_names import find_masks
from pipeline.evaluation.scorer import Scorer
from pipeline.inference.predict import predict
from pipeline.inference.runtime import Device, Network, load_network
from pipeline.model import ModelSettings
from pipeline.progress import Bar
from pipeline.results.tables import csv_bytes
from pipeline.segmenting import checked


def evaluate(
    datalist: Path | None,
    bundles: Sequence[str],
    saved: Sequence[Path],
    split: str,
    output: Path,
    device: Device,
    *,
    masks: Sequence[Path] = (),
    labels: Sequence[str] = (),
    trusted: bool = False,
) -> str:
    """Returns the table, of saved evaluations, bundles and folders of `masks` in that order.

    One evaluation is saved in `output`, and several in a folder each.
    """
    scores_anew = bool(bundles or masks or not saved)
    if scores_anew and not datalist:
        raise UsageError("give a DATALIST.json to score bundles or masks on, or --results to compare saved evaluations")
    if labels and not masks:
        raise UsageError("--labels says what the values in --masks are; give both")
    items = load_split(datalist, split) if datalist and scores_anew else []
    opened = [Bundle.open(name, trusted=trusted) for name in bundles]
    if items and not (bundles or masks):
        opened = [Bundle.shipped(DEFAULTS[items[0].modality])]
    names = _distinct([own.resolve().name for own in (*saved, *(bundle.root for bundle in opened), *masks)])
    evaluations = {name: Evaluation.load(folder) for name, folder in zip(names, saved, strict=False)}
    folders = {name: output / name if len(names) > 1 else output for name in names[len(saved) :]}
    check_outputs(output, [*folders.values()])
    # Masks go first, so that a fault in them is found before any network runs.
    of_masks = _of_masks(datalist, masks, labels, items, split_name(split)) if datalist and masks else []
    of_bundles = (_scored(bundle, items, split_name(split), device) for bundle in opened)
    for (name, folder), evaluation in zip(folders.items(), chain(of_bundles, of_masks), strict=True):
        evaluations[name] = evaluation
        evaluation.save(folder)
    return write_comparison(output, evaluations)


def pool_folds(saved: Sequence[Path], output: Path) -> str:
    """Save the evaluations of a cross-validation's folds as one, and return its table."""
    if len(saved) < 2:
        raise UsageError("--pool takes the saved evaluations of two or more folds")
    check_outputs(output, [output])
    evaluation = pooled({folder: Evaluation.load(folder) for folder in saved})
    evaluation.save(output)
    return write_comparison(output, {output.resolve().name: evaluation})


def check_outputs(output: Path, score_folders: Sequence[Path]) -> None:
    evaluation_files(output).check(*COMPARISON_FILES)
    for folder in score_folders:
        evaluation_files(folder).check(*SCORE_FILES)


def write_comparison(output: Path, evaluations: Mapping[str, Evaluation]) -> str:
    rows = comparison.table_rows(evaluations)
    table = comparison.as_markdown(rows) + comparison.notes(evaluations)
    files = evaluation_files(output)
    if examples := {name: own.examples for name, own in evaluations.items() if own.examples is not None}:
        with files.replacing("overlays.png") as partial:
            comparison.plot_overlays(partial, examples)
    elif files.is_own("overlays.png"):
        (output / "overlays.png").unlink()
    files.write("table.csv", csv_bytes(list(comparison.COLUMNS), rows))
    files.write("table.md", table.encode())
    return table


def _of_masks(
    datalist: Path, folders: Sequence[Path], labels: Sequence[str], items: Sequence[Item], split: str
) -> list[Evaluation]:
    given = given_labels(labels, further_classes(items))
    all_images = {item.image for own in load_datalist(datalist).values() for item in own}
    found = [find_masks(folder, [item.image for item in items], all_images) for folder in folders]
    return [score_masks(folder, own, given, items, split) for folder, own in zip(folders, found, strict=True)]


def _scored(bundle: Bundle, items: Sequence[Item], split: str, device: Device) -> Evaluation:
    scorer, network = Scorer(bundle.settings, items, split), load_network(bundle, device)
    for item in Bar(items, desc=bundle.name, unit="case"):
        _score(item, bundle.settings, network, scorer)
    return scorer.of_bundle(bundle)


def _score(item: Item, model: ModelSettings, network: Network, scorer: Scorer) -> None:
    """What `covseg segment` refuses for its content is scored as a case in which nothing was found."""
    scan, refused = item.read_scan(model.modality), None
    started = time.perf_counter()
    try:
        shown = checked(item.image, scan, model)
        class_map = predict(shown, model, network).class_map()
        check_chest(item.image, shown, class_map, model)
    except ContentError as error:
        class_map = np.zeros(scan.grid.shape, np.uint8, order="F")
        refused = str(error).removeprefix(f"{item.image}: ")  # the path may name the patient
    scorer.add(item, scan, class_map, time.perf_counter() - started, refused)


def _distinct(names: Sequence[str]) -> list[str]:
    return [f"{name}-{number}" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]
