"""TEMPORARY."""


def keep_to_own_context(widget: object) -> None:
    pass
