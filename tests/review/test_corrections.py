import numpy as np
import pytest

from napari_pbnn.data.grid import Grid
from napari_pbnn.review.corrections import ACCEPTED, ADDED, REMOVED, Corrections


@pytest.mark.parametrize("seed", range(5))
def test_edits_behave_as_in_a_plain_array(seed):
    random, shape = np.random.default_rng(seed), (3, 4, 5)
    plain, edits, replayed = np.zeros(60, int), Corrections(), Corrections()
    for state in random.integers(0, 4, 30):
        voxels = random.integers(0, 60, random.integers(0, 12))
        before, plain[voxels] = edits, state
        edits = (edits.clear, edits.add, edits.remove, edits.accept)[state](voxels)
        replayed = replayed.updated(Corrections.from_bytes(edits.difference(before).to_bytes()))
        prediction = random.random(shape) < 0.5
        expected = (prediction.ravel() | (plain == ADDED)) & (plain != REMOVED)
        assert np.array_equal(edits.apply(prediction).ravel(), expected)
        assert np.array_equal(edits.accepted, np.flatnonzero(plain == ACCEPTED))
        assert bool(edits) == np.isin(plain, (ADDED, REMOVED)).any()
        assert replayed == edits


def test_a_finding_keeps_its_ruling_when_it_shifts_a_little():
    edits = Corrections().remove(range(10)).accept(range(20, 30))
    rulings = [edits.decision(range(start, start + 10)) for start in (2, 8, 22)]
    assert rulings == ["removed", None, "accepted"]


def test_edits_stay_in_place_in_the_patient_on_another_grid():
    grid, shifted = Grid((4, 4, 4), np.eye(4)), np.eye(4)
    shifted[2, 3] = -1
    edits = Corrections().add([np.ravel_multi_index((1, 2, 3), grid.shape)])
    moved = edits.moved(grid, Grid((4, 4, 6), shifted))
    assert np.argwhere(moved.apply(np.zeros((4, 4, 6), bool))).tolist() == [[1, 2, 4]]
