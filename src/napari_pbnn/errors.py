"""The one exception that users are meant to read."""


class PbnnError(Exception):
    """Something cannot be done; the message names the cause and, where there is one, the way out.

    It is deliberately no `RuntimeError`, which napari's generator workers swallow.
    """
