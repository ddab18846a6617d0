"""What the two guesses in section 7.2 of the pBNN paper come to, on labelled cases.

    python benchmarks/guesses.py DATA [--model MODEL] [--samples N]

Samples come from the cache where it has them. Sequences are explained only if the model's first
layer is Bayesian.
"""

import argparse
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from napari_pbnn.api import predict
from napari_pbnn.cli.printing import with_progress
from napari_pbnn.data.sequences import SEQUENCE_LABELS
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.metrics import bootstrap
from napari_pbnn.runs.diagnosis import truth_of
from napari_pbnn.runs.explanation import around_tumour
from napari_pbnn.runs.inputs import find_members
from napari_pbnn.runs.result import Result
from napari_pbnn.sampling.explaining import explain
from napari_pbnn.sampling.replay import model_of

SLICES, DRAWS = 6, 24

Figures = dict[str, Any]


def measure(result: Result, name: str) -> Figures:
    truth, prediction = truth_of(result.case), result.prediction
    figures: Figures = {"model": result.model.name, "weights": result.model.fingerprint[:8]}
    figures |= {"samples": result.settings.samples, "limit": result.uncertainty_threshold}
    groups = {
        "missed": truth & ~prediction,
        "over": prediction & ~truth,
        "found": truth & prediction,
    }
    for kind, group in groups.items():
        some = bool(group.any())
        figures[f"{kind} deviation"] = float(result.uncertainty[group].mean()) if some else None
        figures[f"{kind} flagged"] = float(result.undecided[group].mean()) if some else None

    model = model_of(result, [name])
    if model.card.posterior is None or set(model.card.architecture.input_layers).isdisjoint(
        layer.name for layer in model.card.posterior.layers
    ):
        return figures | {"uncertainty_share": None}
    region = around_tumour(result.probability)
    indices = np.flatnonzero(region.any(axis=(1, 2)))
    chosen = indices[((np.arange(SLICES) + 0.5) * indices.size / SLICES).astype(int)]
    region[np.setdiff1d(indices, chosen)] = False
    # A seed of its own, or every case would share the luck of one set of draws.
    seed = int(result.case.fingerprint[:8], 16)
    steps = explain(result.case, model, region, samples=DRAWS, seed=seed)
    summary = with_progress(result.case.name, steps).summary()
    figures |= {key: summary[key] for key in ("uncertainty_share", "prediction_share")}
    figures["explained"] = summary["variance_explained"]
    return figures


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
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--samples", type=int, default=100)
    asked = parser.parse_args()
    cases = [
        measure(predict(member.read()[0], asked.model, samples=asked.samples), asked.model)
        for member in find_members([asked.data], ReadOptions())[0]
    ]
    text = "\n\n".join(p if p.startswith("|") else textwrap.fill(p, 100) for p in guesses(cases))
    print(text)


if __name__ == "__main__":
    main()
