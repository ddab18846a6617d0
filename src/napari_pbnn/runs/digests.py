"""TEMPORARY: these names are in `runs.cache` now."""

from napari_pbnn.runs.cache import file_digest, json_digest

__all__ = ["file_digest", "json_digest"]
