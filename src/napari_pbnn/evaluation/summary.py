"""From each case's scores to the cohort's figures: the content of `evaluation.json`."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from itertools import combinations, product
from typing import Any

import numpy as np

from napari_pbnn.data.regions import REGIONS, WHOLE
from napari_pbnn.evaluation.answer import answer
from napari_pbnn.evaluation.catalogue import (
    CASE_READOUTS,
    METRICS,
    REFERRAL_MEASURES,
    UNCERTAINTY_MAPS,
    by_region,
    named,
)
from napari_pbnn.evaluation.evaluation import Evaluation, Scored
from napari_pbnn.evaluation.groups import Split, split_by_size
from napari_pbnn.evaluation.saved_scores import FORMAT_VERSION
from napari_pbnn.evaluation.scoring import Scores
from napari_pbnn.evaluation.warnings import warnings_of, without_codes
from napari_pbnn.metrics import bootstrap
from napari_pbnn.metrics.bootstrap import Estimate
from napari_pbnn.metrics.referral import RETAINED, refer_cases
from napari_pbnn.models.card import UNFITTED
from napari_pbnn.runs.notices import INTENDED_USE

FEW_CASES = 20

# Times these signs, each read-out rises with uncertainty.
_SIGNS = {"entropy_per_voxel": 1, "agreement": -1, "expected_dice": -1}

Cases = Sequence[Scores]
Referral = dict[str, dict[str, list[Estimate]]]


def summarise(evaluation: Evaluation, splits: Sequence[Split] = ()) -> dict[str, Any]:
    """Every figure of an evaluation, split by size and by `splits`, as `outputs` lists them."""
    entries = evaluation.entries
    regions = _regions([record.scores for each in entries for record in each.records.values()])
    models = [_of_entry(scored, regions) for scored in entries]
    truth_ml = {
        case: record.scores.values["truth_ml"] or 0.0
        for scored in entries
        for case, record in scored.records.items()
    }
    summary = {
        "format_version": FORMAT_VERSION,
        "napari_pbnn": version("napari-pbnn"),
        "notice": INTENDED_USE,
        "cases": evaluation.cases,
        "skipped": [asdict(each) for each in evaluation.skipped],
        "warnings": [*evaluation.notes, *_warnings(models, len(evaluation.cases))],
        "bootstrap": {"resamples": bootstrap.RESAMPLES, "confidence": bootstrap.CONFIDENCE},
        "retained": list(RETAINED),
        "regions": regions,
        "models": models,
        "paired": [_paired(later, first, regions) for first, later in combinations(entries, 2)],
        "splits": [
            _of_split(split, evaluation, regions) for split in (split_by_size(truth_ml), *splits)
        ],
    }
    return {"answer": answer(summary), **summary}


def seen_warning(label: str, where: str, cases: Sequence[str]) -> str:
    verb = {"training": "trained", "calibration": "calibrated"}[where]
    return (
        f"{label} was {verb} on {len(cases)} of these cases, going by their names "
        f"({_listed(cases)}), so it may look better than it is."
    )


def _listed(cases: Sequence[str]) -> str:
    return ", ".join(cases[:5]) + (", ..." if len(cases) > 5 else "")


def _warnings(models: Sequence[dict[str, Any]], total: int) -> Iterator[str]:
    sentences: dict[str, dict[str, str]] = defaultdict(dict)  # By code, and then by case.
    for model in models:
        label, cases = model["label"], model["per_case"]
        for where in ("training", "calibration"):
            if seen := [case for case, values in cases.items() if values["seen_in"] == where]:
                yield seen_warning(f"The model of '{label}'", where, seen)
        if len(cases) < total:
            yield (
                f"'{label}' has scores for only {len(cases)} of the {total} cases. "
                "Compare it by the paired differences, or evaluate it again."
            )
        if older := [c for c, values in cases.items() if values["scoring_version"] == 1]:
            yield (
                f"'{label}' was scored by release 0.1 in {len(older)} of the cases, which have no "
                "official HD95 or lesion-wise scores: that release's stand as the directed HD95 "
                "and the lesion-wise Dice of BraTS 2023. Evaluate it again for the others."
            )
        if masks := sum("plain-mask" in values["warnings"] for values in cases.values()):
            yield (
                f"'{label}' is a plain mask in {masks} of the cases. A mask has no uncertainty, "
                "which does not mean sure, so it has no figures of uncertainty."
            )
        if any("unfitted-posterior" in values["warnings"] for values in cases.values()):
            yield f"'{label}': {UNFITTED}"
        for case, values in cases.items():
            for code, sentence in values["warning_messages"].items():
                sentences[code].setdefault(case, sentence)
    if synthetic := sentences.pop("synthetic", None):
        yield f"{len(synthetic)} of the cases are synthetic: they say nothing of a model's quality."
    told = {"training-case", "calibration-case", "one-sample", "plain-mask", "unfitted-posterior"}
    for code in sorted(sentences.keys() - told):
        cases, (first, *others) = list(sentences[code]), sentences[code].values()
        whose = "this warning" if set(others) <= {first} else "a warning like this of the first"
        yield f"{len(cases)} of the cases ({_listed(cases)}) had {whose}: {first}"
    if total == 1:
        yield "One case gives no bootstrap interval, and says little of a model."
    elif total < FEW_CASES:
        yield f"With {total} cases, bootstrap intervals run narrow, and rare failures go unseen."


def _regions(cases: Cases) -> list[str]:
    """The regions that any of these cases was scored on."""
    return [r for r in REGIONS if any(named("dice", r) in scores.values for scores in cases)]


def _column(cases: Cases, name: str, region: str = WHOLE) -> list[float | None]:
    return [scores.values.get(named(name, region)) for scores in cases]


def _count_empty_truths(figures: dict[str, Any], cases: Cases, regions: Sequence[str]) -> None:
    """Note beside each Dice how many of its cases have an empty truth."""
    for region in regions:
        figures[named("dice", region)]["empty_truths"] = _column(cases, "truth_ml", region).count(0)


def _metrics(cases: Cases, regions: Sequence[str]) -> dict[str, dict[str, Any]]:
    figures = {}
    for name, metric in by_region(METRICS, regions).items():
        (known,) = bootstrap.defined(_column(cases, name))
        spread = bootstrap.quantiles(known, 0.5, 0, 1) if known.size else [None] * 3
        figures[name] = {
            **(bootstrap.share if metric.flag else bootstrap.mean)(known),
            **dict(zip(("median", "min", "max"), spread, strict=True)),
        }
    _count_empty_truths(figures, cases, regions)
    return figures


def _of_entry(scored: Scored, regions: Sequence[str]) -> dict[str, Any]:
    cases = [record.scores for record in scored.records.values()]
    blank = dict.fromkeys(by_region(METRICS, regions))
    withheld, per_case = defaultdict(list), {}
    for case, record in scored.records.items():
        values: dict[str, Any] = {**blank, **record.scores.values, "seen_in": record.seen}
        values["scoring_version"] = record.scores.version
        stored = {"warnings": record.warnings, "warning_messages": record.scores.warnings}
        messages = warnings_of(values | stored)
        per_case[case] = values | {"warnings": list(messages), "warning_messages": messages}
        if record.scores.withheld:
            withheld[without_codes(record.scores.withheld, messages)].append(case)
    return {
        "label": scored.label,
        **{name: value for name, value in asdict(scored.entry).items() if name != "place"},
        "devices": sorted({record.device for record in scored.records.values()}),
        "n": len(cases),
        "regions": _regions(cases),
        "metrics": _metrics(cases, regions),
        "auprc_over_closeness": {
            named(name, region): bootstrap.ratio_of_means(
                _column(cases, f"auprc_{name}", region), _column(cases, "auprc_closeness", region)
            )
            for region, name in product(regions, UNCERTAINTY_MAPS)
            if name != "closeness"
        },
        "rank_correlation_with_dice": {
            named(name, region): bootstrap.rank_correlation(
                _column(cases, name, region), _column(cases, "dice", region)
            )
            for region, name in product(regions, CASE_READOUTS)
        },
        "withheld": dict(withheld),
        "reliability": _reliability(cases),
        "referral": {"voxels": _voxel_referral(cases), "cases": _case_referral(cases)},
        "per_case": per_case,
    }


def _reliability(cases: Cases) -> dict[str, list[dict[str, float]]]:
    """The diagram's points: the voxels of all cases together, in each bin that has any."""
    diagrams = {}
    for name in sorted({name for scores in cases for name in scores.reliability}):
        sums = np.sum(
            [each.reliability[name] for each in cases if name in each.reliability], axis=0
        )
        diagrams[name] = [
            {"voxels": int(voxels), "probability": expected / voxels, "frequency": found / voxels}
            for voxels, expected, found in sums.T.tolist()
            if voxels
        ]
    return diagrams


