"""Finding, reading and writing scans, truths and predictions."""
