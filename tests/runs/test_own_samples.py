import numpy as np
import pytest
import torch
from cohort_fixtures import made_result

from napari_pbnn import PbnnError, case_from_arrays, open_result, result_from_samples
from napari_pbnn.runs.imported import folds_on

MADE, DRAWS, _ = made_result(0)
CASE = MADE.case


def test_a_stack_on_either_grid_gives_its_mean_and_deviation(tmp_path):
    stored = torch.tensor(DRAWS.transpose(0, 3, 2, 1))[:, None]
    for samples in (DRAWS, stored):
        result = result_from_samples(CASE, samples)
        np.testing.assert_allclose(result.probability, DRAWS.mean(axis=0), atol=1e-6)
        np.testing.assert_allclose(result.uncertainty, DRAWS.std(axis=0, ddof=1), atol=1e-6)
    np.testing.assert_array_equal(folds_on(result, 4), DRAWS[:, 4])
    assert open_result(result.save(tmp_path / "saved")).metrics == MADE.metrics
    assert result.assessment().withheld
    assert not result_from_samples(CASE, DRAWS[0] > 0.5).has_probability


def test_regions_are_given_by_name():
    result = result_from_samples(CASE, {"core": DRAWS**8, "whole": DRAWS})
    assert result.regions == ("whole", "core")
    np.testing.assert_array_equal(result.for_region("core").prediction, (DRAWS**8).mean(0) > 0.5)


def test_a_cube_needs_its_grid_named():
    image = np.pad(np.random.default_rng(0).uniform(1, 2, (10, 10, 10)), 1)
    case = case_from_arrays("cube", dict.fromkeys(CASE.sequences, image), np.eye(4))
    mask = np.zeros(image.shape, bool)
    mask[2:4, 3:6, 7] = True
    with pytest.raises(PbnnError, match="does not show how they lie"):
        result_from_samples(case, mask)
    found = result_from_samples(case, mask, grid="stored").prediction
    np.testing.assert_array_equal(case.geometry.to_stored(found), mask)
    np.testing.assert_array_equal(result_from_samples(case, mask, grid="working").prediction, mask)


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        (20 * DRAWS - 10, "logits"),
        (DRAWS * np.nan, "no probabilities"),
        (DRAWS[:, 1:], "voxels"),
        (DRAWS[:0], "shape"),
        (np.stack([DRAWS] * 3, axis=1), "channels by name"),
        ({"core": DRAWS}, "'whole'"),
        ({"whole": DRAWS, "core": DRAWS[:2]}, "one shape"),
    ],
)
def test_what_is_no_stack_of_probabilities_is_refused(samples, words):
    with pytest.raises(PbnnError, match=words):
        result_from_samples(CASE, samples)
