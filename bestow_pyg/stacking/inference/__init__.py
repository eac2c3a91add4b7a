"""The fitted model, and its answers for a later graph."""
