"""Comparing the studies of one patient: registration, change with its uncertainty, new lesions."""
