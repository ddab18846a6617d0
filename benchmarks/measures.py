"""The measures of a model's masks against those of the true masks.

    python benchmarks/measures.py default ../shared/data

It reads the folders `test` and `africa/test`, and samples only what the store of runs lacks.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from napari_pbnn.io.reader import find_cases
from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.measures.tumour import Measurements, measure
from napari_pbnn.measures.wording import TITLES
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import Settings
from napari_pbnn.training.data import read_labelled
from napari_pbnn.training.out_of_fold import sampled_by

Pair = tuple[Measurements, Measurements]
"""The model's, and the truth's."""


def both(result: Result) -> Pair:
    truths = {name: result.for_region(name).truth for name in result.regions}
    masks = {name: mask for name, mask in truths.items() if mask is not None}
    return result.measures, measure(result.case, masks, result.placement)


def first(measures: Measurements) -> Diameters | None:
    return measures.foci[0].rano if measures.foci else None


def amounts(title: str, unit: str, values: Sequence[tuple]) -> str:
    """A row, from each case's (model's value, its interval or None, true value)."""
    errors = np.abs([ours - true for ours, _, true in values])
    held = [ends[0] <= true <= ends[1] for _, ends, true in values if ends]
    truth = np.median([true for *_, true in values])
    error = f"{np.median(errors):.1f} {unit} (worst {errors.max():.1f})"
    return f"| {title} | {truth:.1f} {unit} | {error} | {sum(held)} of {len(held)} |"


def table(pairs: Sequence[Pair]) -> Iterator[str]:
    yield "| measure | true median | median error | truth within the interval |"
    yield "| --- | --- | --- | --- |"
    for name, title in TITLES.items():
        known = [(a, b) for a, b in pairs if name in a.volumes and name in b.volumes]
        if values := [(*a.volumes[name], b.volumes[name].ml) for a, b in known]:
            yield amounts(title, "mL", values)
    ranos = [(ours, true) for a, b in pairs if (ours := first(a)) and (true := first(b))]
    for name in ("long", "perpendicular") if ranos else ():
        values = [
            (getattr(a, f"{name}_mm"), getattr(a, f"{name}_range_mm"), getattr(b, f"{name}_mm"))
            for a, b in ranos
        ]
        yield amounts(f"RANO {name} diameter, where both enhance", "mm", values)
    placed = [(a.location, b.location) for a, b in pairs if a.location and b.location]
    statements: list[tuple[str, Sequence[tuple], Callable]] = [
        ("number of lesions", pairs, lambda each: len(each.lesions)),
        ("whether any lesion is measurable", pairs, lambda each: bool(each.targets)),
        ("side", placed, lambda each: each.side),
        ("main lobe", placed, lambda each: next(iter(each.lobes))),
        ("deep structures", placed, lambda each: set(each.deep)),
        ("crossing of the midline", placed, lambda each: each.crosses_midline),
    ]
    yield from ("", "| statement | same as from the true mask |", "| --- | --- |")
    for title, cases, said in statements:
        yield f"| {title} | {sum(said(a) == said(b) for a, b in cases)} of {len(cases)} |"
    yield f"\nThe true mask is measurable in {sum(bool(b.targets) for _, b in pairs)} cases."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--samples", type=int, default=Settings.samples)
    asked = parser.parse_args()
    predict = sampled_by(Run(model=asked.model, settings=Settings(samples=asked.samples)).checked())
    sources = [each for part in ("test", "africa/test") for each in find_cases(asked.data / part)]
    print(*table([both(predict(read_labelled(source))) for source in sources]), sep="\n")


if __name__ == "__main__":
    main()
