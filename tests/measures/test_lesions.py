"""Lesions and their tissues, and how a result's measures follow its reader."""

import json

import numpy as np
import pytest

from napari_pbnn.measures import wording
from napari_pbnn.measures.diameters import Diameters
from napari_pbnn.measures.lesions import find_lesions, split_satellites
from napari_pbnn.runs.folder import read_state

Z, Y, X = np.ogrid[:40, :50, :90]


def ball(column, radius, row=25):
    return (Z - 20) ** 2 + (Y - row) ** 2 + (X - column) ** 2 <= radius**2


def ml(mask):
    return np.count_nonzero(mask) / 1000


MASKS = {
    "whole": ball(22, 18) | ball(60, 9) | ball(80, 4) | ball(80, 1, 5),
    "core": ball(15, 8) | ball(32, 6) | ball(60, 7),
    "enhancing": ball(15, 8) | ball(32, 6) | ball(60, 7) & ~ball(60, 5),
}


def test_each_lesion_has_its_tissues_and_foci():
    first, ring, faint = find_lesions(MASKS)
    assert [each.volume_ml for each in (first, ring, faint)] == [
        ml(ball(22, 18)),
        ml(ball(60, 9)),
        ml(ball(80, 4)),
    ]
    assert [focus.rano.long_mm for focus in first.foci] == pytest.approx([16, 12], abs=1)
    assert ring.volumes["non_enhancing_core"].ml == ml(ball(60, 5))
    assert ring.volumes["oedema"].ml == ml(ball(60, 9) & ~ball(60, 7))
    assert (ring.centre, ring.rano.measurable, faint.rano) == ((20, 25, 60), False, None)
    assert ring.core_size.long_mm == pytest.approx(14, abs=1)
    assert np.array_equal(ring.voxels, np.flatnonzero(ball(60, 9)))
    rano = faint.to_json()["rano"]
    assert (rano["long_mm"], rano["perpendicular_mm"], rano["measurable"]) == (0, 0, False)


def test_only_a_speck_of_oedema_beside_a_lesion_is_not_counted():
    beside, enhancing, far = ball(42, 3, row=30), ball(22, 3, row=46), ball(80, 5)
    masks = {"whole": ball(22, 14) | beside | enhancing | far}
    masks |= dict.fromkeys(("core", "enhancing"), enhancing)
    lesions, satellites = split_satellites(find_lesions(masks), far.shape)
    assert [each.centre for each in lesions] == [(20, 25, 22), (20, 25, 80), (20, 46, 22)]
    assert [each.centre for each in satellites] == [(20, 30, 42)]


def test_every_one_of_many_lesions_is_counted_and_the_smallest_keeps_its_enhancement():
    enhancing = (Z >= 36) & (Y >= 46) & (X >= 86)
    whole = (Z % 15 < 5) & (Y % 15 < 5) & (Y < 40) & (X % 15 < 5) & (X < 60) | enhancing
    pieces = find_lesions({"whole": whole, "enhancing": enhancing})
    lesions, _ = split_satellites(pieces, whole.shape)
    assert len(lesions) == 3 * 3 * 4 + 1
    assert [lesion.foci[0].volume_ml for lesion in lesions if lesion.foci] == [0.064]


def test_a_whole_tumour_mask_has_a_size_and_no_rano():
    first = find_lesions({"whole": MASKS["whole"]})[0]
    assert (list(first.volumes), first.size.long_mm) == (["whole"], pytest.approx(36, abs=1))
    assert first.to_json()["rano"]["measurable"] is None


def test_intervals_are_shared_out_and_reach_the_diameters():
    masks = dict.fromkeys(MASKS, ball(22, 12) | ball(60, 6))
    total = ml(masks["whole"])
    lesions = find_lesions(masks, intervals=dict.fromkeys(MASKS, (total - 2, total + 5)))
    ends = np.array([each.volumes["whole"].interval_ml for each in lesions])
    assert ends.sum(axis=0) == pytest.approx((total - 2, total + 5), abs=0.01)
    balls = 10 * np.cbrt(6 * ends[0] / np.pi)  # The diameters of balls of those volumes.
    assert lesions[0].rano.long_range_mm == pytest.approx(balls, abs=1)


def test_the_measures_follow_the_reader_and_are_saved(regions_result, tmp_path):
    before = regions_result.measures
    assert before is regions_result.for_region("core").measures
    assert before.volumes["core"].ml == pytest.approx(regions_result.for_region("core").volume_ml)
    assert "synthetic" in before.no_interval and "synthetic" in before.no_location
    assert regions_result.at(0.99).measures.volumes["whole"].ml < before.volumes["whole"].ml

    labels = np.zeros_like(regions_result.labels)
    empty = regions_result.corrected(labels).measures
    assert (empty.lesions, wording.finding(empty)[0]) == ((), wording.NOTHING)
    labels[4:16, 10:30, 10:25], labels[4:9, 45:50, 40:45] = 3, 2
    result = regions_result.corrected(labels)
    assert [each.volume_ml for each in result.measures.lesions] == [3.6, 0.125]
    assert result.measures.lesions[0].rano.long_mm == pytest.approx(25, abs=1.2)

    pair = Diameters.drawn([(8, 11, 15), (8, 29, 15)], [(8, 20, 11), (8, 20, 23)])
    far = Diameters.drawn([(20, 60, 40), (20, 60, 55)], [(20, 55, 45), (20, 63, 45)])
    folder = result.with_diameters([pair, far]).save(tmp_path / "result")
    summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
    rano = summary["lesions"][0]["rano"]
    assert (rano["long_mm"], rano["perpendicular_mm"], rano["measurable"]) == (18, 12, True)
    assert (summary["sum_of_products_mm2"], summary["location"]) == (216, None)
    assert wording.finding(read_state(folder).measures)[1] == (
        "Enhancing tumour is 3.6 mL; it measures 18 x 12 mm by RANO."
    )
