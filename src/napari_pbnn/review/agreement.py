"""How far two readers of one review agree."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from napari_pbnn.review.event_log import EventLog
from napari_pbnn.review.verdicts import USABLE, Verdict


@dataclass(frozen=True)
class Agreement:
    """Over the cases on which both have a verdict other than "defer".

    Attributes
    ----------
    same
        How many have the same verdict.
    kappa
        Cohen's, unweighted. None where both always chose one and the same.
    dice, masks
        The mean Dice between their masks, over so many cases that both accepted or edited.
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


def agreements(ledger: EventLog) -> list[Agreement]:
    """For each pair of readers who have a case in common."""
    found = []
    for readers in combinations(ledger.readers(), 2):
        pairs, dice = [], []
        for case in ledger.listed():
            one, other = (ledger.verdict(case.key, reader) for reader in readers)
            shown = set(readers) <= set(ledger.readers_shown(case.key))
            if shown and one and other and one.settled and other.settled:
                pairs.append((one.choice, other.choice))
                if one.choice in USABLE and other.choice in USABLE:
                    dice.append(_dice(ledger, case.key, one, other))
        if pairs:
            same, mean = sum(a == b for a, b in pairs), float(np.mean(dice)) if dice else None
            found.append(Agreement(readers, len(pairs), same, kappa(pairs), mean, len(dice)))
    return found


def kappa(pairs: Sequence[tuple[str, str]]) -> float | None:
    first, second = (Counter(choices) for choices in zip(*pairs, strict=True))
    count = len(pairs)
    by_chance = sum(first[choice] * second[choice] for choice in first)
    if by_chance == count**2:
        return None
    return (count * sum(a == b for a, b in pairs) - by_chance) / (count**2 - by_chance)


def _dice(ledger: EventLog, key: str, one: Verdict, other: Verdict) -> float:
    first, grid = ledger.mask(key, one)
    second, _ = ledger.mask(key, other, grid)
    both = np.intersect1d(first.voxels, second.voxels, assume_unique=True).size
    total = first.voxels.size + second.voxels.size
    return 2 * both / total if total else 1.0
