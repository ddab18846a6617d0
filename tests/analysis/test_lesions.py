import numpy as np
import pytest

from napari_pbnn.analysis.lesions import LesionScores, lesion_scores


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
