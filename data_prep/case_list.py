"""A CSV file with a row per image, as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from data_prep.splits import Candidate
from pipeline.datalist import Item, split_name, user_path
from pipeline.errors import CovsegError, reading
from pipeline.scans import Modality

COLUMNS = ("image", "lesion_mask", "lung_mask", "patient", "split", "lesion_values", "lung_values", "source")


def read(path: Path, modality: Modality) -> Iterator[Candidate]:
    """The source is the name of the file's folder, unless a column gives it."""
    problems = []
    for line, row in _rows(path):
        try:
            yield _candidate(path, row, modality)
        except CovsegError as error:
            problems.append(f"{path}, line {line}: {error}")
    if problems:
        raise CovsegError("\n".join(problems))


def _candidate(path: Path, row: dict[str, str], modality: Modality) -> Candidate:
    split = split_name(row["split"]) if row.get("split") else None
    if not row.get("image"):
        raise CovsegError("'image' is empty")
    if not row.get("lesion_mask") and split != "unlabelled":
        raise CovsegError("'lesion_mask' is empty; give a mask, or set the split to unlabelled")
    if "split" in row and not split:
        raise CovsegError("'split' is empty; fill it in, or remove the column to have the patients split at random")
    if "patient" in row and not row["patient"]:
        raise CovsegError("'patient' is empty; fill it in, so that no patient ends up in two splits")
    folder = path.parent
    item = Item(
        image=user_path(folder, row["image"]),
        lesion_mask=user_path(folder, row["lesion_mask"]) if row.get("lesion_mask") else None,
        lung_mask=user_path(folder, row["lung_mask"]) if row.get("lung_mask") else None,
        lesion_values=_values(row.get("lesion_values", "")),
        lung_values=_values(row.get("lung_values", "")),
        patient=row.get("patient") or row["image"].replace("\\", "/"),
        source=row.get("source") or folder.resolve().name,
        modality=modality,
    )
    return Candidate(item, split)


def _values(cell: str) -> tuple[int, ...] | None:
    if not re.fullmatch(r"[\d\s,;|]*", cell, re.ASCII):
        raise CovsegError(f"'{cell}' is not a list of mask values; write whole numbers such as 1 2")
    return tuple(map(int, re.findall(r"\d+", cell))) or None


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    with reading(path, "a CSV file in UTF-8"):
        lines = io.StringIO(path.read_text("utf-8-sig")).readlines()
        start, delimiter, header = _header(path, lines)
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            line, cells = start + reader.line_num, [cell.strip() for cell in cells]
            if any(cells[len(header) :]):
                raise CovsegError(
                    f"{path}, line {line}: has more cells than the header; quote a cell with '{delimiter}'"
                )
            if any(cells) and list(map(_column, cells)) != header:
                yield line, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line that names both needed columns; a title may stand above it."""
    for number, line in enumerate(lines, 1):
        for delimiter in ",;\t|":
            header = list(map(_column, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))))
            if {"image", "lesion_mask"} <= set(header):
                if twice := [name for name in COLUMNS if header.count(name) > 1]:
                    raise CovsegError(f"{path}, line {number}: has the column '{twice[0]}' twice; keep one")
                return number, delimiter, header
    raise CovsegError(f"{path}: has no header with the columns 'image' and 'lesion_mask'")


def _column(cell: str) -> str:
    name = re.sub(r"[\s_-]+", "_", cell.strip().lower())
    return next((column for column in COLUMNS if column.replace("_", "") == name), name)
