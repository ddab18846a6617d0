"""Calibrating each region of a model."""

from model_fixtures import write_case

from napari_pbnn import predict
from napari_pbnn.data.phantom import phantom
from napari_pbnn.io.reader import find_cases, read_case
from napari_pbnn.runs import assessment
from napari_pbnn.runs.run import Run
from napari_pbnn.runs.settings import Settings
from napari_pbnn.training import calibrating, risk_fitting


def test_a_region_is_calibrated_on_its_own_truth_or_said_to_be_left_out(
    regions_model, tmp_path, monkeypatch
):
    def read(source):
        """Every truth tells the core, and one too few tell the enhancing tumour."""
        case, truths = read_case(source), phantoms[source.name]
        known = truths.truth_regions[: 2 if source.name == "c12" else 3]
        return case.with_truth({name: truths.truth_of(name) for name in known})

    monkeypatch.setattr(assessment, "TINY_ML", 0.05)  # The small phantoms' tumours are tiny.
    monkeypatch.setattr(risk_fitting, "_STEPS", 100)
    monkeypatch.setattr(risk_fitting, "_VOXELS", 2000)
    monkeypatch.setattr(calibrating, "read_labelled", read)
    phantoms = {f"c{seed:02}": phantom(seed, small=True) for seed in range(13)}
    for name, case in phantoms.items():
        write_case(case, tmp_path / "cases" / name)
    regions_model.save(tmp_path / "model")
    run = Run(model=str(tmp_path / "model"), settings=Settings(samples=2))
    sources = find_cases(tmp_path / "cases")
    model, left_out = calibrating.calibrate(run, sources[:3], sources[3:], spoiled=0, device="cpu")

    (line,) = left_out
    assert "the region enhancing" in line and "there are 9" in line
    results = [predict(read(source), model, samples=2, device="cpu") for source in sources[3:]]
    assert "other regions" in results[0].for_region("enhancing").assessment().withheld
    for result in results:  # With ten cases, each interval must hold all ten.
        for view in (result, result.for_region("core")):
            low, high = view.assessment().volume_interval_ml
            assert low - 0.001 <= view.metrics.truth_ml <= high + 0.001
        assert high < result.metrics.truth_ml, "the core must not be fitted to the whole tumour"
