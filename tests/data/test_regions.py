from dataclasses import replace

import numpy as np
import pytest

from napari_pbnn.data.phantom import phantom
from napari_pbnn.data.regions import REGIONS, SCHEMES, LabelScheme, from_labels, to_labels
from napari_pbnn.errors import PbnnError


def test_our_label_map_nests_whatever_it_is_given():
    whole, core, enhancing = np.array([[0, 1, 1, 1, 0, 1], [0, 0, 1, 1, 1, 0], [0, 0, 0, 1, 1, 1]])
    masks = {"whole": whole > 0, "core": core > 0, "enhancing": enhancing > 0}
    labels = to_labels(masks)
    assert labels.tolist() == [0, 2, 1, 3, 0, 2]
    assert from_labels(labels)["core"].tolist() == [0, 0, 1, 1, 0, 0]
    plain = to_labels({"whole": whole > 0})
    assert plain.tolist() == whole.tolist() == from_labels(plain, ["whole"])["whole"].tolist()


def test_a_scheme_names_only_the_tissues_that_it_can_tell():
    assert [SCHEMES["decathlon"].tissue(n) for n in range(4)] == [
        *(None, "oedema", "necrotic core", "enhancing")
    ]
    partial = LabelScheme({"whole": (1, 2, 3), "enhancing": (3,)})
    assert [partial.tissue(n) for n in (1, 3)] == [None, "enhancing"]
    with pytest.raises(PbnnError, match="among those of larger"):
        LabelScheme({"whole": (1,), "core": (2,)})


def test_a_plain_mask_says_nothing_of_the_smaller_regions_unless_it_is_empty():
    case = phantom(small=True)
    whole, core, enhancing = (case.truth_of(name).sum() for name in REGIONS)
    assert whole > core > enhancing > 0
    plain = case.with_truth({"whole": case.truth})
    assert (plain.truth_regions, plain.truth_of("core")) == (("whole",), None)
    assert not replace(plain, truth=~case.truth & case.truth).truth_of("enhancing").any()
    assert case.without_truth().truth_of("whole") is None
