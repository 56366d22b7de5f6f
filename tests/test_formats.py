"""What users stored in format version 1 must open whole in every later release."""

from pathlib import Path

import pytest
from support import load_json

from pipeline.datalist import Item, load_datalist
from pipeline.evaluation.evaluation import Evaluation
from pipeline.evaluation.summary import summarise

DATALIST = """{"format_version": 1, "validation": [], "test": [], "left_out": ["a note"],
  "training": [{"image": "a.png", "modality": "ct", "source": "s", "patient": "p", "lesion_mask": "m.png",
    "lung_mask": "m.png", "lesion_values": [2], "lung_values": [1, 2], "known_values": [0, 1, 2],
    "model_labelled": true}],
  "unlabelled": [{"image": "../b.png", "modality": "xray", "source": "s", "patient": "q"}]}"""
SAVED = sorted(path.parent for path in (Path(__file__).parents[1] / "benchmarks/results").glob("*/*/cases.csv"))


def test_a_datalist(tmp_path):
    (tmp_path / "list.json").write_text(DATALIST)
    datalist, mask = load_datalist(tmp_path / "list.json"), tmp_path / "m.png"
    masks = {
        "lesion_mask": mask,
        "lung_mask": mask,
        "lesion_values": (2,),
        "lung_values": (1, 2),
        "known_values": (0, 1, 2),
    }
    assert datalist["training"] == [
        Item(image=tmp_path / "a.png", modality="ct", source="s", patient="p", model_labelled=True, **masks)
    ]
    assert datalist["unlabelled"] == [Item(image=tmp_path.parent / "b.png", modality="xray", source="s", patient="q")]


@pytest.mark.parametrize("folder", SAVED, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_a_saved_evaluation_gives_its_published_figures_again(folder):
    again = summarise(Evaluation.load(folder).cases)
    for source, figures in load_json(folder / "summary.json")["sources"].items():
        assert [again[source][name] for name in ("pooled_dice", "mean_dice")] == [
            figures["pooled_dice"],
            figures["mean_dice"],
        ]
