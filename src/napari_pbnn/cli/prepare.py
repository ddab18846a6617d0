"""The prepare command."""

from napari_pbnn.errors import PbnnError


def prepare() -> None:
    """Not built yet."""
    raise PbnnError("prepare is not built yet.")
