from dataclasses import replace

import numpy as np
import pytest

from napari_pbnn.data import regions
from napari_pbnn.data.phantom import phantom
from napari_pbnn.data.regions import REGIONS, SCHEMES, LabelScheme, to_labels
from napari_pbnn.errors import PbnnError


def test_our_label_map_nests_whatever_it_is_given():
    whole, core, enhancing = np.array([[0, 1, 1, 1, 0, 1], [0, 0, 1, 1, 1, 0], [0, 0, 0, 1, 1, 1]])
    masks = {"whole": whole > 0, "core": core > 0, "enhancing": enhancing > 0}
    labels = to_labels(masks)
    assert labels.tolist() == [0, 2, 1, 3, 0, 2]
    assert LabelScheme.ours().masks(labels)["core"].tolist() == [0, 0, 1, 1, 0, 0]
    plain = to_labels({"whole": whole > 0})
    assert plain.tolist() == whole.tolist()
    assert LabelScheme.ours(["whole"]).masks(plain)["whole"].tolist() == whole.tolist()


def test_a_scheme_names_only_the_tissues_that_it_can_tell():
    assert [SCHEMES["decathlon"].tissue(n) for n in range(4)] == [
        *(None, "oedema", "non-enhancing core", "enhancing")
    ]
    partial = LabelScheme({"whole": (1, 2, 3), "enhancing": (3,)})
    assert [partial.tissue(n) for n in (1, 3)] == [None, "enhancing"]
    with pytest.raises(PbnnError, match="among those of larger"):
        LabelScheme({"whole": (1,), "core": (2,)})


def test_a_further_region_needs_only_its_row_and_leaves_the_others_as_they_are(monkeypatch):
    monkeypatch.setitem(regions._REGIONS, "spot", regions._Region("Spot", "spot", 9, "#ffffff"))
    names = (*REGIONS, "spot")
    monkeypatch.setattr(regions, "REGIONS", names)
    labels = to_labels({name: np.arange(len(names) + 1) > at for at, name in enumerate(names)})
    assert labels[[0, 1, 2, 3, -1]].tolist() == [0, 2, 1, 3, 9]
    assert [LabelScheme.ours(names).tissue(n) for n in (3, 9)] == ["enhancing", "spot"]
    assert SCHEMES["brats2021"].tissue(4) == "enhancing"


def test_a_plain_mask_says_nothing_of_the_smaller_regions_unless_it_is_empty():
    case = phantom(small=True)
    whole, core, enhancing = (case.truth_of(name).sum() for name in REGIONS)
    assert whole > core > enhancing > 0
    plain = case.with_truth({"whole": case.truth})
    assert (plain.truth_regions, plain.truth_of("core")) == (("whole",), None)
    assert not replace(plain, truth=~case.truth & case.truth).truth_of("enhancing").any()
    assert case.without_truth().truth_of("whole") is None
