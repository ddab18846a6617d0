"""Slices, plots and pages, drawn without a display."""
