import csv
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from cohort_fixtures import made_result
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from napari_pbnn.data.case import CaseWarning
from napari_pbnn.errors import PbnnError
from napari_pbnn.models.card import UNFITTED
from napari_pbnn.plotting import charts
from napari_pbnn.plotting.export import save_plot
from napari_pbnn.plotting.figure import draw_figure, save_figure
from napari_pbnn.plotting.figure_options import FigureOptions

RESULT = made_result(0)[0]


def drawn(*results, **options):
    draw_figure(figure := Figure(), results, FigureOptions(**options))
    return figure


def panels(figure):
    return {" ".join(axes.get_title().split()): axes for axes in figure.axes if axes.get_title()}


def filled(figure, axes, name):
    """The voxels of a panel that have the colour which the legend gives this name."""
    (key,) = (each for each in figure.legends[0].get_patches() if each.get_label() == name)
    colours = (layer.to_rgba(layer.get_array()) for layer in axes.images)
    return np.any([np.isclose(each, key.get_facecolor()).all(axis=-1) for each in colours], axis=0)


def rows_of(file):
    with file.open(encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def test_a_coronal_slice_has_the_head_up_and_the_right_maps():
    shown = panels(figure := drawn(RESULT, planes="coronal", slices=12))
    image = {name: axes.images[-1].get_array() for name, axes in shown.items()}
    assert not any(axes.yaxis_inverted() for axes in shown.values())
    assert np.array_equal(image["FLAIR"], RESULT.case.sequences["flair"][:, 12])
    assert np.array_equal(image["Prediction"].filled(0), RESULT.prediction[:, 12])
    assert np.array_equal(image["Uncertainty"].filled(0), RESULT.uncertainty[:, 12])
    assert shown["Uncertainty"].images[0].get_clim() == (0, 0.5)
    for name, sign in (("+1 missed", 1), ("-1 over-called", -1)):
        there = filled(figure, shown["Discrepancy"], name)
        assert np.array_equal(there, RESULT.discrepancy[:, 12] == sign)
    assert RESULT.discrepancy[:, 12].any()
    assert [text.get_text() for text in shown["T2"].texts] == list("RLSI")


def test_what_is_absent_is_said_and_not_drawn():
    mask = made_result(0, samples=1)[0]
    mask = replace(
        mask, case=replace(mask.case, truth=None), model=replace(mask.model, masks_only=True)
    )
    lacking = {"truth": "No truth", "uncertainty": "no uncertainty", "discrepancy": "needs"}
    lacking |= {"probability": "no probability", "errors": "needs"}
    shown = panels(drawn(mask, panels=list(lacking)))
    for name, words in lacking.items():
        assert not shown[name.capitalize()].images
        assert words in " ".join(shown[name.capitalize()].texts[-1].get_text().split())


def test_each_region_is_drawn_against_its_own_truth_in_the_chosen_colours(regions_result):
    core = regions_result.for_region("core")
    index = int(core.truth.sum(axis=(1, 2)).argmax())
    shown = panels(drawn(core, slices=index, panels=["truth", "prediction"]))
    for name, mask in {"Truth": core.truth, "Prediction": core.prediction}.items():
        there = shown[f"{name}, tumour core"].images[-1].get_array().filled(0)
        assert np.array_equal(there, mask[index])
        assert not np.array_equal(there, core.case.truth[index])

    options = {"regions": ["core", "whole"], "colours": {"core": "gold", "uncertainty": "magma"}}
    shown = panels(figure := drawn(core, slices=index, panels=["truth", "uncertainty"], **options))
    assert np.array_equal(filled(figure, shown["Truth"], "tumour core"), core.truth[index])
    assert to_hex(shown["Truth"].images[-1].cmap(0)) == "#ffd700"
    heat = shown["Uncertainty, tumour core"].images[0]
    assert heat.cmap.name == "magma"
    assert np.array_equal(heat.get_array().filled(0), core.uncertainty[index])


def test_two_models_share_a_row_for_each_plane_at_one_scale():
    other, truth = RESULT.at(0.9), RESULT.truth
    cuts = {"planes": ["axial", "sagittal"], "slices": [4, 12]}
    figure = drawn(RESULT, other, panels=["paired", "prediction"], **cuts)
    assert list(panels(figure)) == ["Which is right", "A: Prediction", "B: Prediction"]
    only_a = (RESULT.prediction == truth) & (other.prediction != truth)
    assert only_a[:, :, 12].any()
    assert np.array_equal(filled(figure, figure.axes[3], "A right, B wrong"), only_a[:, :, 12])
    assert np.array_equal(figure.axes[2].images[-1].get_array().filled(0), other.prediction[4])
    assert len({round(np.ptp(axes.get_xlim())) for axes in figure.axes}) == 1


def test_files_have_the_size_asked_for_with_real_text_and_their_numbers(tmp_path):
    options = {"slices": [3, 4], "panels": ["outlines", "errors"], "width_mm": 85, "height_mm": 70}
    for suffix in ("pdf", "svg", "csv"):
        cuts = save_figure(RESULT, tmp_path / f"f.{suffix}", font_size=8, **options)
    assert cuts == [("axial", 3), ("axial", 4)]
    pdf = (tmp_path / "f.pdf").read_bytes()
    points = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+) ", pdf).groups()
    assert [float(each) * 25.4 / 72 for each in points] == pytest.approx([85, 70])
    assert b"/ToUnicode" in pdf and b"/Type3" not in pdf
    texts = {
        each.text: each for each in ElementTree.parse(tmp_path / "f.svg").iterfind(".//{*}text")
    }
    assert {"Outlines", "truth", "margin, missed"} <= texts.keys() and "confusion" not in texts
    assert "8px" in texts["Outlines"].get("style")
    missed = [int(row["missed_mm2"]) for row in rows_of(tmp_path / "f.csv")]
    assert missed == (RESULT.truth & ~RESULT.prediction)[3:5].sum(axis=(1, 2)).tolist()


