"""Every test that needs workers, since starting them is slow."""

import json

import numpy as np
import pytest

from napari_pbnn.evaluation import outputs
from napari_pbnn.runs.folder import open_result

QUICK = ("--samples", 2, "--device", "cpu")


def test_predict_gives_the_same_results(
    command, slabs, tmp_path, cluster, samplers, monkeypatch, new_user
):
    monkeypatch.chdir(tmp_path)  # which the workers' directory is not
    assert command("predict", slabs, "--out", "there", *QUICK, "--cluster", cluster).status == 0
    assert samplers == []
    new_user()  # The workers may share this store.
    command("predict", slabs, "--out", "here", *QUICK)
    assert len(samplers) == 3
    for name in ("case_0", "case_1", "case_2"):
        here, there = (open_result(tmp_path / out / name) for out in ("here", "there"))
        np.testing.assert_allclose(there.probability, here.probability, atol=1e-5)
        np.testing.assert_allclose(there.uncertainty, here.uncertainty, atol=1e-5)


def test_evaluate_gives_the_same_results(
    command, slabs, tmp_path, cluster, samplers, monkeypatch, new_user
):
    monkeypatch.setattr(outputs, "render_page", lambda _: "")
    command("evaluate", slabs, "--out", tmp_path / "there", *QUICK, "--cluster", cluster)
    assert samplers == []
    new_user()
    command("evaluate", slabs, "--out", tmp_path / "here", *QUICK)
    here, there = (
        json.loads((tmp_path / out / "evaluation.json").read_bytes())["models"][0]["per_case"]
        for out in ("here", "there")
    )
    assert list(there) == ["case_0", "case_1", "case_2"]
    for case, values in there.items():
        for name in ("warnings", "warning_messages"):
            assert values.pop(name) == here[case].pop(name)
        # Workers have other thread counts, and so sum in another order.
        assert values == pytest.approx(here[case], abs=1e-3)
