"""Measure what each fault of the input costs in Dice, for each region.

    python benchmarks/input_harm.py CASE... [--model NAME] [--only WORD...]

Each fault is put into labelled cases that the model was not trained on, and the model runs once,
with its mean weights.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_pbnn import Case, load_model, predict, read_case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.data.sequences import SEQUENCES, spell
from napari_pbnn.metrics.overlap import overlap

Arrays = dict[str, NDArray]  # The sequences, and the label map "truth".
SCALP = {"t1": 2.0, "t1ce": 2.0, "t2": 1.2, "flair": 1.2}  # times the brain's median


def faults(sound: Arrays) -> Iterator[tuple[str, Arrays]]:
    """Each fault's name, and the case with that fault. The truth stays with FLAIR."""
    brain = sound["flair"] != 0
    yield "none", sound
    for name, mm in (
        ("flair", 3),
        ("flair", 6),
        ("t2", 3),
        ("t2", 6),
        ("t1", 6),
        ("t1ce", 3),
        ("t1ce", 6),
    ):
        moving = [name, "truth"] if name == "flair" else [name]
        moved = {each: np.roll(sound[each], mm, 1) * brain for each in moving}
        yield f"{spell([name])} moved by {mm} mm", sound | moved
    yield "T2 mirrored", sound | {"t2": sound["t2"][:, :, ::-1]}
    for one, other in (("t1", "t1ce"), ("t1", "flair"), ("t2", "flair")):
        yield f"{spell([one, other])} swapped", sound | {one: sound[other], other: sound[one]}
    yield "T2 given as FLAIR too", sound | {"flair": sound["t2"]}
    yield "T2 constant", sound | {"t2": brain.astype(np.float32)}

    rows = np.arange(brain.shape[1])[:, None]
    tumour_rows, brain_rows = (np.nonzero(mask)[1] for mask in (sound["truth"], brain))
    if tumour_rows.mean() > brain_rows.mean():  # Count from the end that is nearer the tumour.
        rows, tumour_rows, brain_rows = -rows, -tumour_rows, -brain_rows
    for name in ("t2", "flair"):
        kept = rows < np.quantile(brain_rows, 0.8)
        yield (
            f"{spell([name])} lacks 20% of the brain, away from the tumour",
            (sound | {name: sound[name] * kept}),
        )
    for share in (0.02, 0.1):
        kept = rows > np.quantile(tumour_rows, share)
        yield (
            f"all end {share:.0%} into the tumour",
            sound | {s: sound[s] * kept for s in SEQUENCES},
        )

    yield "left and right exchanged", {each: a[:, :, ::-1] for each, a in sound.items()}
    yield "front and back exchanged", {each: a[:, ::-1] for each, a in sound.items()}
    shrunk = {each: ndimage.zoom(a, 0.7, order=0) for each, a in sound.items()}
    yield "voxels taken for 0.7 of their size", shrunk
    depth = ndimage.distance_transform_edt(~brain)
    shell = np.select([depth == 0, depth <= 6, depth <= 12], [0, 0.1, 1]).astype(np.float32)
    heads = {s: sound[s] + shell * SCALP[s] * np.median(sound[s][brain]) for s in SEQUENCES}
    yield "a drawn skull and scalp", sound | heads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--model", default="default")
    parser.add_argument("--only", nargs="+", default=[""], help="faults with one of these words")
    arguments = parser.parse_args()

    model = load_model(arguments.model)
    dices: dict[str, list[list[float]]] = {}
    for folder in arguments.cases:
        case = read_case(folder)
        box = nonzero_box(case.brain, margin=12)
        arrays = {**case.sequences, "truth": case.truth_labels}
        for fault, spoilt in faults({n: a[box] for n, a in arrays.items()}):
            if fault == "none" or any(word in fault for word in arguments.only):
                truths = case.truth_scheme.masks(spoilt["truth"])
                images = {name: spoilt[name] for name in SEQUENCES}
                made = Case(case.name, images, Geometry.plain(spoilt["truth"].shape))
                result = predict(made, model, method="deterministic")
                found = {name: result.for_region(name).prediction for name in result.regions}
                row = [overlap(found[name], truths[name], 1).dice for name in model.card.regions]
                dices.setdefault(fault, []).append(row)
    sound = np.array(dices.pop("none"))
    print("Dice without a fault:", *sound.round(3))
    for fault, values in dices.items():
        lost = sound - values
        print(f"| {fault} |", *(f"{mean:.3f} |" for mean in lost.mean(axis=0)))


if __name__ == "__main__":
    main()
