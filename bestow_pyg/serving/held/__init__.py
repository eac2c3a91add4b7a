"""The rows that a Predictor holds: parsed, named by keys, not yet encoded."""