@pytest.mark.parametrize("name", charts.CASE_PLOTS)
def test_a_plots_table_holds_what_it_draws(name, tmp_path):
    draw, _ = charts.case_plot(RESULT, name, None, has_truth=True)
    save_plot(draw, tmp_path / "numbers.csv")
    cells = [cell for row in rows_of(tmp_path / "numbers.csv") for cell in row.values()]
    written = np.array([cell for cell in cells if re.fullmatch(r"[\d.e+-]+", cell)], float)
    draw(figure := Figure())
    series = [step.get_data().values for step in figure.axes[0].patches]
    for axes in figure.axes:
        series += [each.get_xydata() for each in axes.lines if len(each.get_xydata()) > 2]
    values = np.concatenate([np.ravel(each) for each in series])
    assert np.isclose(values[~np.isnan(values), None], written, 1e-6).any(axis=1).all()


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("no panel 'edges'", {"panels": "edges"}),
        ("2 planes need 2 slices", {"planes": ["axial", "coronal"], "slices": [1, 2, 3]}),
        ("no axial slice -1", {"slices": -1}),
        ("'bleu' is no colour", {"colours": {"truth": "bleu"}}),
        ("needs a colour map", {"colours": {"uncertainty": "red"}}),
        ("width in mm must be", {"width_mm": float("nan")}),
        ("panels would be under", {"slices": range(8), "height_mm": 20}),
        ("needs a second model", {"panels": "paired"}),
        ("gives no region 'core'", {"regions": "core"}),
        ("other scans", {"versus": made_result(1)[0]}),
    ],
)
def test_what_cannot_be_drawn_is_refused(words, options, tmp_path):
    with pytest.raises(PbnnError, match=words):
        save_figure(RESULT, tmp_path / "f.pdf", **options)
    assert not any(tmp_path.iterdir())


def test_an_unfinished_slice_is_refused():
    with pytest.raises(PbnnError, match="not fully sampled"):
        drawn(replace(RESULT, settings=replace(RESULT.settings, samples=9)), slices=4)


def test_a_name_with_dollar_signs_stays_text(tmp_path):
    named = replace(RESULT, case=replace(RESULT.case, name="a$_$b"))
    save_figure(named, tmp_path / "f.svg", panels="truth")
    assert "a$_$b, axial" in (tmp_path / "f.svg").read_text(encoding="utf-8")


def test_warnings_stay_in_a_figure_without_its_caption():
    case = replace(RESULT.case, warnings=(CaseWarning("no-orientation", "Exchanged?"),))
    model = replace(RESULT.model, notes={"unfitted-posterior": UNFITTED})
    figure = drawn(replace(RESULT, case=case, model=model), panels="truth", caption=False)
    text = " ".join(word for each in figure.texts for word in each.get_text().split())
    assert "Exchanged?" in text and "no fitting" in text and case.name not in text
