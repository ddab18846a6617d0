"""TEMPORARY: `Run` is in `runs.run` now."""

from napari_pbnn.runs.run import Run

__all__ = ["Run"]
