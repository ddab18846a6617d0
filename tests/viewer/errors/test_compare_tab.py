"""A second result beside the first, and the region that every tab follows."""

from dataclasses import replace

import nibabel as nib
import numpy as np
from cohort_fixtures import made_result

from napari_pbnn.api import predict
from napari_pbnn.runs.diagnosis import Outcome


def test_two_methods_lie_side_by_side(errors, show, wait, result, tmp_path):
    page = show(errors.compare, result)
    page.model.setCurrentText("default")
    page.method.setCurrentText("deterministic")
    page.start.click()
    wait()
    errors.header.thresholds.prediction.setValue(40)
    wait()
    one, other = (each.probability > 0.4 for each in (result, page.second))
    (layer,) = errors.main.layers.showing("disagreement")
    assert layer.data.any() and np.array_equal(layer.data, one.astype(int) - other)
    assert ["Undecided, mL", f"{result.undecided_ml:.1f}", "\u2013"] in page.table.texts()
    page.open(made_result(0)[0].save(tmp_path / "another"))
    wait()
    assert "other scans" in page.work.error.text()


def test_a_comparison_follows_further_samples_and_gives_bs_cautions(errors, show, wait, tmp_path):
    page = errors.compare
    first = predict(made_result(0)[0].case, samples=2, exact=True, device="cpu")
    show(page, first)
    mask = nib.Nifti1Image(first.case.truth.T.astype(np.uint8), np.eye(4))
    nib.save(mask, tmp_path / "made_0.nii")
    page.open(tmp_path)
    wait()
    assert "B: The prediction's file gives no position" in page.cautions.text()
    before = first.uncertainty.copy()
    show(errors.errors, first)
    errors.main.controller.configure(samples=3)
    errors.main.controller.sample()
    wait()
    show(page, errors.state.result)
    assert not np.array_equal(errors.state.result.uncertainty, before)
    assert np.array_equal(
        errors.state.array("A: standard deviation"), errors.state.result.uncertainty
    )


def test_every_tab_follows_the_chosen_region(
    errors, show, wait, regions_model, small_case, tmp_path
):
    regions_model.save(file := tmp_path / "three.safetensors")
    request = errors.main.state.request
    errors.main.controller.configure(model=str(file))
    whole = predict(small_case, regions_model, samples=4, exact=True, device="cpu")
    core, truth = whole.for_region("core"), small_case.truth_of("core")
    show(errors.samples, whole)
    errors.header.region.setCurrentText("Tumour core")
    wait()
    replayed, array = errors.samples.replayed, errors.state.array
    assert np.allclose(replayed.samples.mean(axis=0), core.probability[replayed.index], atol=1e-4)
    assert np.array_equal(array("truth outline"), truth)
    wrong = np.isin(array("outcomes"), (Outcome.CONFIDENTLY_WRONG, Outcome.WRONG_AND_HESITANT))
    assert np.array_equal(wrong, core.prediction != truth)

    why = show(errors.why, errors.state.result)
    why.area.choose(0)
    wait()
    why.samples.setValue(2)
    why.start.click()
    wait()
    assert why.explanation.tumour_region == "core"

    compare = show(errors.compare, errors.state.result)
    for name, second in (
        ("same", whole),
        ("one", replace(whole, statistics={"whole": whole.push_forward})),
    ):
        compare.open(second.save(tmp_path / name))
        wait()
        dice = [row[1:] for row in compare.table.texts() if row[0] == "Dice"]
        assert dice == [[f"{core.metrics.dice:.3f}"] * 2] * (name == "same")
    assert compare.note.text() == "B does not give the tumour core."
    errors.main.state.update(request=request)
