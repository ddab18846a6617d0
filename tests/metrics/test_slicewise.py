import numpy as np

from napari_pbnn.metrics.slicewise import slice_accuracy, slice_dice


def test_empty_slices_flatter_the_papers_figures():
    prediction, truth = np.zeros((2, 4, 2, 2), bool)
    truth[0], truth[1, 0] = True, True
    prediction[1, :, 0] = True
    assert slice_dice(prediction, truth) == (0 + 0.5 + 1 + 1) / 4
    assert slice_accuracy(prediction, truth) == 10 / 16
