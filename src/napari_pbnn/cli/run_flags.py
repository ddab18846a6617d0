"""TEMPORARY: these names are in `cli.flag_groups` now."""

from napari_pbnn.cli.flag_groups import RunFlags, refuse, with_run_flags

__all__ = ["RunFlags", "refuse", "with_run_flags"]
