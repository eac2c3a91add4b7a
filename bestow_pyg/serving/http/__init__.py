"""A ``Predictor`` behind HTTP, with a journal of its changes."""
