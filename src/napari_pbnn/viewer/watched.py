"""TEMPORARY."""

from napari_pbnn.viewer.state import Observable as Watched

__all__ = ["Watched"]
