"""TEMPORARY."""

from napari_pbnn.viewer.overlays import fading_in

__all__ = ["fading_in"]
