"""From each case's scores to the cohort's figures: the content of `evaluation.json`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from itertools import combinations
from typing import Any

import numpy as np

from napari_pbnn.evaluation.catalogue import CASE_DOUBTS, DOUBTS, METRICS, REFERRAL_MEASURES
from napari_pbnn.evaluation.evaluation import Evaluation, Scored
from napari_pbnn.evaluation.groups import Split, split_by_size
from napari_pbnn.evaluation.saved_scores import FORMAT_VERSION
from napari_pbnn.evaluation.scoring import Scores
from napari_pbnn.metrics import bootstrap
from napari_pbnn.metrics.bootstrap import Estimate
from napari_pbnn.metrics.referral import RETAINED, refer_cases
from napari_pbnn.runs.notices import INTENDED_USE, UNFITTED

FEW_CASES = 20

# Times these signs, each read-out rises with doubt.
_DOUBT_SIGNS = {"entropy_per_voxel": 1, "agreement": -1, "expected_dice": -1}

Cases = Sequence[Scores]
Referral = dict[str, dict[str, list[Estimate]]]


def summarise(evaluation: Evaluation, splits: Sequence[Split] = ()) -> dict[str, Any]:
    """Every figure of an evaluation, split by size and by `splits`; see `docs/evaluation.md`."""
    entries = evaluation.entries
    truth_ml = {
        case: record.scores.values["truth_ml"] or 0.0
        for scored in entries
        for case, record in scored.records.items()
    }
    return {
        "format_version": FORMAT_VERSION,
        "napari_pbnn": version("napari-pbnn"),
        "notice": INTENDED_USE,
        "cases": evaluation.cases,
        "skipped": [asdict(each) for each in evaluation.skipped],
        "warnings": list(_warnings(evaluation)),
        "bootstrap": {"resamples": bootstrap.RESAMPLES, "confidence": bootstrap.CONFIDENCE},
        "retained": list(RETAINED),
        "models": [_of_entry(scored) for scored in entries],
        "paired": [_paired(later, first) for first, later in combinations(entries, 2)],
        "splits": [_of_split(split, evaluation) for split in (split_by_size(truth_ml), *splits)],
    }


def seen_warning(label: str, where: str, cases: Sequence[str]) -> str:
    listed = ", ".join(cases[:5]) + (", ..." if len(cases) > 5 else "")
    verb = {"training": "trained", "calibration": "calibrated"}[where]
    return (
        f"{label} was {verb} on {len(cases)} of these cases, going by their names ({listed}), so "
        "it may look better than it is."
    )


def _warnings(evaluation: Evaluation) -> Iterator[str]:
    yield from evaluation.notes
    total = len(evaluation.cases)
    doubted: dict[str, set[str]] = {}
    for scored in evaluation.entries:
        for where in ("training", "calibration"):
            if seen := [case for case, record in scored.records.items() if record.seen == where]:
                yield seen_warning(f"The model of '{scored.label}'", where, seen)
        if len(scored.records) < total:
            yield (
                f"'{scored.label}' has scores for only {len(scored.records)} of the {total} cases. "
                "Compare it by the paired differences, or evaluate it again."
            )
        if masks := sum("plain-mask" in record.warnings for record in scored.records.values()):
            yield (
                f"'{scored.label}' is a plain mask in {masks} of the cases. A mask carries no "
                "doubt, which does not mean sure, so it has no figures of uncertainty."
            )
        if any("unfitted-posterior" in record.warnings for record in scored.records.values()):
            yield f"'{scored.label}': {UNFITTED}"
        for case, record in scored.records.items():
            for code in record.warnings:
                doubted.setdefault(code, set()).add(case)
    if synthetic := doubted.pop("synthetic", None):
        yield f"{len(synthetic)} of the cases are synthetic: they say nothing of a model's quality."
    told = {"training-case", "calibration-case", "one-sample", "plain-mask", "unfitted-posterior"}
    for code in sorted(doubted.keys() - told):
        yield f"{len(doubted[code])} of the cases scored had the warning '{code}'."
    if total == 1:
        yield "One case gives no bootstrap interval, and says little of a model."
    elif total < FEW_CASES:
        yield f"With {total} cases, bootstrap intervals run narrow, and rare failures go unseen."


def _column(cases: Cases, name: str) -> list[float | None]:
    return [scores.values[name] for scores in cases]


def _metrics(cases: Cases) -> dict[str, dict[str, Any]]:
    figures = {}
    for name, metric in METRICS.items():
        (known,) = bootstrap.defined(_column(cases, name))
        spread = np.quantile(known, [0.5, 0, 1]).tolist() if known.size else [None] * 3
        figures[name] = {
            **(bootstrap.share if metric.flag else bootstrap.mean)(known),
            **dict(zip(("median", "min", "max"), spread, strict=True)),
        }
    return figures


def _of_entry(scored: Scored) -> dict[str, Any]:
    cases = [record.scores for record in scored.records.values()]
    withheld: dict[str, list[str]] = {}
    for case, record in scored.records.items():
        if record.scores.withheld:
            withheld.setdefault(record.scores.withheld, []).append(case)
    dice, closeness = _column(cases, "dice"), _column(cases, "auprc_closeness")
    return {
        "label": scored.label,
        **{name: value for name, value in asdict(scored.entry).items() if name != "place"},
        "devices": sorted({record.device for record in scored.records.values()}),
        "n": len(cases),
        "metrics": _metrics(cases),
        "auprc_over_closeness": {
            name: bootstrap.ratio_of_means(_column(cases, f"auprc_{name}"), closeness)
            for name in DOUBTS
            if name != "closeness"
        },
        "rank_correlation_with_dice": {
            name: bootstrap.rank_correlation(_column(cases, name), dice) for name in CASE_DOUBTS
        },
        "withheld": withheld,
        "reliability": _reliability(cases),
        "referral": {"voxels": _voxel_referral(cases), "cases": _case_referral(cases)},
        "per_case": {
            case: {**record.scores.values, "seen_in": record.seen, "warnings": record.warnings}
            for case, record in scored.records.items()
        },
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
    for order in (*DOUBTS, "random", "ideal"):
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
        doubts = {}
        for name, sign in _DOUBT_SIGNS.items():
            doubt = sign * np.array(_column(having, name), float)
            if not np.isnan(doubt).all():  # A case whose read-out is withheld is referred first.
                doubts[name] = np.where(np.isnan(doubt), np.inf, doubt)
        doubts |= {"random": np.zeros(values.size), "ideal": -values}
        for order, doubt in doubts.items():
            means = refer_cases(values, doubt, bootstrap.resamples(values.size), RETAINED)
            curve = [bootstrap.estimate(column, values.size) for column in means.T]
            referral.setdefault(order, {})[measure] = curve
    return referral


def _paired(scored: Scored, other: Scored, among: Collection[str] | None = None) -> dict[str, Any]:
    both = [c for c in scored.records if c in other.records and (among is None or c in among)]
    first, second = ([each.records[case].scores for case in both] for each in (scored, other))
    return {
        "model": scored.label,
        "minus": other.label,
        "n": len(both),
        "metrics": {
            name: bootstrap.paired_difference(_column(first, name), _column(second, name))
            for name in METRICS
        },
    }


def _of_split(split: Split, evaluation: Evaluation) -> dict[str, Any]:
    groups = []
    first, *others = evaluation.entries
    for name, listed in split.groups.items():
        wanted = set(listed)
        if cases := [case for case in evaluation.cases if case in wanted]:
            metrics = {
                scored.label: _metrics(
                    [scored.records[c].scores for c in cases if c in scored.records]
                )
                for scored in evaluation.entries
            }
            paired = [_paired(other, first, wanted) for other in others]
            groups.append({"name": name, "cases": cases, "metrics": metrics, "paired": paired})
    return {"by": split.by, "groups": groups}
