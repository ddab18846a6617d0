"""TEMPORARY."""

from napari_pbnn.viewer.overlays import FOUR_PANES, Layout, Pane

__all__ = ["FOUR_PANES", "Layout", "Pane"]
