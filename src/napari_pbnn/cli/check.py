"""The check command."""

from napari_pbnn.errors import PbnnError


def check() -> None:
    """Not built yet."""
    raise PbnnError("check is not built yet.")