def _voxel_referral(cases: Cases) -> Referral:
    referral = {}
    for order in (*UNCERTAINTY_MAPS, "random", "ideal"):
        if curves := [scores.referral[order] for scores in cases if order in scores.referral]:
            referral[order] = {
                measure: [
                    bootstrap.mean(values)
                    for values in zip(*(each[measure] for each in curves), strict=True)
                ]
                for measure in curves[0]
            }
    return referral


def _case_referral(cases: Cases) -> Referral:
    referral: Referral = {}
    for measure in REFERRAL_MEASURES:
        having = [scores for scores in cases if scores.values[measure] is not None]
        if not having:
            continue
        values = np.array(_column(having, measure), float)
        orders = {}
        for name, sign in _SIGNS.items():
            rank = sign * np.array(_column(having, name), float)
            if not np.isnan(rank).all():  # A case whose read-out is withheld is referred first.
                orders[name] = np.where(np.isnan(rank), np.inf, rank)
        orders |= {"random": np.zeros(values.size), "ideal": -values}
        for order, rank in orders.items():
            means = refer_cases(values, rank, bootstrap.resamples(values.size), RETAINED)
            curve = [bootstrap.estimate(column, values.size) for column in means.T]
            referral.setdefault(order, {})[measure] = curve
    return referral


def _paired(
    scored: Scored, other: Scored, regions: Sequence[str], among: Collection[str] | None = None
) -> dict[str, Any]:
    both = [c for c in scored.records if c in other.records and (among is None or c in among)]
    first, second = ([each.records[case].scores for case in both] for each in (scored, other))
    figures = {
        name: bootstrap.paired_difference(_column(first, name), _column(second, name))
        for name in by_region(METRICS, regions)
    }
    _count_empty_truths(figures, first, regions)
    return {"model": scored.label, "minus": other.label, "n": len(both), "metrics": figures}


def _of_split(split: Split, evaluation: Evaluation, regions: Sequence[str]) -> dict[str, Any]:
    groups = []
    first, *others = evaluation.entries
    for name, listed in split.groups.items():
        wanted = set(listed)
        if cases := [case for case in evaluation.cases if case in wanted]:
            metrics = {
                scored.label: _metrics(
                    [scored.records[c].scores for c in cases if c in scored.records], regions
                )
                for scored in evaluation.entries
            }
            paired = [_paired(other, first, regions, wanted) for other in others]
            groups.append({"name": name, "cases": cases, "metrics": metrics, "paired": paired})
    return {"by": split.by, "groups": groups}
