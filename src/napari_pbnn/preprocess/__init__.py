"""Making raw clinical scans fit for the models: co-registration and skull stripping."""
