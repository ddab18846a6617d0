"""What the two guesses in section 7.2 of the pBNN paper come to, on saved results with truth.

    python benchmarks/guesses.py RESULTS [--into docs/error-analysis.md]

RESULTS is what `napari-pbnn predict` wrote. It prints Markdown; `--into` also puts that between
the page's markers. Eight cases take two to three minutes of one core.
"""

import argparse
import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from napari_pbnn.cli.printing import with_progress
from napari_pbnn.data.sequences import SEQUENCE_LABELS
from napari_pbnn.metrics import bootstrap
from napari_pbnn.runs import curves
from napari_pbnn.runs.diagnosis import Outcome, errors_of, outcomes_of, truth_of
from napari_pbnn.runs.explanation import around_tumour
from napari_pbnn.runs.folder import is_result, open_result
from napari_pbnn.runs.result import Result
from napari_pbnn.sampling.explaining import explain
from napari_pbnn.sampling.replay import model_of

SLICES, DRAWS = 6, 24
WALKED_THROUGH = "BraTS2021_00000"

Figures = dict[str, Any]


def measure(result: Result, models: list[str]) -> Figures:
    truth, prediction = truth_of(result.case), result.prediction
    figures: Figures = {"model": result.model.name, "weights": result.model.fingerprint[:8]}
    figures |= {"samples": result.settings.samples, "limit": result.uncertainty_threshold}
    groups = {
        "missed": truth & ~prediction,
        "over": prediction & ~truth,
        "found": truth & prediction,
    }
    for name, group in groups.items():
        some = bool(group.any())
        figures[f"{name} deviation"] = float(result.uncertainty[group].mean()) if some else None
        figures[f"{name} flagged"] = float(result.undecided[group].mean()) if some else None

    region = around_tumour(result.probability)
    indices = np.flatnonzero(region.any(axis=(1, 2)))
    chosen = indices[((np.arange(SLICES) + 0.5) * indices.size / SLICES).astype(int)]
    region[np.setdiff1d(indices, chosen)] = False
    # A seed of its own, or every case would share the luck of one set of draws.
    seed = int(result.case.fingerprint[:8], 16)
    steps = explain(result.case, model_of(result, models), region, samples=DRAWS, seed=seed)
    summary = with_progress(result.case.name, steps).summary()
    figures |= {key: summary[key] for key in ("uncertainty_share", "prediction_share")}
    figures["explained"] = summary["variance_explained"]
    if result.case.name == WALKED_THROUGH:
        figures["walk"] = walk(result)
    return figures


def walk(result: Result) -> str:
    outcomes, first, sweep = outcomes_of(result), errors_of(result)[0], curves.sweep(result)
    assert result.metrics is not None and sweep.dice is not None
    volumes = outcomes.volumes_ml
    return (
        f"With `{result.model.name}` at {result.settings.samples} samples and the default "
        f"thresholds, Dice is {result.metrics.dice:.3f}: "
        f"{result.metrics.missed_ml:.1f} mL is missed and {result.metrics.overcalled_ml:.1f} mL "
        f"over-called. Of that, {volumes[Outcome.CONFIDENTLY_WRONG]:.1f} mL is confidently wrong "
        f"and {volumes[Outcome.WRONG_AND_UNSURE]:.1f} mL is wrong and unsure; "
        f"{volumes[Outcome.RIGHT_BUT_UNSURE]:.1f} mL is right but unsure. The first error is "
        f"{first.volume_ml:.1f} mL, {first.kind}, {first.side}, on slice {first.voxel[0]}, with a "
        f"mean probability of {first.probability:.2f} and a mean deviation of "
        f"{first.uncertainty:.2f}. "
        f"The best threshold for this case, {curves.THRESHOLDS[sweep.dice.argmax()]:.2f}, would "
        f"give a Dice of {sweep.dice.max():.3f}."
    )


def shown(estimate: bootstrap.Estimate, form: str) -> str:
    if estimate["value"] is None or estimate["low"] is None:
        return "not known"
    return "{value:{0}} ({low:{0}} to {high:{0}})".format(form, **estimate)


def conclusion(difference: bootstrap.Estimate) -> str:
    if (difference["low"] or 0) > 0:
        return "holds"
    return "is the wrong way round" if (difference["high"] or 0) < 0 else "is not borne out"


