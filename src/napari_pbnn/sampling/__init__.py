"""From a case and a model to a push-forward, step by step."""
