"""The page's tables, as text, from an evaluation's summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from napari_pbnn.data.regions import REGIONS, WHOLE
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
from napari_pbnn.metrics.bootstrap import clear_sign

TABLED_SHARES = {"voxels": (0.5, 0.7, 0.95, 0.98, 0.99, 0.995, 1.0), "cases": (0.5, 0.7, 0.9, 1.0)}
"""The paper gives 50, 70 and 100%. The others lie where the wrong voxels are referred."""
_LEADING, _WORST = 3, 5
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
    if better and (sign := clear_sign(estimate)):
        change = "better" if (sign > 0) == (better == "higher") else "worse"
    return Cell(f"{estimate['value']:{form}}", ", ".join(details), change)


def for_region(model: Summary, region: str) -> Summary:
    """An entry of the summary in which a region's figures go by the whole tumour's names."""
    ending = named("", region)

    def own(figures: Summary) -> Summary:
        return {k.removesuffix(ending): each for k, each in figures.items() if k.endswith(ending)}

    keys = ("metrics", "reliability", "auprc_over_closeness", "rank_correlation_with_dice")
    per_case = {case: own(values) for case, values in model["per_case"].items()}
    return {**model, **{key: own(model[key]) for key in keys}, "per_case": per_case}


def leading(summary: Summary) -> dict[str, Summary]:
    """By letter, the few entries that the page opens with: the first, and the best of the rest."""
    models = summary["models"]
    dice = [model["metrics"]["dice"]["value"] or 0 for model in models]
    rest = sorted(range(1, len(models)), key=dice.__getitem__, reverse=True)
    return {letter(n): models[n] for n in sorted([0, *rest[: _LEADING - 1]])}


def main_table(summary: Summary) -> Table:
    """The main figures of every region for each entry, and each entry minus the first."""
    metrics = by_region(("dice", "hd95_mm", "lesion_dice"), summary["regions"])
    rows = [
        (label, [cell(model["metrics"][name], m.form, model["n"]) for name, m in metrics.items()])
        for label, model in zip(names(summary).values(), summary["models"], strict=True)
    ]
    for index, pair in enumerate(_against_first(summary), 1):
        figures, n = pair["metrics"], len(summary["cases"])
        cells = [cell(figures[name], "+" + m.form, n, m.better) for name, m in metrics.items()]
        rows.append((f"{letter(index)} minus A, paired", cells))
    return Table([metric.label for metric in metrics.values()], rows)


def worst_cases(summary: Summary) -> list[tuple[str, str]]:
    """The worst few cases by Dice, averaged over regions, each with its worst entry's label."""
    worst: dict[str, tuple[float, str]] = {}
    for model in leading(summary).values():
        for case, values in model["per_case"].items():
            dice = [values[named("dice", region)] for region in summary["regions"]]
            if known := [each for each in dice if each is not None]:
                worst[case] = min(worst.get(case, (2.0, "")), (fmean(known), model["label"]))
    return [(case, worst[case][1]) for case in sorted(worst, key=worst.__getitem__)[:_WORST]]


def worst_table(summary: Summary) -> Table:
    """The `worst_cases`, with a row for each of the `leading` entries."""
    metrics = by_region(["dice"], summary["regions"])
    metrics |= by_region(("truth_ml", "missed_ml", "overcalled_ml", "expected_dice"), [WHOLE])
    several, rows = len(summary["models"]) > 1, []
    for case, _ in worst_cases(summary):
        for name, model in leading(summary).items():
            if values := model["per_case"].get(case):
                cells = [*_case_cells(values, metrics), Cell(_FLAGGED[values["needs_review"]])]
                rows.append((f"{case},\N{NO-BREAK SPACE}{name}" if several else case, cells))
    return Table([*(metric.label for metric in metrics.values()), "Flagged for review"], rows)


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


def referral_table(summary: Summary, model: Summary, over: str) -> Table:
    places = [summary["retained"].index(share) for share in TABLED_SHARES[over]]
    rows = [
        (f"{title}, by {ORDERS[order]}", [cell(each[name][n], ".4f", model["n"]) for n in places])
        for name, title in REFERRAL_MEASURES.items()
        for order, each in model["referral"][over].items()
        if name in each
    ]
    return Table([f"{100 * share:g}% kept" for share in TABLED_SHARES[over]], rows)


def _against_first(summary: Summary) -> list[Summary]:
    return [pair for pair in summary["paired"] if pair["minus"] == summary["models"][0]["label"]]


def paired_table(summary: Summary, region: str) -> Table:
    """Each entry minus the first."""
    pairs = _against_first(summary)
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
        warnings = [each for k, each in values["warning_messages"].items() if k != "one-sample"]
        seen = f"seen in {values['seen_in']}" if values["seen_in"] else ""
        flagged = Cell(_FLAGGED[values["needs_review"]], seen)
        rows.append((case, [*_case_cells(values, metrics), flagged, Cell("", warnings=warnings)]))
    return Table([*(m.label for m in metrics.values()), "Flagged for review", "Warnings"], rows)


def _case_cells(values: Summary, metrics: Mapping[str, Metric]) -> list[Cell | None]:
    empty = {named("dice", r) for r in REGIONS if values.get(named("truth_ml", r)) == 0}
    return [
        _figure(values[name], metric, "empty truth") or _BOTH_EMPTY
        if name in empty
        else _figure(values[name], metric)
        for name, metric in metrics.items()
    ]


def _empty_truths(estimate: Summary) -> str:
    return f"{count} with an empty truth" if (count := estimate.get("empty_truths")) else ""


def _figure(value: float | None, metric: Metric, detail: str = "") -> Cell | None:
    return None if value is None else Cell(f"{value:{metric.form}}", detail)
