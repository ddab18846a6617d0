"""What the samples say: running statistics, error risk, bounds and findings."""
