"""The page's tables, as text, from an evaluation's summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from napari_pbnn.evaluation.catalogue import (
    CASE_DOUBTS,
    DOUBTS,
    FAMILIES,
    METRICS,
    REFERRAL_MEASURES,
)

TABLED_SHARES = (0.5, 0.7, 1.0)
ORDERS = {**DOUBTS, **CASE_DOUBTS, "random": "random referral", "ideal": "ideal referral"}
HEADLINES = (
    "dice",
    "hd95_mm",
    "surface_dice",
    "lesion_dice",
    "relative_volume_error",
    "ece_probability_brain",
    "ece_probability_boundary",
    "ece_risk_boundary",
    *(f"auprc_{name}" for name in DOUBTS),
    "interval_coverage",
    "raw_interval_coverage",
    "withheld",
)
_ALSO = {
    "dice": ("median", "min"),
    "hd95_mm": ("median",),
    "interval_width": ("median",),
    "raw_interval_width": ("median",),
}
_PER_CASE = (
    "dice",
    "expected_dice",
    "agreement",
    "hd95_mm",
    "lesion_dice",
    "truth_ml",
    "volume_ml",
)
_FLAGGED = {1: "yes", 0: "no", None: "not judged"}

Summary = Mapping[str, Any]


@dataclass(frozen=True)
class Cell:
    """A figure, what stands under it, and "better" or "worse" where that is clear."""

    text: str
    detail: str = ""
    verdict: str = ""


@dataclass(frozen=True)
class Table:
    """Rows by heading. Those with no figure at all are not shown."""

    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Cell | None]]]


def letter(index: int) -> str:
    """What stands for an entry in the plots: A to Z, then A2 and on."""
    return chr(ord("A") + index % 26) + (str(index // 26 + 1) if index >= 26 else "")


def names(summary: Summary) -> dict[str, str]:
    return {m["label"]: f"{letter(i)}: {m['label']}" for i, m in enumerate(summary["models"])}


def cell(estimate: Summary, form: str, cases: int, better: str = "") -> Cell | None:
    """An estimate with its interval, and its number of cases where that is not `cases`."""
    if estimate["value"] is None:
        return None
    low, high = estimate["low"], estimate["high"]
    details = [] if low is None else [f"{low:{form}} to {high:{form}}"]
    if estimate["n"] != cases:
        details.append(f"n = {estimate['n']}")
    verdict = ""
    if better and low is not None and (low > 0 or high < 0):
        verdict = "better" if (low > 0) == (better == "higher") else "worse"
    return Cell(f"{estimate['value']:{form}}", ", ".join(details), verdict)


def family_table(summary: Summary, family: str) -> Table:
    models = summary["models"]
    rows = []
    for name, metric in FAMILIES[family].metrics.items():
        figures = [model["metrics"][name] for model in models]
        cells = [cell(f, metric.form, m["n"]) for f, m in zip(figures, models, strict=True)]
        rows.append((metric.label, cells))
        for part in _ALSO.get(name, ()):
            cells = [None if f[part] is None else Cell(f"{f[part]:{metric.form}}") for f in figures]
            rows.append((f"{metric.label}, {'worst case' if part == 'min' else part}", cells))
    extras = {
        "errors": ("auprc_over_closeness", DOUBTS, "AUPRC of {} over that of closeness"),
        "verdict": ("rank_correlation_with_dice", CASE_DOUBTS, "Rank correlation of {} with Dice"),
    }
    if family in extras:
        key, words, label = extras[family]
        rows += [
            (label.format(words[name]), [cell(m[key][name], ".2f", m["n"]) for m in models])
            for name in models[0][key]
        ]
    return Table(list(names(summary).values()), rows)


def referral_table(summary: Summary, over: str) -> Table:
    columns = [(share, measure) for share in TABLED_SHARES for measure in REFERRAL_MEASURES]
    rows = []
    for model in summary["models"]:
        for order, curves in model["referral"][over].items():
            cells = [
                cell(curves[measure][summary["retained"].index(share)], ".4f", model["n"])
                if measure in curves
                else None
                for share, measure in columns
            ]
            rows.append((f"{names(summary)[model['label']]}; {ORDERS[order]}", cells))
    return Table([f"{REFERRAL_MEASURES[m]}, {share:.0%} kept" for share, m in columns], rows)


def paired_table(summary: Summary) -> Table:
    """Each entry minus the first."""
    pairs = [pair for pair in summary["paired"] if pair["minus"] == summary["models"][0]["label"]]
    rows = [
        (m.label, [cell(p["metrics"][name], "+" + m.form, p["n"], m.better) for p in pairs])
        for name, m in METRICS.items()
        if m.better
    ]
    return Table([f"{names(summary)[p['model']]} minus A (n = {p['n']})" for p in pairs], rows)


def split_table(split: Summary, label: str) -> Table:
    groups = split["groups"]
    rows = [
        (
            METRICS[name].label,
            [cell(g["metrics"][label][name], METRICS[name].form, len(g["cases"])) for g in groups],
        )
        for name in HEADLINES
    ]
    differences = [
        cell(pair["metrics"]["dice"], "+.3f", len(group["cases"]), "higher")
        for group in groups
        for pair in group["paired"]
        if pair["model"] == label
    ]
    rows.insert(1, ("Dice minus A's", differences))
    return Table([f"{group['name']} (n = {len(group['cases'])})" for group in groups], rows)


def case_table(model: Summary) -> Table:
    """The cases, the worst first."""
    rows = []
    for case, values in sorted(model["per_case"].items(), key=lambda item: item[1]["dice"]):
        cells = [
            None if values[name] is None else Cell(f"{values[name]:{METRICS[name].form}}")
            for name in _PER_CASE
        ]
        notes = [code for code in values["warnings"] if code not in ("training-case", "one-sample")]
        notes += [f"seen in {values['seen_in']}"] if values["seen_in"] else []
        cells.append(Cell(_FLAGGED[values["needs_review"]], ", ".join(notes)))
        rows.append((case, cells))
    return Table([*(METRICS[name].label for name in _PER_CASE), "Flagged for review"], rows)
