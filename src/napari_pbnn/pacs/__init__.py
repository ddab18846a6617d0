"""Finding and fetching studies in an archive, and sending results back, over DICOMweb."""
