"""A review session: worklist, cache, verdicts, corrections and reports. Needs no torch."""
