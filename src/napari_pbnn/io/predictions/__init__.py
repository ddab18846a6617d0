"""Predictions that another program made: finding them by case name, and reading them."""
