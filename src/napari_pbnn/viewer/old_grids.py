"""TEMPORARY."""


def release_old_grids(widget: object) -> None:
    pass
