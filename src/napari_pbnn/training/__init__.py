"""Fitting models to labelled cases."""
