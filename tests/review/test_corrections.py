import numpy as np
import pytest

from napari_pbnn.data.corrections import EXCLUDED, INCLUDED, KEPT, Corrections, Marks
from napari_pbnn.data.grid import Grid
from napari_pbnn.data.regions import REGIONS
from napari_pbnn.review.corrections import pack, unpack

GRID = Grid((3, 4, 5), np.eye(4))


@pytest.mark.parametrize("seed", range(5))
def test_edits_behave_as_in_plain_arrays_and_the_regions_always_nest(seed):
    random = np.random.default_rng(seed)
    plain, edits, replayed = np.zeros((3, 60), int), Corrections(), Corrections()
    for state, depth in random.integers(0, (4, 3), (40, 2)):
        voxels, before = random.integers(0, 60, random.integers(0, 12)), edits
        plain[0 if state == INCLUDED else depth : depth + 1, voxels] = state
        edits = edits.marked(voxels, state, REGIONS[depth])
        parts, data = pack(edits.difference(before).regions)
        stored = unpack({"parts": parts, "grid": GRID.to_json()}, data, GRID)
        replayed = replayed.updated(Corrections(stored))
        predicted = np.logical_and.accumulate(random.random((3, 60)) < 0.7)
        masks = edits.apply(dict(zip(REGIONS, map(np.flatnonzero, predicted), strict=True)))
        expected = np.logical_and.accumulate(
            (predicted | (plain == INCLUDED)) & (plain != EXCLUDED)
        )
        for name, mask in zip(REGIONS, expected, strict=True):
            assert np.array_equal(masks[name], np.flatnonzero(mask))
        if state == INCLUDED:
            assert set(voxels) <= set(masks[REGIONS[depth]])
        assert bool(edits) == np.isin(plain, (INCLUDED, EXCLUDED)).any()
        assert replayed == edits


def test_a_finding_keeps_its_decision_when_it_shifts_a_little():
    edits = Corrections().marked(range(10), EXCLUDED).marked(range(20, 30), KEPT)
    decisions = [edits.decision(np.arange(start, start + 10)) for start in (2, 8, 22)]
    assert decisions == ["excluded", "", "kept"]


def test_edits_stay_in_place_in_the_patient_on_another_grid():
    grid, shifted = Grid((4, 4, 4), np.eye(4)), np.eye(4)
    shifted[2, 3] = -1
    marks = Marks.of([np.ravel_multi_index((1, 2, 3), grid.shape)])
    (voxel,) = marks.moved(grid, Grid((4, 4, 6), shifted)).having(INCLUDED)
    assert np.unravel_index(voxel, (4, 4, 6)) == (1, 2, 4)
