"""Choose a `MaskRule` on out-of-fold predictions, and score the one that `train` puts on a card.

    python benchmarks/mask_rule.py DATA FOLD_1.safetensors FOLD_2.safetensors

Each model predicts, in one pass, the cases of DATA that it held out. A false lesion is a piece that
comes within `REACH_VOXELS` of no true lesion, as in `evaluate`. A true lesion is lost if it is over
1 mL, and the pieces that found it are all left out. The rule chosen is the mildest of those that
lose no lesion and leave few false ones. To report on a rule, use folds that it was not chosen on.
"""

import argparse
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_pbnn.api import predict
from napari_pbnn.data.grid import TOUCHING, nonzero_box
from napari_pbnn.data.regions import REGIONS
from napari_pbnn.io.discovery import find_cases
from napari_pbnn.io.options import ReadOptions
from napari_pbnn.io.reader import read_case
from napari_pbnn.metrics.overlap import REACH_VOXELS
from napari_pbnn.models.model import load_model
from napari_pbnn.uncertainty.mask_rule import DEFAULT_RULE, JUDGED_AT, MaskRule

MOST_FALSE = 0.4  # The aim is under 0.5 a case, on other cases.
PIECE_ML = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0)
PIECE_PROBABILITY = (0.5, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9)
NO_RULE = MaskRule(piece_ml=0, piece_probability=0, main_ml=0, tumour_ml=0, enhancing_ml=0)


@dataclass
class Pieces:
    """The pieces of one case's whole tumour, and its true lesions. Volumes are in mL."""

    volumes: np.ndarray
    means: np.ndarray
    correct: np.ndarray
    enhancing: np.ndarray
    finds: np.ndarray  # (piece, lesion)
    lesions: np.ndarray
    true_enhancing: float

    @classmethod
    def of(cls, probabilities: list[np.ndarray], truths: list[np.ndarray]) -> "Pieces":
        """From the maps and the true masks of the three regions, on the 1 mm grid."""
        box = nonzero_box((probabilities[0] > JUDGED_AT) | truths[0], REACH_VOXELS)
        called, truth = [each[box] > JUDGED_AT for each in probabilities], truths[0][box]
        inside, neighbours = called[0], ndimage.generate_binary_structure(3, 2)
        reach = ndimage.binary_dilation(truth, neighbours, REACH_VOXELS)
        lesions, lesion_count = ndimage.label(reach, TOUCHING)
        pieces, count = ndimage.label(inside, TOUCHING)
        finds = np.zeros((count + 1, lesion_count + 1), bool)
        finds[pieces[inside], lesions[inside]] = True
        volumes, mass, correct, enhancing = (
            np.bincount(pieces[inside], each[inside], count + 1)[1:] / 1000
            for each in (inside, probabilities[0][box], truth, called[1] & called[2])
        )
        sizes = np.bincount(lesions[truth], minlength=1)[1:] / 1000
        means, true_enhancing = mass / volumes, truths[2].sum() / 1000
        return cls(volumes, means, correct, enhancing, finds[1:, 1:], sizes, true_enhancing)

    def score(self, rule: MaskRule) -> dict[str, float]:
        kept = rule.keeps(self.volumes, self.means)
        lost = self.finds.any(axis=0) & ~self.finds[kept].any(axis=0)
        both, enhancing = self.volumes[kept].sum() + self.lesions.sum(), self.enhancing[kept].sum()
        return {
            "false lesions": (~self.finds[kept].any(axis=1)).sum(),
            "lesions lost": (lost & (self.lesions > 1)).sum(),
            "mL left out": self.volumes[~kept].sum(),
            "Dice": 2 * self.correct[kept].sum() / both if both else 1,
            "mL enhancing, before the rule": enhancing,
            "stray enhancing": not self.true_enhancing and 0 < enhancing >= rule.enhancing_ml,
            "enhancing lost": self.true_enhancing > 0 and 0 < enhancing < rule.enhancing_ml,
        }


def mean_scores(cases: list[Pieces], rule: MaskRule) -> dict[str, float]:
    scores = [case.score(rule) for case in cases]
    return {name: float(np.mean([each[name] for each in scores])) for name in scores[0]}


def report(cases: list[Pieces]) -> None:
    def cost(rule: MaskRule) -> tuple[float, ...]:
        scores = mean_scores(cases, rule)
        false = max(scores["false lesions"], MOST_FALSE)
        return scores["lesions lost"], false, scores["mL left out"]

    tried = [
        DEFAULT_RULE.model_copy(update={"piece_ml": volume, "piece_probability": probability})
        for volume, probability in product(PIECE_ML, PIECE_PROBABILITY)
    ]
    rules = {"no rule": NO_RULE, "train's": DEFAULT_RULE, "chosen": min(tried, key=cost)}
    for title, rule in rules.items():
        print(f"{title}: {rule}\n  mean of {len(cases)} cases:", end="")
        print(
            *(f" {name} {value:.3f}" for name, value in mean_scores(cases, rule).items()), sep=";"
        )
    print("second lesions over 1 mL:", sum(max((c.lesions > 1).sum() - 1, 0) for c in cases))
    # These bound the rule's other numbers, which few cases bear on.
    false = [
        (c.volumes[n], c.means[n]) for c in cases for n in np.flatnonzero(~c.finds.any(axis=1))
    ]
    print("largest false pieces, mL and mean:", np.round(sorted(false)[-10:], 2).tolist())
    main = [case.volumes.max(initial=0) for case in cases if case.lesions.size]
    print("smallest main pieces, mL:", np.sort(main)[:5].round(2))
    enhancing = sorted((case.true_enhancing, case.enhancing.sum()) for case in cases)
    print("least enhancing tumour, true and predicted mL:", np.round(enhancing[:8], 2).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="a folder of labelled cases")
    parser.add_argument("models", type=Path, nargs="+", help="models that held some of them out")
    parser.add_argument("--without", help="a sequence to withhold, such as flair")
    parser.add_argument("--unenhanced", action="store_true", help="give T1 in the place of T1ce")
    asked, cases = parser.parse_args(), []
    for model in map(load_model, asked.models):
        held_out = model.card.held_out - model.card.fitted_on
        for source in find_cases(asked.data, ReadOptions(trust_header="images")):
            if source.name not in held_out:
                continue
            case = read_case(source)
            given = {name: each for name, each in case.sequences.items() if name != asked.without}
            truths = [case.truth_of(region) for region in REGIONS]
            if asked.unenhanced:
                given["t1ce"], truths[-1] = given["t1"], np.zeros_like(truths[-1])
            result = predict(replace(case, sequences=given), model, method="deterministic")
            maps = [result.statistics[region].mean for region in REGIONS]
            cases.append(Pieces.of(maps, truths))
            print(case.name, *(f"{n} {v:.3g}" for n, v in cases[-1].score(DEFAULT_RULE).items()))
    if not cases:
        parser.error("the models held out none of these cases")
    report(cases)


if __name__ == "__main__":
    main()
