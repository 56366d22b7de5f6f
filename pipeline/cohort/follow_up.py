"""Each patient's visits in order, and the changes between those that can be compared."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

from pipeline.anatomy.lobes import LOBES
from pipeline.bundle import DEFAULTS, Bundle
from pipeline.cohort.visit import Listed, Visit

Row = Mapping[str, Any]  # of summary.csv
DAY = "days_since_first_visit"

# The most that involvement differed between reconstructions of one CT, in percentage points, with the shipped model.
# `python -m benchmarks.repeatability` measures them, and docs/study.md says on what.
TOTAL_REPEATABILITY = 1.0
SIDE_REPEATABILITY = 2.0
LOBE_REPEATABILITY = 3.5

_LIMITS = {"total": TOTAL_REPEATABILITY, "left": SIDE_REPEATABILITY, "right": SIDE_REPEATABILITY}
_LIMITS |= dict.fromkeys(LOBES, LOBE_REPEATABILITY)
_OTHER_BREATH = 0.8  # the smaller lung volume, as a share of the larger
CHANGE_COLUMNS = (
    *("patient", "from_case", "to_case", "from_date", "to_date", "days"),
    *(f"{region}_{name}" for region in _LIMITS for name in ("change_points", "change_ml", "within_repeatability")),
    *("severity_score_change", "lobes_from", "lobes_note", "message"),
)


def courses(visits: Mapping[str, Visit]) -> dict[str, dict[str, int | None]]:
    """For each patient, their cases from first to last, each with the days since the first. Undated ones come last."""
    spellings: dict[str, str] = {}
    groups: dict[str, dict[str, Visit]] = defaultdict(dict)
    for case, visit in sorted(visits.items()):
        if patient := (visit.listed and visit.listed.patient) or visit.code:
            groups[spellings.setdefault(patient.casefold(), patient)][case] = visit
    return {patient: _days(groups[patient]) for patient in sorted(groups)}


def _days(visits: Mapping[str, Visit]) -> dict[str, int | None]:
    """By the list's dates, or by the tags where they date more visits. Never by both, as either may be shifted."""
    lists = {case: visit.listed or Listed() for case, visit in visits.items()}
    is_one_person = len({visit.code for visit in visits.values() if visit.moment}) == 1
    tagged = {case: visit.moment for case, visit in visits.items() if visit.moment and is_one_person}
    days = {case: date.fromisoformat(own.date).toordinal() for case, own in lists.items() if own.date}
    if len(tagged) > len(days):
        days = {case: moment[0] for case, moment in tagged.items()}
    order = sorted(days, key=lambda case: (days[case], lists[case].time, tagged.get(case, [])))
    return {case: days[case] - days[order[0]] for case in order} | {case: None for case in visits if case not in days}


def changes(rows: Sequence[Row], visits: Mapping[str, Visit], shipped: str) -> Iterator[dict[str, Any]]:
    """One for each of a patient's `rows` after the first, against the latest before it that can be compared.

    `shipped` is the hash of the model whose repeatability is known.
    """
    for at, later in enumerate(rows[1:], 1):
        earlier = next((row for row in reversed(rows[:at]) if not _obstacle(row, later)), rows[at - 1])
        change = dict.fromkeys(CHANGE_COLUMNS) | {"patient": later["patient"]}
        for end, row in (("from", earlier), ("to", later)):
            change |= {f"{end}_case": row["case"], f"{end}_date": row["date"]}
        change["days"] = _difference(earlier, later, DAY)
        if obstacle := _obstacle(earlier, later):
            yield change | {"message": f"Not compared: {obstacle}."}
            continue
        message = " ".join(_cautions(earlier, later, {visits[row["case"]].code for row in (earlier, later)}))
        yield change | _numbers(earlier, later, has_limits=later["bundle_hash"] == shipped) | {"message": message}


def shipped_model() -> str:
    return Bundle.shipped(DEFAULTS["ct"]).hash


def _obstacle(earlier: Row, later: Row) -> str:
    for row in (earlier, later):
        flags = row["flags"].split()
        if row["involvement_percent"] is None:
            return f"{row['case']} has no result"
        if row[DAY] is None:
            return f"{row['case']} has no date, so the order of the visits is unknown"
        if "lungs_partly_in_view" in flags:
            return f"{row['case']} shows only part of the lungs"
        if row["modality"] == "ct" and row["lung_ml"] is None and "geometry_lost" not in flags:
            return f"{row['case']} is a single slice"
    if earlier["modality"] != later["modality"]:
        return "one is a CT and the other an X-ray"
    if earlier["bundle_hash"] != later["bundle_hash"]:
        return "their masks are not from the same model"
    return ""


def _numbers(earlier: Row, later: Row, *, has_limits: bool) -> dict[str, Any]:
    has_like_lobes = earlier["lobes_from"] == later["lobes_from"]
    found = {key: later.get(key) if has_like_lobes else None for key in ("lobes_from", "lobes_note")}
    if has_like_lobes and all((earlier[f"{lobe}_score"] is None) == (later[f"{lobe}_score"] is None) for lobe in LOBES):
        found["severity_score_change"] = _difference(earlier, later, "severity_score")
    for region, limit in _LIMITS.items():
        if has_like_lobes or region not in LOBES:
            prefix = "" if region == "total" else f"{region}_"
            points = found[f"{region}_change_points"] = _difference(earlier, later, f"{prefix}involvement_percent")
            found[f"{region}_change_ml"] = _difference(earlier, later, f"{prefix}lesion_ml")
            if has_limits and points is not None:
                found[f"{region}_within_repeatability"] = abs(points) <= limit
    return found


def _difference(earlier: Row, later: Row, column: str) -> Any:
    return None if earlier[column] is None or later[column] is None else round(later[column] - earlier[column], 3)


def _cautions(earlier: Row, later: Row, codes: set[str]) -> Iterator[str]:
    if len(codes - {""}) > 1:
        yield "Their DICOM tags name different patients; check the case list."
    if earlier[DAY] == later[DAY]:
        yield "Both are of one day."
    if earlier["lobes_from"] != later["lobes_from"] and earlier["lobes_from"] and later["lobes_from"]:
        yield "One has a lobe mask and the other estimated lobes, so lobes and scores are not compared."
    if earlier["edited"] != later["edited"]:
        yield "Only one of the masks was edited."
    if bool(earlier["contrast"]) != bool(later["contrast"]):
        yield "Only one states contrast, which makes the lung denser."
    smaller, larger = sorted(row["lung_ml"] or 0 for row in (earlier, later))
    if 0 < smaller < _OTHER_BREATH * larger:
        yield f"One has {1 - smaller / larger:.0%} less lung volume; a shallower breath makes the lung denser."
    for row in (earlier, later):
        if "mask_edited" in row["flags"].split():
            yield f"The edit to the mask of {row['case']} is not yet measured."
