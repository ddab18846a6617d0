"""Checks of the images themselves, which raise warnings about a case."""
