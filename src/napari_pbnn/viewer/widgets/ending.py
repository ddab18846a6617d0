"""TEMPORARY."""

from napari_pbnn.viewer.widgets.parts import clean_up_with as end_with

__all__ = ["end_with"]
