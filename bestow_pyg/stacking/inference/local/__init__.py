"""Answers from a neighbourhood, for ``Predictor`` and ``explain``."""
