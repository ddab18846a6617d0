"""Whether another posterior would tell more of the errors than the shipped one does.

    python benchmarks/posteriors.py MODEL DATA [--trust-header images]

Each case is outlined by the first member that never saw it, with its U-Net alone, at 2 mm. A
posterior gives six draws. The other posteriors are MOPED's unfitted start, a deviation of delta
times each weight, in other layers.

It takes every second training case. The last column is the rank correlation of Dice with the
agreement between draws or, for the parent, with the Dice that its probabilities imply.
"""

import argparse
import copy
from collections import defaultdict
from collections.abc import Callable
from itertools import combinations

import numpy as np
import torch
from scipy import stats
from torch.nn import functional

from napari_pbnn import ReadOptions, load_model, read_case
from napari_pbnn.bayes.draws import DrawnNetwork
from napari_pbnn.bayes.flipout import mean_weights
from napari_pbnn.bayes.priors import make_bayesian
from napari_pbnn.data.grid import nonzero_box
from napari_pbnn.io.reader import find_cases
from napari_pbnn.metrics.uncertainty import ranking
from napari_pbnn.models.model import Model, build_network
from napari_pbnn.models.preprocessing import standardise
from napari_pbnn.sampling.predictor import centred_frame, cut_out
from napari_pbnn.training.out_of_fold import folds_of

DRAWS = 6
OTHERS: dict[str, tuple[Callable[[str], bool], float]] = {
    "all but the output layers, delta 0.3": (lambda name: "output" not in name, 0.3),
    "the two deepest levels, delta 0.6": (lambda name: "_3" in name or "_4" in name, 0.6),
}


def posteriors(fold: Model) -> dict[str, DrawnNetwork]:
    networks = {"shipped": fold.network}
    parent = build_network(fold.card.model_copy(update={"posterior": None}))
    parent.load_state_dict(mean_weights(fold.network))
    for title, (chosen, delta) in OTHERS.items():
        networks[title] = copy.deepcopy(parent)
        names = [name for name, _ in parent.named_children() if chosen(name)]
        make_bayesian(networks[title], names, delta=delta)
    return {t: DrawnNetwork(n, 0, posterior=True, dropout=False) for t, n in networks.items()}


def dice(one: np.ndarray, other: np.ndarray) -> float:
    return 2 * (one & other).sum() / max(one.sum() + other.sum(), 1)


def figures(draws: np.ndarray, truth: np.ndarray) -> list[float]:
    """Dice, two AUPRCs, and the case's own sign of its quality, from draws (draw, voxel)."""
    mean = draws.mean(axis=0)
    mask = mean > 0.5
    sign = 2 * mean[mask].sum() / (mean.sum() + mask.sum())
    if len(draws) > 1:
        sign = np.mean([dice(*pair) for pair in combinations(draws > 0.5, 2)])
    scores = (-abs(mean - 0.5), draws.std(axis=0))
    return [dice(mask, truth), *(ranking(score, mask != truth).auprc for score in scores), sign]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--trust-header")
    parser.add_argument("--every", type=int, default=1, help="take one case in so many")
    given = parser.parse_args()
    model, rows = load_model(given.model), defaultdict(list)
    sources = find_cases(given.data, ReadOptions(trust_header=given.trust_header))[:: given.every]
    folds = folds_of(model.card, sources)
    drawn = [posteriors(model.fold(number)) for number in range(len(model.card.folds))]
    for source in sources:
        case, networks = read_case(source), drawn[folds[source.name]]
        volume = [*standardise(case, model.card.preprocessing.sequences), case.truth, case.brain]
        framed = cut_out(np.float32(volume), centred_frame(nonzero_box(case.brain), 32))
        halved = functional.avg_pool3d(torch.from_numpy(framed), 2)
        truth, brain = (halved[-2:] >= 0.5).numpy()
        passes = {"parent": (networks["shipped"], [None])}
        passes |= {title: (each, [[k] for k in range(DRAWS)]) for title, each in networks.items()}
        for title, (network, draws) in passes.items():
            logits = [network.under(draw).coarse(halved[None, :-2])[0][0, 0] for draw in draws]
            rows[title].append(
                figures(torch.stack(logits).sigmoid().numpy()[:, brain], truth[brain])
            )
    print(f"{len(sources)} cases. Dice; AUPRC of closeness, of deviation; sign against Dice")
    for title, table in rows.items():
        correlation = stats.spearmanr(*np.transpose(table)[[0, 3]])[0]
        print(title, np.mean(table, axis=0)[:3].round(3), f"{correlation:.2f}")


if __name__ == "__main__":
    main()
