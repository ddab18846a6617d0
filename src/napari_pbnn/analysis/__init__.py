"""What follows from the samples: statistics, maps, metrics and calibration."""