def guesses(cases: list[Figures]) -> Iterator[str]:
    def column(name: str) -> list[Any]:
        return [case[name] for case in cases]

    first = cases[0]
    yield (
        f"Model `{first['model']}` (weights {first['weights']}), {first['samples']} samples, "
        f"{len(cases)} cases. Figures are means over cases, with 95% bootstrap intervals."
    )
    missed, over = column("missed deviation"), column("over deviation")
    gap, pairs = bootstrap.paired_difference(missed, over), bootstrap.defined(missed, over)
    yield (
        f"**Uncertain where it misses, confident where it over-calls: "
        f"this {conclusion(gap)}.** The "
        f"mean deviation in missed tumour minus that in over-calls is {shown(gap, '+.3f')}, and is "
        f"above zero in {int((pairs[0] > pairs[1]).sum())} of {pairs.shape[1]} cases."
    )
    rows = [
        f"| voxels | mean deviation | flagged, over {first['limit']:g} |",
        "| --- | --- | --- |",
    ]
    for name, label in (("missed", "missed"), ("over", "over-called"), ("found", "tumour found")):
        deviation, flagged = (
            bootstrap.mean(column(f"{name} {k}")) for k in ("deviation", "flagged")
        )
        rows.append(f"| {label} | {shown(deviation, '.3f')} | {shown(flagged, '.0%')} |")
    yield "\n".join(rows)

    shares = [case["uncertainty_share"] for case in cases if case["uncertainty_share"]]
    if not shares:
        yield "**FLAIR drives the uncertainty: not known,** as the first layer is not Bayesian."
        return
    means = {name: np.mean([share[name] for share in shares]) for name in SEQUENCE_LABELS}
    rival = max((name for name in means if name != "flair"), key=means.__getitem__)
    lead = bootstrap.mean(share["flair"] - share[rival] for share in shares)
    leaders = [max(share, key=share.get) for share in shares]
    yield (
        f"**FLAIR drives the uncertainty: this {conclusion(lead)}.** FLAIR's share minus that of "
        f"{SEQUENCE_LABELS[rival]}, the largest of the others, is {shown(lead, '+.0%')}. The four "
        f"variances add up to {shown(bootstrap.mean(column('explained')), '.0%')} of that with all "
        f"weights drawn. Each case had {DRAWS} draws on {SLICES} evenly spaced slices of its "
        "tumour and margin."
    )
    rows = [
        "| sequence | share of the uncertainty | largest in | share of the prediction |",
        "| --- | --- | --- | --- |",
    ]
    for name, label in SEQUENCE_LABELS.items():
        doubt = shown(bootstrap.mean(share[name] for share in shares), ".0%")
        owed = bootstrap.mean(share and share[name] for share in column("prediction_share"))
        count = f"{leaders.count(name)} of {len(shares)}"
        rows.append(f"| {label} | {doubt} | {count} | {shown(owed, '.0%')} |")
    yield "\n".join(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.outcomeslines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("--model", action="append", default=[], help="If it is not shipped.")
    parser.add_argument("--into", type=Path, help="The page whose marked blocks are replaced.")
    parser.add_argument("--keep", type=Path, help="A file that lets a stopped run go on.")
    arguments = parser.parse_args()
    keep = arguments.keep
    kept = json.loads(keep.read_bytes()) if keep and keep.exists() else {}
    cases = []
    for folder in filter(is_result, sorted(arguments.results.iterdir())):
        key = f"{folder} {(folder / 'state.npz').stat().st_mtime_ns} {SLICES} {DRAWS}"
        if key not in kept:
            kept[key] = measure(open_result(folder), arguments.model)
            if keep:
                keep.write_text(json.dumps(kept))
        cases.append(kept[key])
    if len({case["weights"] for case in cases}) != 1:
        parser.error("RESULTS must hold saved results of one model.")
    blocks = {"guesses": guesses(cases), "case": [c["walk"] for c in cases if "walk" in c]}
    for name, parts in blocks.items():
        text = "\n\n".join(p if p.startswith("|") else textwrap.fill(p, 100) for p in parts)
        print(text, end="\n\n")
        if arguments.into and text:
            page = arguments.into.read_text(encoding="utf-8")
            start, end = f"<!-- {name} -->\n", f"<!-- /{name} -->"
            page = re.sub(f"(?s){start}.*{end}", lambda _, new=f"{start}{text}\n{end}": new, page)
            arguments.into.write_text(page, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
