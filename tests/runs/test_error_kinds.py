from dataclasses import replace

import numpy as np
import pytest
from error_fixtures import SHAPE, blocks, case_of, result_of
from scipy import ndimage

from napari_pbnn.metrics.overlap import lesion_scores
from napari_pbnn.runs import error_kinds
from napari_pbnn.runs.error_kinds import classify_errors

TRUTH, CALLED, HESITANT = blocks()
CASE = case_of(TRUTH)


def listed(result):
    errors = classify_errors(result).errors
    return [(e.title, e.count, round(1000 * e.volume_ml), e.confidence) for e in errors]


def test_each_block_is_of_its_kind():
    result = result_of(CASE, CALLED, HESITANT)
    assert listed(result) == [
        ("missed margin", 1, 640, "confident"),
        ("enhancing called oedema", 1, 300, "confident"),
        ("false lesion", 1, 180, "hesitant"),
        ("missed lesion", 1, 100, "confident"),
        ("over-called margin, thin or scattered", 0, 128, "confident"),
        ("missed lesions, the smallest", 0, 2, "confident"),
    ]
    confusion = classify_errors(result).errors[1]
    assert confusion.region == "core"
    assert confusion.wrong_ml == pytest.approx({"whole": 0, "core": 0.3, "enhancing": 0.3})


def test_confusion_needs_regions_on_both_sides_and_confidence_a_probability():
    whole = result_of(CASE, CALLED, regions=["whole"])
    plain_truth = result_of(CASE.with_truth({"whole": TRUTH > 0}), CALLED)
    assert listed(whole) == listed(plain_truth)
    assert [voxels for _, _, voxels, _ in listed(whole)] == [640, 180, 100, 128, 2]
    one = replace(whole.settings, samples=1)
    mask = replace(whole, settings=one, model=replace(whole.model, masks_only=True))
    assert {confidence for *_, confidence in listed(mask)} == {"unknown"}
    two = listed(result_of(CASE, CALLED, regions=["whole", "core"]))
    assert two[1][:3] == ("tumour core called oedema", 1, 300)


def test_empty_masks():
    nothing = np.zeros(SHAPE, np.uint8)
    assert listed(result_of(CASE, TRUTH)) == listed(result_of(case_of(nothing), nothing)) == []
    assert {e.kind for e in classify_errors(result_of(CASE, nothing)).errors} == {"missed lesion"}
    false = classify_errors(result_of(case_of(nothing), CALLED)).errors
    assert [each.kind for each in false] == ["false lesion"] * 2


@pytest.mark.parametrize("seed", range(4))
def test_every_wrong_voxel_counts_once_and_agrees_with_the_scores(seed, monkeypatch):
    monkeypatch.setattr(error_kinds, "MOST_OF_A_SORT", 2 + 20 * (seed % 2))
    random = np.random.default_rng(seed)
    shared, *own = ndimage.gaussian_filter(random.normal(size=(3, *SHAPE)), (0, 2, 2, 2))
    fields = [(shared + 0.8 * each) * CASE.brain for each in own]
    truth, called = (np.digitize(each / each.std(), (1.9, 2.2, 2.5)) for each in fields)
    result = result_of(case_of(truth), called)
    found = classify_errors(result)
    assert np.array_equal(found.numbers > 0, (truth != called)[found.box])
    assert sum(e.volume_ml for e in found.errors) == pytest.approx((truth != called).sum() / 1000)
    for number, error in enumerate(found.errors, 1):
        assert found.numbers[*np.subtract(error.voxel, [a.start for a in found.box])] == number
    for region in result.regions:
        scores = result.for_region(region).metrics
        wrong_ml = sum(error.wrong_ml[region] for error in found.errors)
        assert wrong_ml == pytest.approx(scores.missed_ml + scores.overcalled_ml)
    lesions = lesion_scores(called > 0, truth > 0)
    for kind, count in (("missed lesion", lesions.missed), ("false lesion", lesions.false)):
        assert sum(error.count for error in found.errors if error.kind == kind) == count
    assert lesions.false
