"""The page's tables, as text, from an evaluation's summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.evaluation.catalogue import (
    CASE_READOUTS,
    FAMILIES,
    METRICS,
    REFERRAL_MEASURES,
    UNCERTAINTY_MAPS,
    Metric,
    by_region,
    named,
)

TABLED_SHARES = (0.5, 0.7, 1.0)
ORDERS = UNCERTAINTY_MAPS | CASE_READOUTS | {"random": "random referral", "ideal": "ideal referral"}
_OF_SPLITS = (
    "hd95_mm",
    "surface_dice",
    "lesion_dice",
    "relative_volume_error",
    "ece_probability_brain",
    "ece_probability_boundary",
    "ece_risk_boundary",
    *(f"auprc_{name}" for name in UNCERTAINTY_MAPS),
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
_PER_CASE = ("expected_dice", "agreement", "hd95_mm", "lesion_dice", "truth_ml", "volume_ml")
_FLAGGED = {1: "yes", 0: "no", None: "not judged"}

Summary = Mapping[str, Any]


@dataclass(frozen=True)
class Cell:
    """A figure, what stands under it, "better" or "worse" where that is clear, and any warnings."""

    text: str
    detail: str = ""
    change: str = ""
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    """Rows by heading. Those with no figure at all are not shown."""

    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Cell | None]]]


_BOTH_EMPTY = Cell("\N{EN DASH}", "both empty")


def worst_first(model: Summary) -> list[tuple[str, Summary]]:
    """Each case with its figures, by the whole tumour's Dice. Two empty masks agree fully."""
    return sorted(model["per_case"].items(), key=lambda i: (i[1]["dice"] is None, i[1]["dice"]))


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
    if empty := _empty_truths(estimate):
        details.append(empty)
    change = ""
    if better and low is not None and (low > 0 or high < 0):
        change = "better" if (low > 0) == (better == "higher") else "worse"
    return Cell(f"{estimate['value']:{form}}", ", ".join(details), change)


def for_region(model: Summary, region: str) -> Summary:
    """An entry of the summary in which a region's figures go by the whole tumour's names."""
    ending = named("", region)

    def own(figures: Summary) -> Summary:
        return {k.removesuffix(ending): each for k, each in figures.items() if k.endswith(ending)}

    keys = ("metrics", "reliability", "auprc_over_closeness", "rank_correlation_with_dice")
    per_case = {case: own(values) for case, values in model["per_case"].items()}
    return {**model, **{key: own(model[key]) for key in keys}, "per_case": per_case}


def region_table(summary: Summary) -> Table:
    """The main figures of every region."""
    rows = [
        (metric.label, [cell(m["metrics"][name], metric.form, m["n"]) for m in summary["models"]])
        for name, metric in by_region(
            ("dice", "lesion_dice", "hd95_mm"), summary["regions"]
        ).items()
    ]
    return Table(list(names(summary).values()), rows)


def family_table(summary: Summary, family: str, region: str = WHOLE) -> Table:
    models = [for_region(model, region) for model in summary["models"]]
    rows = []
    for name, metric in FAMILIES[family].metrics.items():
        figures = [model["metrics"][name] for model in models]
        cells = [cell(f, metric.form, m["n"]) for f, m in zip(figures, models, strict=True)]
        rows.append((metric.label, cells))
        for part in _ALSO.get(name, ()):
            cells = [_figure(each[part], metric, _empty_truths(each)) for each in figures]
            rows.append((f"{metric.label}, {'worst case' if part == 'min' else part}", cells))
    extras = {
        "errors": ("auprc_over_closeness", "AUPRC of {} over that of closeness"),
        "bad-cases": ("rank_correlation_with_dice", "Rank correlation of {} with Dice"),
    }
    if family in extras:
        key, label = extras[family]
        rows += [
            (label.format(ORDERS[name]), [cell(m[key][name], ".2f", m["n"]) for m in models])
            for name in ORDERS
            if name in models[0][key]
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


def paired_table(summary: Summary, region: str) -> Table:
    """Each entry minus the first."""
    pairs = [pair for pair in summary["paired"] if pair["minus"] == summary["models"][0]["label"]]
    rows = [
        (m.label, [cell(p["metrics"][name], "+" + m.form, p["n"], m.better) for p in pairs])
        for name, m in by_region(METRICS, [region]).items()
        if m.better
    ]
    return Table([f"{names(summary)[p['model']]} minus A (n = {p['n']})" for p in pairs], rows)


def split_table(summary: Summary, split: Summary, label: str) -> Table:
    groups = split["groups"]
    metrics = by_region(["dice"], summary["regions"]) | by_region(_OF_SPLITS, [WHOLE])
    rows = [
        (m.label, [cell(g["metrics"][label][name], m.form, len(g["cases"])) for g in groups])
        for name, m in metrics.items()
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
    metrics = by_region(["dice"], model["regions"]) | by_region(_PER_CASE, [WHOLE])
    rows = []
    for case, values in worst_first(model):
        cells = {name: _figure(values[name], metric) for name, metric in metrics.items()}
        for region in model["regions"]:
            if values[named("truth_ml", region)] == 0:
                dice = named("dice", region)
                cells[dice] = _figure(values[dice], metrics[dice], "empty truth") or _BOTH_EMPTY
        warnings = [each for k, each in values["warning_messages"].items() if k != "one-sample"]
        seen = f"seen in {values['seen_in']}" if values["seen_in"] else ""
        flagged = Cell(_FLAGGED[values["needs_review"]], seen)
        rows.append((case, [*cells.values(), flagged, Cell("", warnings=warnings)]))
    return Table([*(m.label for m in metrics.values()), "Flagged for review", "Warnings"], rows)


def _empty_truths(estimate: Summary) -> str:
    return f"{count} with an empty truth" if (count := estimate.get("empty_truths")) else ""


def _figure(value: float | None, metric: Metric, detail: str = "") -> Cell | None:
    return None if value is None else Cell(f"{value:{metric.form}}", detail)
