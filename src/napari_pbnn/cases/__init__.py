"""Scans on disk and in memory: finding, reading, checking and writing them."""
