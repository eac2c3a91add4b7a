"""Bagging, graph signals and selection: the trainer."""
