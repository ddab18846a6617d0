"""TEMPORARY: `sampler_for` is in `sampling.starting` now."""

from napari_pbnn.sampling.starting import sampler_for

__all__ = ["sampler_for"]
