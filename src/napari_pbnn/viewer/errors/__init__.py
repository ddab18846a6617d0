"""The model developer's dock: where the model is wrong, whether it knew, and why."""
