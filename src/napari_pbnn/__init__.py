"""Brain-tumour segmentation with uncertainty, from a partially Bayesian U-Net.

The names in `__all__` are the public API; everything else may change between releases. They are
imported on first use, so that napari can discover the plugin without loading torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_pbnn import bayes
    from napari_pbnn.api import evaluate, predict
    from napari_pbnn.data.case import Case
    from napari_pbnn.data.phantom import phantom
    from napari_pbnn.errors import PbnnError
    from napari_pbnn.evaluation.gallery.cohort import error_gallery
    from napari_pbnn.evaluation.gallery.paired import paired_comparison
    from napari_pbnn.follow_up.comparison import Comparison, compare
    from napari_pbnn.io.arrays import case_from_arrays, case_from_monai
    from napari_pbnn.io.reader import ReadOptions, read_case
    from napari_pbnn.models.model import Model, load_model
    from napari_pbnn.plotting.figure import save_figure
    from napari_pbnn.runs.folder import open_result
    from napari_pbnn.runs.imported import result_from_samples
    from napari_pbnn.runs.refining import refine
    from napari_pbnn.runs.result import Result
    from napari_pbnn.viewer.showing import show

__all__ = [
    "Case",
    "Comparison",
    "Model",
    "PbnnError",
    "ReadOptions",
    "Result",
    "bayes",
    "case_from_arrays",
    "case_from_monai",
    "compare",
    "error_gallery",
    "evaluate",
    "load_model",
    "open_result",
    "paired_comparison",
    "phantom",
    "predict",
    "read_case",
    "refine",
    "result_from_samples",
    "save_figure",
    "show",
]

_MODULES = {
    "Case": "data.case",
    "Comparison": "follow_up.comparison",
    "Model": "models.model",
    "PbnnError": "errors",
    "ReadOptions": "io.reader",
    "Result": "runs.result",
    "case_from_arrays": "io.arrays",
    "case_from_monai": "io.arrays",
    "compare": "follow_up.comparison",
    "error_gallery": "evaluation.gallery.cohort",
    "evaluate": "api",
    "load_model": "models.model",
    "open_result": "runs.folder",
    "paired_comparison": "evaluation.gallery.paired",
    "phantom": "data.phantom",
    "predict": "api",
    "read_case": "io.reader",
    "result_from_samples": "runs.imported",
    "save_figure": "plotting.figure",
    "show": "viewer.showing",
    "refine": "runs.refining",
}


def __getattr__(name: str) -> Any:
    if name == "bayes":
        return import_module(f"{__name__}.bayes")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
