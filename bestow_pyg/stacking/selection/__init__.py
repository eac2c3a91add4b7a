"""Choosing a blend of the candidates, and scoring it honestly."""
