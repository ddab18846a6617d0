"""The partially Bayesian method, for any torch module."""
