from dataclasses import replace

import numpy as np
import pytest
from cohort_fixtures import made_result

from napari_pbnn.data.case import CaseWarning
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.card import UNFITTED
from napari_pbnn.plotting.figure import draw_figure, save_figure

RESULT = made_result(0)[0]


def panels(figure):
    return {axes.get_title().split()[0]: axes for axes in figure.axes if axes.get_title()}


def test_a_coronal_slice_has_the_head_up_and_the_right_maps():
    shown = panels(draw_figure(RESULT, 1, 12))
    image = {name: axes.images[-1].get_array() for name, axes in shown.items()}
    assert not any(axes.yaxis_inverted() for axes in shown.values())
    assert np.array_equal(image["FLAIR"], RESULT.case.sequences["flair"][:, 12])
    assert np.array_equal(image["Prediction"].filled(0), RESULT.prediction[:, 12])
    assert np.array_equal(image["Uncertainty"].filled(0), RESULT.uncertainty[:, 12])
    assert shown["Uncertainty"].images[0].get_clim() == (0, 0.5)
    keys = shown["Discrepancy"].get_legend().get_patches()
    assert [key.get_label() for key in keys] == ["+1 missed", "-1 over-called"]
    for key, layer, sign in zip(keys, shown["Discrepancy"].images[1:], (1, -1), strict=True):
        drawn = np.isclose(layer.to_rgba(layer.get_array()), key.get_facecolor()).all(axis=-1)
        assert np.array_equal(drawn, RESULT.discrepancy[:, 12] == sign)
    assert RESULT.discrepancy[:, 12].any()
    assert [text.get_text() for text in shown["T2"].texts] == list("RLSI")


def test_what_is_absent_is_said_and_not_drawn():
    mask = made_result(0, samples=1)[0]
    mask = replace(
        mask, case=replace(mask.case, truth=None), model=replace(mask.model, masks_only=True)
    )
    shown = panels(draw_figure(mask, 0, 4))
    for name, words in {
        "Truth": "No truth",
        "Uncertainty": "no uncertainty",
        "Discrepancy": "needs",
    }.items():
        assert not shown[name].images
        assert words in shown[name].texts[-1].get_text()


def test_a_region_is_drawn_against_its_own_truth(regions_result):
    core = regions_result.for_region("core")
    index = int(core.truth.sum(axis=(1, 2)).argmax())
    shown = panels(draw_figure(core, 0, index))
    for name, mask in {"Truth": core.case.truth_of("core"), "Prediction": core.prediction}.items():
        drawn = shown[name].images[-1].get_array().filled(0)
        assert np.array_equal(drawn, mask[index])
        assert not np.array_equal(drawn, core.case.truth[index])
        assert shown[name].get_legend().texts[0].get_text().startswith("tumour core")


def test_an_unfinished_slice_is_refused():
    with pytest.raises(PbnnError, match="not fully sampled"):
        draw_figure(replace(RESULT, settings=replace(RESULT.settings, samples=9)), 0, 4)


def test_a_name_with_dollar_signs_stays_text(tmp_path):
    save_figure(replace(RESULT, case=replace(RESULT.case, name="a$_$b")), tmp_path / "f.svg")
    assert "a$_$b, axial" in (tmp_path / "f.svg").read_text(encoding="utf-8")


def test_an_unfitted_posterior_is_named_in_the_figure():
    model = replace(RESULT.model, notes={"unfitted-posterior": UNFITTED})
    assert "no fitting" in draw_figure(replace(RESULT, model=model), 0, 4).get_supxlabel()


def test_a_warning_about_left_and_right_stands_under_the_letters():
    case = replace(RESULT.case, warnings=(CaseWarning("no-orientation", "Exchanged?"),))
    assert "Exchanged?" in draw_figure(replace(RESULT, case=case), 0, 4).get_supxlabel()
