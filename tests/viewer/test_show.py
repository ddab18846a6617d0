import numpy as np
import pytest
from cohort_fixtures import made_result

from napari_pbnn import PbnnError, result_from_samples, show


def test_a_result_is_on_screen_when_show_returns(viewer, dock):
    made, draws, _ = made_result(0)
    result = result_from_samples(made.case, draws).at(0.8)
    assert show(result, viewer) is viewer
    assert (dock.state.case, dock.state.threshold) == (made.case, 0.8)
    drawn = [np.asarray(layer.data) for layer in viewer.layers if layer.visible]
    assert any(np.array_equal(each > 0, result.prediction) for each in drawn)
    with pytest.raises(PbnnError, match="Result or a Case"):
        show(draws, viewer)
