"""Resident memory of `evaluate` or `predict` as a cohort of tiny synthetic cases goes by.

    python benchmarks/cohort_memory.py [evaluate|predict] [--cases 500]

The cases and the network are as small as can be, so that what each case leaves behind shows.
"""

import argparse
import os
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import psutil

from napari_pbnn.data.phantom import phantom
from napari_pbnn.evaluation.batch_prediction import Destination, predict_cohort
from napari_pbnn.evaluation.evaluation import evaluate_cohort
from napari_pbnn.evaluation.outputs import write_outputs
from napari_pbnn.evaluation.summary import summarise
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.models.card import Architecture, Card
from napari_pbnn.models.model import Model, build_network
from napari_pbnn.runs.inputs import Skipped, find_members
from napari_pbnn.runs.run import Run
from napari_pbnn.sampling.starting import sampler_for


def write_cohort(folder: Path, cases: int) -> None:
    """Two slices of one phantom, with other noise in each case so that none counts as a copy."""
    case = phantom(small=True)
    assert case.truth is not None
    middle = int(case.truth.sum(axis=(1, 2)).argmax())
    kept = slice(middle, middle + 2)
    random = np.random.default_rng(0)
    for number in range(cases):
        images = {
            name: (image[kept] * random.normal(1, 0.02, image[kept].shape)).astype(np.float32)
            for name, image in case.sequences.items()
        }
        (place := folder / f"case_{number:03}").mkdir(parents=True)
        for name, image in {**images, "seg": case.truth[kept].astype(np.uint8)}.items():
            nifti = nib.Nifti1Image(image.T, np.diag([-1.0, -1.0, 1.0, 1.0]))
            nib.save(nifti, place / f"{name}.nii")


def show(stage: str) -> None:
    print(f"{stage:>24}: {psutil.Process().memory_info().rss / 1e6:7.1f} MB", flush=True)


def measure(command: str, cases: int, folder: Path) -> None:
    write_cohort(folder / "cohort", cases)
    card = Card(architecture=Architecture(width=2, growth=1))
    model, out = str(folder / "tiny.safetensors"), folder / "out"
    Model(card, (build_network(card),)).save(model)
    members, _ = find_members([folder / "cohort"], ReadOptions())
    marks = [cases * tenth // 10 for tenth in range(1, 11)]

    def progress(done: float, _: str) -> None:
        if marks and done * cases >= marks[0] - 1e-6:
            show(f"after {marks.pop(0)} cases")

    asked = {"model": model, "samples": 2, "method": "dropout"}
    if command == "predict":
        outcomes = predict_cohort(members, asked, Destination(out), device="cpu", progress=progress)
        skipped = [outcome for outcome in outcomes if isinstance(outcome, Skipped)]
    else:
        run = Run().changed(**asked)
        evaluation = evaluate_cohort(
            members, [(run, sampler_for(run, "cpu"))], out, progress=progress
        )
        if not (skipped := evaluation.skipped):
            write_outputs(summarise(evaluation), out)
            show("after writing the report")
    if skipped:
        raise SystemExit(f"{len(skipped)} cases were skipped: {skipped[0].reason}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs="?", choices=("evaluate", "predict"), default="evaluate")
    parser.add_argument("--cases", type=int, default=500)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("CACHE", "CONFIG"):
            os.environ[f"NAPARI_PBNN_{name}"] = str(Path(scratch, name))
        measure(arguments.command, arguments.cases, Path(scratch))
