"""How much of the error in Dice simulated clicks remove, by three methods.

    python benchmarks/clicks.py default DATA/train DATA/calibration --compare

Each click is at the deepest voxel of the error that is left. The methods were fitted and tuned on
the cases of the first two folds, and are scored on the others. `--fit` does that fitting again:
it rewrites the shipped network, and prints the settings for `SETTINGS` in `clicking/methods.py`.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from clicking import cases, methods
from clicking.examples import examples
from clicking.lesions import made_up, shrunk
from clicking.reader import dice_curve, next_click, scenes

from napari_pbnn.data.regions import WHOLE
from napari_pbnn.runs.refining import refine
from napari_pbnn.runs.result import Result
from napari_pbnn.uncertainty.clicks import NETWORK_FILE, learnt

CLICKS = 5


def fit(results: Iterable[Result]) -> None:
    clicks = [each for seed in range(120) for each in made_up(np.random.default_rng(seed))]
    for result in results:
        for make in (examples, shrunk):
            clicks += make(result, np.random.default_rng(list(result.case.name.encode())))
    table = {name: np.concatenate([each[name] for each in clicks]) for name in clicks[0]}
    methods.fit_network(table, NETWORK_FILE)
    print({odds.__name__: settings for odds, settings in methods.tuned(table).items()})


def score(results: Iterable[Result], *, compare: bool) -> None:
    curves, seconds = defaultdict(list), []
    for result in results:
        for scene, truth in scenes(result):
            name, tried = scene.region, {"network": (scene, learnt, CLICKS)}
            deviation = result.statistics[name].deviation
            for odds, settings in methods.SETTINGS.items() if compare else ():
                tried[odds.__name__] = scene, methods.method_of(odds, settings, deviation), CLICKS
            if name == WHOLE:
                plain = replace(scene, masks={WHOLE: scene.masks[WHOLE]}, probability=None)
                missed = replace(plain, masks={WHOLE: np.zeros_like(truth)})
                tried["network, plain mask"] = plain, learnt, CLICKS
                tried["network, empty mask"] = missed, learnt, 1
                point = next_click(scene.masks[WHOLE], truth, result.push_forward.box)
                began = time.process_time()
                refine(result, *((point, ()) if truth[*point] else ((), point)))
                seconds.append(time.process_time() - began)
            for title, (start, method, clicks) in tried.items():
                curves[name, title].append(dice_curve(start, truth, method, clicks))
    print("region | method | cases | Dice by clicks | error removed, pooled and median | worsened")
    for (name, title), rows in curves.items():
        dice = np.array(rows)
        first, last = 1 - dice[:, 0], 1 - dice[:, -1]
        cells = (
            " ".join(f"{value:.3f}" for value in dice.mean(axis=0)),
            f"{1 - last.sum() / first.sum():.0%}, {np.median(1 - last / first.clip(1e-9)):.0%}",
            np.count_nonzero(dice[:, 1] < dice[:, 0]),
        )
        print(name, title, len(dice), *cells, sep=" | ")
    print(f"`refine` takes {np.median(seconds):.2f} s of one core, at most {max(seconds):.2f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    cases.add_arguments(parser)
    parser.add_argument("--compare", action="store_true", help="score the other two methods too")
    parser.add_argument("--fit", action="store_true", help="fit, and score nothing")
    asked = parser.parse_args()
    if asked.fit:
        fit(cases.results(asked, fitting=True))
    else:
        score(cases.results(asked), compare=asked.compare)


if __name__ == "__main__":
    main()
