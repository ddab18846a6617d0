"""TEMPORARY."""

from napari_pbnn.viewer.widgets.work import describe

__all__ = ["describe"]
