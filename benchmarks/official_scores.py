"""Set our scores beside those of the BraTS organisers' package, on real cases.

    python benchmarks/official_scores.py MODEL DATA [--cases 4]

The package cannot be installed with its own dependencies. `.ci/run` shows how to do without them.
"""

import argparse
import csv
import io
import json
import math
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path

import nibabel as nib
import numpy as np

from napari_pbnn import ReadOptions, read_case
from napari_pbnn.data.case import SEQUENCES, Case
from napari_pbnn.data.geometry import Geometry
from napari_pbnn.data.regions import REGIONS, LabelScheme, to_labels
from napari_pbnn.evaluation.catalogue import FAMILIES, named
from napari_pbnn.evaluation.metric_inputs import MetricInputs
from napari_pbnn.io.reader import find_cases
from napari_pbnn.metrics.brats import PENALTY_MM
from napari_pbnn.runs.result import Result
from napari_pbnn.runs.settings import ModelRecord, Settings
from napari_pbnn.uncertainty.push_forward import PushForward

Figures = dict[str, float | None]

GROUPS = dict(zip(REGIONS, ("wt", "tc", "et"), strict=True))
COLUMNS = {
    "dice": ("seg", "global_dsc"),
    "hd95_mm": ("seg", "global_hd95"),
    "nsd": ("seg", "global_nsd"),
    "lesion_dice": ("seg", "lesionwise_dsc_mean"),
    "lesion_hd95_mm": ("seg", "lesionwise_hd95_mean"),
    "lesion_nsd": ("seg", "lesionwise_nsd_mean"),
    "lesion_dice_penalised": ("mets", "lesionwise_dsc_mean"),
    "lesion_f1": ("seg", "all_instance_f1"),
    "lesion_tp": ("seg", "all_instance_tp"),
    "lesion_fp": ("seg", "all_instance_fp"),
    "lesion_fn": ("seg", "all_instance_fn"),
}


def ours(prediction: np.ndarray, truth: np.ndarray) -> Figures:
    """The catalogue's official figures for two label maps, numbered as in BraTS 2023."""
    scheme, images = LabelScheme.ours(), dict.fromkeys(SEQUENCES, np.ones(truth.shape, "f4"))
    case = Case("case", images, Geometry.plain(truth.shape)).with_truth(scheme.masks(truth))
    statistics = {region: PushForward(case.brain) for region in REGIONS}
    for region, mask in scheme.masks(prediction).items():
        statistics[region].mean[mask] = 1
    result = Result(case, statistics, ModelRecord("masks", ""), Settings(samples=1), "cpu")
    return {
        named(name, inputs.result.region): metric.compute(inputs)
        for inputs in map(MetricInputs, map(result.for_region, REGIONS))
        for name, metric in FAMILIES["segmentation"].metrics.items()
    }


def theirs(pairs: Sequence[Sequence[np.ndarray]], folder: Path) -> list[Figures]:
    """The same figures for each prediction and truth, from files, by the package's two steps."""
    from brats_evaluation import config_path, evaluate_single_exam
    from brats_evaluation.metrics_parser import parse_mets_results, parse_seg_results
    from panoptica import Panoptica_Evaluator

    files, summary = [str(folder / f"{name}.nii") for name in ("ours", "truth")], folder / "s.json"
    with redirect_stdout(io.StringIO()):
        evaluator, exams = Panoptica_Evaluator.load_from_config(str(config_path("gli"))), []
        for number, pair in enumerate(pairs):
            for file, labels in zip(files, pair, strict=True):
                nib.save(nib.Nifti1Image(labels, np.eye(4)), file)
            exams.append(evaluate_single_exam(*files, str(number), evaluator))
        assert not any("error" in each for each in exams), exams
        summary.write_text(json.dumps({"metrics": exams}, default=int))
        parse_seg_results(summary, folder / "seg")
        parse_mets_results(summary, 20, 0.1, folder / "mets")
    rows = {n: list(csv.DictReader((folder / n).read_text().splitlines())) for n in ("seg", "mets")}

    def number_in(cell: str) -> float | None:
        # The `seg` parser leaves a lesion-wise HD95 infinite where the other gives the penalty.
        return PENALTY_MM if cell == "inf" else float(cell) if cell else None

    return [
        {
            named(name, region): number_in(rows[parser][at][f"{column}_{group}"])
            for name, (parser, column) in COLUMNS.items()
            for region, group in GROUPS.items()
        }
        for at in range(len(pairs))
    ]


def differences(one: Figures, other: Mapping[str, float | None]) -> dict[str, float]:
    """By figure, how far apart two sets are. It is infinite where only one gives the figure."""
    pairs = {name: (value, other[name]) for name, value in one.items()}
    return {
        name: 0 if a is b else math.inf if a is None or b is None else abs(a - b)
        for name, (a, b) in pairs.items()
    }


def main() -> None:
    from napari_pbnn import predict

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--cases", type=int, default=4)
    given = parser.parse_args()
    for source in find_cases(given.data, ReadOptions())[: given.cases]:
        case = read_case(source)
        truth = to_labels({region: case.truth_of(region) for region in REGIONS})
        pair = predict(case, given.model, method="deterministic").labels, truth
        with tempfile.TemporaryDirectory() as folder:
            apart = differences(found := ours(*pair), theirs([pair], Path(folder))[0])
        print(
            f"{case.name}: Dice {found['dice']:.3f}, HD95 {found['hd95_mm']:.2f} mm; "
            f"the largest difference in {len(apart)} figures is {max(apart.values()):.1e}",
            flush=True,
        )


if __name__ == "__main__":
    main()
