"""The official scores, by hand and against the organisers' package, which `.ci/run` installs."""

import numpy as np
import pytest
from official_scores import differences, ours, theirs
from scipy import ndimage

from napari_pbnn.data.regions import to_labels


def bars(*spans):
    """Enhancing pieces of 25 voxels a column."""
    labels = np.zeros((7, 7, 60), np.uint8)
    for start, stop in spans:
        labels[1:6, 1:6, start:stop] = 3
    return labels


def scattered(seed):
    """A prediction and a truth of three regions in many pieces, some of which split or merge."""
    noise = np.random.default_rng(seed).normal(size=(2, 26, 28, 30))
    shared, own = ndimage.gaussian_filter(noise, (0, 1.7, 1.7, 1.7), mode="wrap")
    levels = {"whole": 1.3, "core": 1.9, "enhancing": 2.5}
    return [
        to_labels({region: field > level * field.std() for region, level in levels.items()})
        for field in (shared + 0.6 * own, shared)
    ]


BY_HAND = {
    "both empty": ([], [], (None, None, None, None, None)),
    "nothing predicted": ([], [(0, 9)], (0, 373, 0, 373, 0)),
    "nothing there": ([(0, 9)], [], (0, 373, 0, 373, None)),
    "side by side": ([(0, 9)], [(9, 18)], (0, 373, 0, 373, 0)),
    "one missed": ([(0, 9)], [(0, 9), (20, 29)], (2 / 3, 19.75, 1, 0, 0.5)),
    "one false": ([(0, 9), (20, 29)], [(0, 9)], (2 / 3, 19.75, 1, 0, 0.5)),
}


@pytest.mark.parametrize("name", BY_HAND)
def test_empty_masks_and_penalties_worked_by_hand(name):
    predicted, true, expected = BY_HAND[name]
    found = ours(bars(*predicted), bars(*true))
    names = ("dice", "hd95_mm", "lesion_dice", "lesion_hd95_mm", "lesion_dice_penalised")
    assert [found[name] for name in names] == pytest.approx(expected, abs=1e-9)


@pytest.mark.filterwarnings("ignore:The threshold is set to 0.5")
@pytest.mark.filterwarnings("ignore:invalid value encountered")  # Its mean of infinite distances.
def test_every_score_is_that_of_the_organisers_package(tmp_path):
    pytest.importorskip("brats_evaluation")
    pairs = [(bars(*predicted), bars(*true)) for predicted, true, _ in BY_HAND.values()]
    pairs += [(bars((0, 30)), bars((0, 10), (18, 30))), scattered(0), scattered(1)]
    truth = pairs[-1][1]
    pairs.append((np.array([0, 2, 1, 3], np.uint8)[truth], truth))  # Core and oedema swapped.
    official = theirs(pairs, tmp_path)
    for pair, expected in zip(pairs, official, strict=True):
        assert max(differences(ours(*pair), expected).values()) < 1e-6
    assert official[-2]["lesion_tp"] > 3 < official[-2]["lesion_fp"]
    assert official[-1]["dice"] == 1 > 0.5 > official[-1]["dice_core"]
