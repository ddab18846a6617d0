"""What was sampled, the `Result`, its saved form, and the store of runs."""
