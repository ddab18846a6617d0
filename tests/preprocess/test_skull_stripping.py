import pytest
import torch

from napari_pbnn.preprocess.skull_stripping import _load_deepbet


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_deepbet_loads_where_torch_cannot_open_its_path(monkeypatch):
    """On Windows that is so for any path beyond ASCII."""
    pytest.importorskip("deepbet")
    monkeypatch.setattr(torch._C, "import_ir_module", None)  # It opens a file by its name.
    extraction = _load_deepbet()
    assert next(extraction.model.parameters()).any()
    assert next(extraction.bbox_model.parameters()).any()
