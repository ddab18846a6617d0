"""The dock's tabs, one a module."""
