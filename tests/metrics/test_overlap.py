import numpy as np
import pytest
from scipy import ndimage

from napari_pbnn.metrics.overlap import LesionScores, lesion_scores, slice_dice, unmatched_lesions


def bars(*spans):
    """Pieces of 25 voxels a column."""
    mask = np.zeros((5, 5, 80), bool)
    for start, stop in spans:
        mask[..., start:stop] = True
    return mask


@pytest.mark.parametrize(
    ("predicted", "true", "expected"),
    [
        pytest.param([(0, 20)], [(0, 20), (50, 53)], (0.5, 1, 0), id="a missed lesion scores 0"),
        pytest.param([(0, 20)], [(0, 20), (50, 52)], (1, 0, 0), id="unless it is negligible"),
        pytest.param([(0, 20), (50, 51)], [(0, 20)], (0.5, 0, 1), id="a false piece scores 0"),
        pytest.param([(0, 20), (22, 24)], [(0, 20)], (40 / 42, 0, 0), id="unless within reach"),
        pytest.param([(0, 20), (23, 25)], [(0, 20)], (0.5, 0, 1), id="just out of reach"),
        pytest.param([(0, 10)], [(0, 10), (16, 21)], (0.8, 0, 0), id="near pieces are one lesion"),
        pytest.param([(0, 30)], [(0, 10), (20, 30)], (0.5, 0, 0), id="one piece over two lesions"),
        pytest.param([], [(0, 10)], (0, 1, 0), id="nothing predicted"),
        pytest.param([(0, 10)], [], (0, 0, 1), id="nothing there"),
        pytest.param([], [], (1, 0, 0), id="both empty"),
    ],
)
def test_lesions_worked_by_hand(predicted, true, expected):
    dice, missed, false = expected
    found = lesion_scores(bars(*predicted), bars(*true))
    assert found == LesionScores(pytest.approx(dice), missed, false)
    places = unmatched_lesions(bars(*predicted), bars(*true))[:2]
    assert [len(np.unique(each[each > 0])) for each in places] == [missed, false]


def test_unmatched_lesions_are_given_where_they_lie():
    found = unmatched_lesions(bars((0, 10), (70, 71)), bars((0, 9), (30, 34), (50, 52)))
    np.testing.assert_equal(
        [x > 0 for x in found], [bars((30, 34)), bars((70, 71)), bars((50, 52))]
    )


@pytest.mark.parametrize("seed", range(4))
def test_scattered_lesions_score_as_when_taken_one_at_a_time(seed):
    shared, own = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(2, 40, 40, 40)), (0, 2, 2, 2), mode="wrap"
    )
    truth, prediction = (f > 2.2 * f.std() for f in (shared, shared + 0.6 * own))
    edges, corners = (ndimage.generate_binary_structure(3, reach) for reach in (2, 3))
    reaches, lesions = ndimage.label(ndimage.binary_dilation(truth, edges, 3), corners)
    pieces, count = ndimage.label(prediction, corners)
    scores, false = [], set(range(1, count + 1))
    for number in range(1, lesions + 1):
        touched = set(pieces[reaches == number].tolist()) - {0}
        false -= touched
        true, called = truth & (reaches == number), np.isin(pieces, list(touched))
        if true.sum() > 50:
            scores.append(2 * (true & called).sum() / (true.sum() + called.sum()))
    assert 1 < len(scores) < lesions and false
    dice = pytest.approx(sum(scores) / (len(scores) + len(false)))
    assert lesion_scores(prediction, truth) == LesionScores(dice, scores.count(0), len(false))


def test_empty_slices_flatter_the_papers_figures():
    prediction, truth = np.zeros((2, 4, 2, 2), bool)
    truth[0], truth[1, 0] = True, True
    prediction[1, :, 0] = True
    assert slice_dice(prediction, truth) == (0 + 0.5 + 1 + 1) / 4
