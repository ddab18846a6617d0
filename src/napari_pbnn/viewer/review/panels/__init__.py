"""The review window's widgets. Each shows the sitting, and passes on what the reader does."""
