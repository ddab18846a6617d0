"""How far two readers of one review agree."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from napari_pbnn.data.grid import Grid
from napari_pbnn.data.regions import WHOLE
from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.figures import dice_of
from napari_pbnn.review.record import USABLE, CaseRecord


@dataclass(frozen=True)
class Agreement:
    """Two readers, over the cases on which both have a verdict other than "defer".

    Attributes
    ----------
    same
        How many have the same verdict.
    kappa
        Cohen's unweighted kappa. It is None where both always gave one and the same verdict.
    dice, masks
        The mean Dice between their whole tumours, and the number of cases that it is over.
    """

    readers: tuple[str, str]
    cases: int
    same: int
    kappa: float | None
    dice: float | None
    masks: int

    def describe(self) -> str:
        kappa = "undefined" if self.kappa is None else f"{self.kappa:.2f}"
        text = (
            f"{self.readers[0]} and {self.readers[1]}: the same verdict in {self.same} of "
            f"{self.cases} (Cohen's kappa {kappa})."
        )
        if self.dice is not None:
            text += f" Mean Dice between their masks: {self.dice:.3f} (n = {self.masks})."
        return text


def agreements(log: EventLog) -> list[Agreement]:
    """Compare each pair of readers who have a case in common that is not hidden."""
    shared: dict[tuple[str, str], list[tuple[CaseRecord, CaseRecord]]] = defaultdict(list)
    for case in log.cases():
        settled = [each for each in log.records(case.key) if each.verdict and each.verdict.settled]
        for one, other in combinations(settled, 2):
            shared[one.reader, other.reader].append((one, other))
    found = []
    for readers, records in sorted(shared.items()):
        pairs = [(one.choice, other.choice) for one, other in records]
        dice = [_dice(log, *pair) for pair in records if all(r.choice in USABLE for r in pair)]
        same, mean = sum(a == b for a, b in pairs), float(np.mean(dice)) if dice else None
        found.append(Agreement(readers, len(pairs), same, kappa(pairs), mean, len(dice)))
    return found


def kappa(pairs: Sequence[tuple[object, object]]) -> float | None:
    first, second = (Counter(choices) for choices in zip(*pairs, strict=True))
    count = len(pairs)
    by_chance = sum(first[choice] * second[choice] for choice in first)
    if by_chance == count**2:
        return None
    return (count * sum(a == b for a, b in pairs) - by_chance) / (count**2 - by_chance)


def _dice(log: EventLog, one: CaseRecord, other: CaseRecord) -> float:
    assert one.figures is not None
    grid = Grid.from_json(one.figures.grid)
    return dice_of(log.masks(one, grid)[WHOLE], log.masks(other, grid)[WHOLE])
