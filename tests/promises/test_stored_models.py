"""Models stored by each release, made from phantoms, still open whole and predict as they did.

The files are never remade: a new format adds its own. The stored results and reviews lie beside
the tests of their packages.
"""

import json
from pathlib import Path

import pytest
from safetensors import safe_open

from napari_pbnn import load_model, predict
from napari_pbnn.bayes.checkpoints import FORMAT_VERSION as CHECKPOINT_VERSION
from napari_pbnn.cli.main import app
from napari_pbnn.models.card import FORMAT_VERSION, METADATA_KEY
from napari_pbnn.runs.folder import open_result
from napari_pbnn.uncertainty.calibration import Calibration

STORED = Path(__file__).with_name("stored")
EXPECTED = json.loads((STORED / "expected.json").read_text(encoding="utf-8"))
CASE = Path(__file__).parents[1] / "runs" / "stored" / "result-1"


def holds(now, stored):
    """Whether every stored value is still there; fields may have been added."""
    if isinstance(stored, dict):
        return all(key in now and holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_model_opens_whole_and_predicts_as_it_did(name, tmp_path):
    model, expected = load_model(STORED / name), EXPECTED[name]
    with safe_open(STORED / name, "numpy") as file:
        card = json.loads(file.metadata()[METADATA_KEY])
    del card["format_version"]
    assert holds(model.card.model_dump(mode="json"), card)
    if card["calibration"]:
        Calibration.model_validate(model.card.calibration)
    assert model.fingerprint == expected["fingerprint"]
    result = predict(open_result(CASE).case, model, samples=4, exact=True, device="cpu")
    assert result.probability.sum() == pytest.approx(expected["probability"], rel=1e-3)
    assert result.uncertainty.sum() == pytest.approx(expected["uncertainty"], rel=1e-3)
    model.save(tmp_path / "again")
    assert load_model(tmp_path / "again").fingerprint == expected["fingerprint"]


def test_a_stored_checkpoint_resumes(small_cohort, tmp_path):
    out = tmp_path / "unet"
    out.with_suffix(".checkpoint").write_bytes((STORED / "checkpoint-1").read_bytes())
    flags = "--width 1 --growth 1 --crop 32 --batch 2 --steps 4 --resume --out"
    app(["train", str(small_cohort), *flags.split(), str(out)], standalone_mode=False)
    assert load_model(out).card.training.steps == 4


def test_the_present_formats_are_among_those_stored():
    assert {f"{kind}-{FORMAT_VERSION}.safetensors" for kind in ("own", "imported")} <= {*EXPECTED}
    assert (STORED / f"checkpoint-{CHECKPOINT_VERSION}").exists()
