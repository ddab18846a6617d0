"""The review window's widgets. They show its state, and pass on what the reader does."""
