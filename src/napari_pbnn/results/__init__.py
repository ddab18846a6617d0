"""A sampled case, and its saved form."""
